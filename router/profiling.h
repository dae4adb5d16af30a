#pragma once

#include "router/errand.h"
#include "router/reads.h"
#include "server/commands/command.h"

// Each shard profiles its own part of a command, into a system.profile of its own. A router shows
// those as one collection, so that the setting and the entries are the same through every router.
namespace ostraca::router {

// The profile command. It also applies to this router's log of slow commands.
Document configure_profilers(RoutingCache& cache, Context& context, const Arguments& args);

// Sends a read of system.profile to every shard.
void plan_profile_read(RoutingCache& cache, const Namespace& ns, ReadPlan& plan);

// Creates or drops system.profile on every shard.
Document define_profiles(RoutingCache& cache, Context& context, const Arguments& args);

// For a dropped database, whose drop reached only the shards that held its data. A shard that does
// not answer soon is left out.
void remove_profiles(RoutingCache& cache, std::string_view database);

}  // namespace ostraca::router
