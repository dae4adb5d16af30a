#include <fmt/core.h>

#include "deploy/processes.h"
#include "deploy/subcommands.h"

namespace ostraca::deploy {

int run_down(const Arguments& arguments) {
  const Layout layout = Layout::require(arguments.folder());
  const Descriptor lock = lock_cluster(layout.folder);
  // The router goes first, so that clients lose their connections before they see shards fail.
  std::size_t stopped = stop(std::vector{layout.router()});
  stopped += stop(layout.nodes());
  if (stopped == 0) {
    fmt::print("The cluster in {} was not running.\n", layout.folder);
  } else {
    fmt::print("Stopped {} of {} processes. The data stays in {}.\n", stopped,
               layout.nodes().size(), layout.folder);
  }
  return 0;
}

}  // namespace ostraca::deploy
