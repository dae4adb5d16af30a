#pragma once

#include <chrono>
#include <string_view>

#include "server/commands/command.h"

// How a backup reads one state of a whole deployment, for as long as that takes. It holds the
// history, which gives it a time, and then lists and reads each shard as it was at that time.
// Nothing is routed by the placement, so later moves, drops and renames make no difference.
namespace ostraca {

// A hold ends this long after it was last renewed.
inline constexpr std::chrono::seconds kHoldLease{120};

// {holdHistory: id} starts or renews a hold on every member, and with `release` ends it.
// The reply's `time` lies within the hold, and above every write that had been acknowledged.
struct HoldHistory {
  static constexpr std::string_view kName = "holdHistory";
  Uuid id;
  bool release = false;

  Document encode() const;
  static HoldHistory decode(const Arguments& args);
};

// One replica set at one time. A router needs the name of a shard, or "config"; a member has none.
struct SnapshotOf {
  // On admin. A cursor of {db, listed, indexes, documents}: `listed` is as in listCollections, and
  // `documents` an estimate. Fails with SnapshotUnavailable if a collection was changing shards.
  static constexpr std::string_view kList = "listSnapshot";
  // A cursor of the documents that the shard owned, in natural order.
  static constexpr std::string_view kRead = "readSnapshot";
  ClusterTime time;
  std::string_view shard;

  Document list_command() const;
  Document read_command(std::string_view collection) const;
};

class SnapshotService {
 public:
  virtual ClusterTime hold(Context& context, const HoldHistory& request) = 0;
  // These two give the whole reply.
  virtual Document list(Context& context, SnapshotOf snapshot) = 0;
  virtual Document read(Context& context, SnapshotOf snapshot, const Namespace& name) = 0;

 protected:
  ~SnapshotService() = default;
};

void add_snapshot_commands(CommandTable& table, SnapshotService& service);

}  // namespace ostraca
