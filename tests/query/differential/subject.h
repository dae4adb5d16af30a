#pragma once

#include <span>

#include "tests/query/runner/script.h"
#include "tests/support/client.h"

namespace ostraca::test {

enum class Comparison {
  kOrdered,
  kUnordered,
  // Also, 1 is 1.0: a group's key or extreme may come from any of several equal values.
  kByValue,
  // The reply, and then the whole collection.
  kWrite,
};

struct Answer {
  Lines shown;
  Lines compared;
  Lines with_sorted_fields;  // The rows, in no order.
  bool failed = false;
};

// The collections "c" and "other", stored in one of the ways that must not change any answer.
class Subject {
 public:
  struct Storage {
    std::vector<Document> indexes;
    Document shard_key;  // Empty if not sharded.
  };

  Subject(std::string name, const std::string& uri) : name_(std::move(name)), client_(uri) {}

  const std::string& name() const { return name_; }
  // Starts afresh. Half of the documents are there before the indexes are built.
  void create(const Storage& storage, std::span<const Document> documents);
  void restore(std::span<const Document> documents);
  Answer ask(const Document& command, Comparison comparison);
  void drop();

 private:
  void shard(const std::string& collection, DocumentView key);

  std::string name_;
  Client client_;
  std::string database_;
};

}  // namespace ostraca::test
