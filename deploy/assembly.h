#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "deploy/layout.h"
#include "proto/document.h"
#include "proto/error_code.h"

namespace ostraca::deploy {

// Takes a cluster whose processes all run to the point where it serves writes. Every step may be
// repeated, which is how an interrupted first start resumes.
class Assembly {
 public:
  struct Plan {
    Node router;
    std::vector<ReplicaSet> sets;  // The config servers, then the shards.
    std::size_t added = 0;  // These first shards are in the cluster, and are only waited for.
    std::string logs;       // Tells a person where to look.
    std::function<void()> check_processes = [] {};  // Throws if waiting has become pointless.
  };

  explicit Assembly(Plan plan) : plan_(std::move(plan)) {}

  void report(std::string_view progress) const;
  void run() const;  // From a fiber.

 private:
  void bring_up(const ReplicaSet& set, bool is_new) const;
  void insist(const Node& node, DocumentView command, ErrorCode as_good = ErrorCode::kOk) const;
  void pause(std::string_view obstacle) const;

  Plan plan_;
  net::Clock::time_point began_ = net::Clock::now();
};

}  // namespace ostraca::deploy
