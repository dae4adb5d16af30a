#pragma once

#include <cstddef>
#include <exception>
#include <optional>
#include <vector>

#include "deploy/arguments.h"
#include "deploy/backup/contents.h"
#include "proto/function_ref.h"

namespace ostraca::deploy {

inline constexpr Flag kJobsFlags[] = {
    {"jobs", "N", "Collections or shards to work on at once (4)"}};
std::size_t count_jobs(const Arguments& arguments);

// Shares out numbered items between fibers.
class Jobs {
 public:
  explicit Jobs(std::size_t items) : items_(items) {}

  // Runs `worker` in up to `workers` fibers, each with its number. After one has thrown, the
  // others get no more items, and its error is rethrown.
  void run(std::size_t workers, FunctionRef<void(std::size_t)> worker);
  std::optional<std::size_t> take();
  // Lets a worker give up in the middle of a long item.
  void throw_if_failed() const;

 private:
  std::size_t items_;
  std::size_t taken_ = 0;
  std::exception_ptr failure_;
};

struct PartOf {
  const SavedCollection* collection;
  Part* part;
};

// Largest first, so that no long one is left to run alone at the end.
std::vector<PartOf> parts_by_size(Contents& contents);

}  // namespace ostraca::deploy
