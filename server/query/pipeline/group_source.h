#pragma once

#include "server/query/pipeline/stage.h"

namespace ostraca::query {

struct GroupSpec;

// A partial group must fit in a reply, so one that grows beyond this is sent in several.
inline constexpr std::size_t kMaxPartialBytes = std::size_t{4} << 20;

// A $group that is divided among shards or threads passes partial groups from part to part.
struct GroupPhase {
  bool takes_partials = false;
  bool gives_partials = false;
};

std::unique_ptr<Source> make_group_source(std::shared_ptr<const GroupSpec> spec, GroupPhase phase,
                                          Opening& opening);

}  // namespace ostraca::query
