#include "shard/commands/sharding.h"

#include "server/monitoring/monitoring.h"
#include "shard/commands/definitions.h"
#include "shard/migration/eviction.h"
#include "shard/migration/inspection.h"
#include "shard/migration/inventory.h"
#include "shard/migration/load.h"
#include "shard/migration/placements.h"
#include "shard/migration/recipient.h"
#include "shard/migration/renaming.h"
#include "shard/migration/switchover.h"
#include "shard/view/messages.h"
#include "shard/view/rollup_duties.h"
#include "shard/view/views.h"

namespace ostraca::shard {
namespace {

Document serve(Sharding& sharding, Stamp& last_write, const JoinCluster& request) {
  join_cluster(sharding.engine, last_write, request);
  return {};
}

Document serve(Sharding& sharding, Stamp& /*last_write*/, const AwaitsShard& request) {
  return awaits_shard(sharding.engine, request).encode();
}

Document serve(Sharding& sharding, Stamp& last_write, const LeaveCluster& request) {
  leave_cluster(sharding.engine, last_write, request);
  return {};
}

Document serve(Sharding& sharding, Stamp& /*last_write*/, const ReportLoad& request) {
  return report_load(sharding.engine, request).encode();
}

Document serve(Sharding& sharding, Stamp& /*last_write*/, const MeasureRange& request) {
  return measure_range(sharding.engine, request).encode();
}

Document serve(Sharding& sharding, Stamp& last_write, const SetDatabasePlacement& request) {
  const Eviction eviction(sharding.engine, request.name);
  set_database_placement(sharding.engine, last_write, request);
  return {};
}

Document serve(Sharding& sharding, Stamp& last_write, const SetCollectionPlacement& request) {
  const Eviction eviction(sharding.engine, request.ns);
  set_collection_placement(sharding.engine, last_write, request);
  sharding.donor.end(request.ns, request.version);
  if (sharding.engine.catalog().find(request.ns).placement->has_orphans) sharding.cleaner.wake();
  return {};
}

Document serve(Sharding& sharding, Stamp& /*last_write*/, const DescribeCollection& request) {
  return describe_collection(sharding.engine, request).encode();
}

Document serve(Sharding& sharding, Stamp& last_write, const PrepareSharding& request) {
  return prepare_sharding(sharding.engine, last_write, request).encode();
}

Document serve(Sharding& sharding, Stamp& last_write, const ChangeIndexes& request) {
  const Namespace& name = request.ns;
  const auto fenced = [&](Writer& writer) {
    require_below_fence(writer.open(name), name, request.fence);
  };
  const DocumentView command = request.command;
  if (command.front().name == "collMod") {
    return ChangeIndexes::Reply{
        modify_collection(sharding.engine, last_write, name, command, fenced)}
        .encode();
  }
  const ChangeIndexes::Reply reply{
      command.front().name == "createIndexes"
          ? create_indexes(sharding.engine, last_write, name, command, fenced)
          : drop_indexes(sharding.engine, last_write, name, command, fenced)};
  return reply.encode();
}

Document serve(Sharding& sharding, Stamp& last_write, const Freeze& request) {
  freeze_name(sharding.engine, last_write, request);
  return {};
}

Document serve(Sharding& sharding, Stamp& last_write, const FinishRename& request) {
  const Eviction eviction(sharding.engine, request.to);
  finish_rename(sharding.engine, last_write, request);
  sharding.cleaner.wake();
  return {};
}

Document serve(Sharding& sharding, Stamp& /*last_write*/, const FindMedian& request) {
  return find_median(sharding.engine, request).encode();
}

Document serve(Sharding& sharding, Stamp& last_write, const DeleteOrphans& request) {
  sharding.cleaner.clean(request.ns, last_write);
  return {};
}

Document serve(Sharding& sharding, Stamp& last_write, const ReceiveRange& request) {
  receive_range(sharding.engine, sharding.cleaner, sharding.arrivals, last_write, request);
  return {};
}

Document serve(Sharding& sharding, Stamp& last_write, const PullRange& request) {
  return sharding.donor.serve(request, last_write);
}

Document serve(Sharding& sharding, Stamp& /*last_write*/, const TakeInventory& request) {
  return take_inventory(sharding.engine, request).encode();
}

Document serve(Sharding& sharding, Stamp& /*last_write*/, const SampleKeys& request) {
  return sample_keys(sharding.engine, request).encode();
}

Document serve(Sharding& sharding, Stamp& /*last_write*/, const CopyCollection& request) {
  try {
    return sharding.copy_recipient.serve(request).encode();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNotWritablePrimary) throw;
    // "Not primary" would have the step sent again, though donors give each batch only once.
    fail(ErrorCode::kInterruptedDueToReplStateChange,
         "the recipient stepped down during the copying");
  }
}

Document serve(Sharding& sharding, Stamp& /*last_write*/, const PullCopy& request) {
  return sharding.copy_donor.serve(request);
}

Document serve(Sharding& sharding, Stamp& last_write, const SwitchCollection& request) {
  const Eviction eviction(sharding.engine, request.placement.ns);
  switch_collection(sharding.engine, last_write, request);
  return {};
}

Document serve(Sharding& sharding, Stamp& last_write, const SuspendDatabase& request) {
  suspend_database(sharding.engine, last_write, request);
  return {};
}

Document serve(Sharding& sharding, Stamp& last_write, const SwitchDatabase& request) {
  const Eviction eviction(sharding.engine, request.name);
  switch_database(sharding.engine, last_write, request);
  return {};
}

Document serve(Sharding& sharding, Stamp& last_write, const DiscardCopies& request) {
  discard_copies(sharding.engine, last_write, request);
  sharding.copy_donor.discard(request);
  sharding.copy_recipient.discard(request);
  return {};
}

Document serve(Sharding& sharding, Stamp& last_write, const KeepRollups& request) {
  KeepRollups::Reply reply;
  Writer writer(sharding.engine, last_write);
  writer.run([&] {
    reply.specs = request.specs ? *request.specs : writer.rollup_specs(request.ns);
    keep_rollups(writer, request.ns, reply.specs);
  });
  return reply.encode();
}

Document serve(Sharding& sharding, Stamp& /*last_write*/, const AwaitRollups& request) {
  await_rollups(sharding.engine, request.ns);
  return {};
}

template <class Message>
Document run(Sharding& sharding, Context& context, const Arguments& args) {
  if (!context.connection.multiplexed) {
    fail(ErrorCode::kUnauthorized, "{} is only for use between nodes", Message::kName);
  }
  if (!context.server.options().shard_server) {
    fail(ErrorCode::kNoShardingEnabled, "this replica set was not started with --shardsvr");
  }
  return serve(sharding, context.last_write, Message::decode(args.all()));
}

// A message's decoder checks its fields.
template <class Message>
constexpr Command<Sharding> row(Access access, std::string_view help) {
  return {Message::kName, help,       {Action::kInternal, Scope::kCluster},
          access,         kAnyFields, run<Message>};
}

constexpr Command<Sharding> kCommands[] = {
    row<JoinCluster>(Access::kWrite, "Makes this replica set a shard."),
    row<AwaitsShard>(Access::kRead, "Says whether a prepared transaction needs another shard."),
    row<LeaveCluster>(Access::kWrite, "Frees this replica set from its cluster."),
    row<ReportLoad>(Access::kRead, "Gives the size and the heat of sharded collections."),
    row<MeasureRange>(Access::kRead, "Finds where a range reaches a size."),
    row<SetDatabasePlacement>(Access::kWrite, "Tells this shard where a database is."),
    row<SetCollectionPlacement>(Access::kWrite, "Tells this shard its part of a collection."),
    row<DescribeCollection>(Access::kRead, "Gives a collection's definition."),
    row<PrepareSharding>(Access::kWrite, "Freezes a collection and checks it against a shard key."),
    row<ChangeIndexes>(Access::kWrite, "Changes the indexes or options of a sharded collection."),
    row<Freeze>(Access::kWrite, "Holds back the requests for a collection that is being renamed."),
    row<FinishRename>(Access::kWrite, "Renames this shard's part of a collection."),
    row<FindMedian>(Access::kRead, "Finds the middle shard key of a range."),
    row<DeleteOrphans>(Access::kWrite, "Deletes the documents that this shard does not own."),
    row<ReceiveRange>(Access::kWrite, "Copies a range from another shard."),
    row<PullRange>(Access::kWrite, "Gives the next batch of a range that is moving away."),
    row<TakeInventory>(Access::kRead, "Gives what this shard's catalog has of a database."),
    row<SampleKeys>(Access::kRead, "Gives the shard keys of some documents."),
    row<CopyCollection>(Access::kWrite, "Takes a step in copying a collection to this shard."),
    row<PullCopy>(Access::kWrite, "Gives the next batch of a collection that is being copied."),
    row<SwitchCollection>(Access::kWrite, "Replaces a collection with its copy."),
    row<SuspendDatabase>(Access::kWrite, "Holds back the requests for a database that is moving."),
    row<SwitchDatabase>(Access::kWrite, "Takes over a database, or gives it up."),
    row<DiscardCopies>(Access::kWrite, "Drops the copies that an operation has left."),
    row<KeepRollups>(Access::kWrite, "Sets what a collection keeps for materialized views."),
    row<AwaitRollups>(Access::kRead, "Waits until that has been built."),
};

std::vector<Document> report_copying(Sharding& sharding) {
  std::vector<Document> rows = sharding.copy_recipient.report();
  for (Document& row : sharding.arrivals.report()) rows.push_back(std::move(row));
  return rows;
}

}  // namespace

void add_sharding_commands(Server& server, Sharding& sharding) {
  server.commands().add(kCommands, sharding);
  sharding.engine.add_primary_duty(server.background_loop(), [&sharding] { sharding.donor.run(); });
  sharding.engine.add_primary_duty(server.background_loop(),
                                   [&sharding] { sharding.cleaner.run(); });
  sharding.engine.add_primary_duty(server.background_loop(),
                                   [&sharding] { sharding.copy_donor.run(); });
  sharding.engine.add_primary_duty(server.background_loop(),
                                   [&sharding] { sharding.copy_recipient.run(); });
  server.monitoring().background_work = [&sharding] { return report_copying(sharding); };
  if (!server.options().shard_server) return;
  server.monitoring().sections.push_back(
      {"shardingStatistics", [&sharding] { return sharding.arrivals.statistics(); }});
}

}  // namespace ostraca::shard
