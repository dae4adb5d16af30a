#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "proto/document.h"
#include "server/net/task.h"

namespace ostraca::deploy {

// An amount of data, as uncompressed BSON.
struct Tally {
  std::int64_t documents = 0;
  std::int64_t bytes = 0;

  static Tally of(std::span<const DocumentView> documents);

  Tally& operator+=(Tally more) {
    documents += more.documents;
    bytes += more.bytes;
    return *this;
  }
  Tally operator-() const { return {-documents, -bytes}; }
  std::string to_string() const;
};

std::string describe_bytes(std::int64_t bytes);                   // "12.3 MB"
std::string count_of(std::int64_t count, std::string_view noun);  // "1 shard", "2 shards"

// A bar on a terminal, and otherwise a line every few seconds. For the fibers of one loop.
class Progress {
 public:
  // The total may be an estimate.
  Progress(std::string_view label, std::int64_t total_documents);
  Progress(const Progress&) = delete;
  ~Progress();  // Leaves the terminal at the start of a line.

  void add(Tally more);
  void finish();

 private:
  void show(int percent);

  std::string label_;
  std::int64_t total_documents_;
  Tally done_;
  bool on_terminal_;
  bool line_is_open_ = false;
  net::Deadline began_ = net::Clock::now();
  net::Deadline last_shown_ = began_;
};

}  // namespace ostraca::deploy
