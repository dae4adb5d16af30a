#pragma once

#include <deque>
#include <optional>

#include "proto/compare.h"
#include "tests/cluster/fixtures.h"

namespace ostraca::test {

// A change stream by raw commands. Like a driver, it resumes after an error that allows it.
class ChangeStream {
 public:
  struct Request {
    std::string database;
    std::string collection = kCollection;  // Empty for a whole database, or the cluster.
    std::string options = "{}";            // These two are JSON.
    std::string stages = "[]";
    Document start;  // Further options, for the first opening only.
    ReadPreference preference = ReadPreference::kPrimary;
  };

  ChangeStream(Client& client, Request request);
  ~ChangeStream();
  ChangeStream(const ChangeStream&) = delete;
  ChangeStream& operator=(const ChangeStream&) = delete;

  std::optional<Document> try_next(int wait_millis = 50);
  Document next();
  std::vector<Document> take(std::size_t count);
  // The operationType of each of the next events, with spaces between them.
  std::string take_types(std::size_t count);

  bool has_ended() const { return cursor_ == 0 && events_.empty(); }
  const Document& post_batch_token() const { return token_; }
  int resumptions() const { return resumptions_; }

 private:
  void open(DocumentView start);
  void get_more(int wait_millis);
  void run(DocumentView command);
  std::string cursor_collection() const;

  Client& client_;
  Session session_;
  Request request_;
  std::int64_t cursor_ = 0;
  std::deque<Document> events_;
  Document token_;
  int resumptions_ = 0;
};

// Whether an event's field is exactly this JSON value. If not, it shows the event.
bool has_field(DocumentView event, std::string_view name, std::string_view json);

}  // namespace ostraca::test
