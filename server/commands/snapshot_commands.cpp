#include "server/commands/snapshot_commands.h"

#include "server/auth/rules.h"

namespace ostraca {
namespace {

SnapshotOf snapshot_of(const Arguments& args) {
  return {args.time("time"), args.string_or("shard", "")};
}

Document command_for(const SnapshotOf& snapshot, Element first) {
  const Value shard = snapshot.shard.empty() ? Value() : Value(snapshot.shard);
  return {first, {"time", snapshot.time}, {"shard", shard}};
}

Document run_hold(SnapshotService& service, Context& context, const Arguments& args) {
  return {{"time", service.hold(context, HoldHistory::decode(args))}};
}

Document run_list(SnapshotService& service, Context& context, const Arguments& args) {
  return service.list(context, snapshot_of(args));
}

Document run_read(SnapshotService& service, Context& context, const Arguments& args) {
  return service.read(context, snapshot_of(args), args.collection());
}

// The action on the cluster that the role `backup` has and those that only read or watch lack.
constexpr Privilege kBackUp{Action::kAppendOplogNote, Scope::kCluster};

constexpr Field kHoldFields[] = {{.name = "release", .type = FieldType::kBool}};
constexpr Field kSnapshotFields[] = {{.name = "time", .required = true},
                                     {.name = "shard", .type = FieldType::kString}};

constexpr Command<SnapshotService> kCommands[] = {
    {.name = HoldHistory::kName,
     .help = "Keeps old versions of all data from now on, for a backup.",
     .privilege = kBackUp,
     .access = Access::kRead,
     .fields = kHoldFields,
     .run = run_hold},
    {.name = SnapshotOf::kList,
     .help = "Lists the collections, views and indexes that a shard had at a time.",
     .privilege = {kBackUp.action, kBackUp.scope, auth::rules::list_snapshot},
     .access = Access::kRead,
     .fields = kSnapshotFields,
     .run = run_list},
    {.name = SnapshotOf::kRead,
     .help = "Reads the documents of a collection that a shard owned at a time.",
     .privilege = {Action::kFind, Scope::kCollection},
     .access = Access::kRead,
     .fields = kSnapshotFields,
     .run = run_read},
};

}  // namespace

Document HoldHistory::encode() const { return {{kName, id}, {"release", release}}; }

HoldHistory HoldHistory::decode(const Arguments& args) {
  return {args.uuid(args.name()), args.flag("release")};
}

Document SnapshotOf::list_command() const { return command_for(*this, {kList, 1}); }

Document SnapshotOf::read_command(std::string_view collection) const {
  return command_for(*this, {kRead, collection});
}

void add_snapshot_commands(CommandTable& table, SnapshotService& service) {
  table.add(kCommands, service);
}

}  // namespace ostraca
