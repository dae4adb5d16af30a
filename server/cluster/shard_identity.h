#pragma once

#include <string_view>

namespace ostraca::cluster {

// The _id of the document that a replica set has in admin.system.version while it is a shard.
inline constexpr std::string_view kShardIdentityId = "shardIdentity";

}  // namespace ostraca::cluster
