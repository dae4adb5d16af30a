#pragma once

#include "proto/document.h"
#include "proto/namespace.h"

namespace ostraca::cluster {

// While a router has a hold on a shard, no document of the collection leaves that shard, by a new
// shard key or with its chunk. A write to many documents takes one on all its shards before it
// begins on any, since it would otherwise meet a moving document twice or never.
//
// kTake is answered once the documents that were leaving have left. It fails with StaleConfig, or
// with LockTimeout if the router should release its other holds and start again. The other steps
// fail if the hold has been lost, to a failover or because it was not renewed.
struct HoldKeys {
  static constexpr std::string_view kName = "_holdKeys";

  enum class Step { kTake, kRenew, kRelease };

  Namespace ns;
  Uuid id;
  Step step = Step::kTake;
  ClusterTime version;  // As Route::version.

  Document encode() const;
  static HoldKeys decode(DocumentView command);
};

}  // namespace ostraca::cluster
