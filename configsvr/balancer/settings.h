#pragma once

#include <cstdint>
#include <optional>

#include "configsvr/runner.h"
#include "server/commands/command.h"

// What config.settings and config.collections say of balancing. Users edit both by hand, so a value
// of the wrong kind throws Error(BadValue) when it is read.
namespace ostraca::configsvr {

inline constexpr std::int64_t kMegabyte = std::int64_t{1} << 20;

// A time of day at which it starts and one at which it stops, in minutes. It may span midnight.
struct ActiveWindow {
  static ActiveWindow parse(Value window);  // {start: "23:00", stop: "6:00"}
  bool contains(int minute) const;

  int start = 0;
  int stop = 0;
};

bool is_balancer_on(const CatalogView& view);
void switch_balancer(Cluster& cluster, bool on);
// By this server's local time.
bool is_in_active_window(const CatalogView& view);

struct CollectionBalancing {
  static CollectionBalancing read(const CatalogView& view, const Namespace& ns);

  std::int64_t chunk_bytes = 0;
  bool moves = true;
  bool merges = true;
};

Document configure_collection_balancing(Runner& runner, const Arguments& args);

}  // namespace ostraca::configsvr
