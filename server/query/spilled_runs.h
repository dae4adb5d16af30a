#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "server/query/environment.h"
#include "server/query/source.h"

namespace ostraca::query {

class SpillFile;

// Runs of rows on disk, each ascending by sort key. One run whose rows have no keys is a queue.
// Its buffers take a small part of the memory budget while it is written, and at most half while
// it is read. The environment must outlive it and its result.
class SpilledRuns {
 public:
  // `owner` is a literal that names the stage in errors.
  SpilledRuns(std::string_view owner, const Environment& environment);

  // Throws Error(QueryExceededMemoryLimitNoDiskUseAllowed) if the query may not use the disk.
  void add(const Row& row);
  void end_run();
  bool empty() const { return file_ == nullptr; }

  // All the rows by their keys, and those of equal keys in the order of adding. Ends its use.
  std::unique_ptr<Source> merge();

 private:
  struct Run {
    std::uint64_t offset = 0;
    std::uint64_t first_block_bytes = 0;
  };

  void write_block(std::uint32_t next_block_bytes);
  void close_block();
  std::unique_ptr<Source> open(std::size_t first_run, std::size_t count) const;
  std::size_t fan_in() const;

  std::string_view owner_;
  const Environment* environment_;
  std::shared_ptr<SpillFile> file_;
  std::vector<Run> runs_;
  // A block is rows and then the size of its run's next block, so that reading it is one call.
  // It is therefore written only once the next is complete.
  Buffer complete_;
  Buffer filling_;
  std::uint64_t written_bytes_ = 0;
  std::size_t largest_block_bytes_ = 0;
};

}  // namespace ostraca::query
