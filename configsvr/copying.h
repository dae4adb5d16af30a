#pragma once

#include <optional>
#include <vector>

#include "configsvr/operation.h"
#include "shard/migration/copy_messages.h"

// The preparing that resharding and the moves of collections and databases share: recipients build
// copies while the originals are in use, and then catch up with the originals frozen.
namespace ostraca::configsvr {

// What an operation copies.
class Originals {
 public:
  virtual ~Originals() = default;

  // Inside the step that begins an attempt: gives the old state this version.
  virtual void renew(CatalogEdit& edit, const CatalogView& view, ClusterTime version) = 0;
  // Publishes that, which ends a freeze and shuts out the requests of earlier attempts.
  virtual void thaw(ClusterTime version) = 0;
  // The copies that the present definitions call for; nothing while an index is being built.
  virtual std::optional<std::vector<shard::CopyCollection>> survey() = 0;
  virtual void freeze(ClusterTime fence) = 0;
};

// Returns with the originals frozen, and every copy of the last survey complete and committed.
// After a shard's failover the copies begin anew.
void copy_and_freeze(Cluster& cluster, const Operation& operation, Originals& originals);

// What a client may ask of such an operation while it prepares. It is kept in its record.
enum class Order : std::uint8_t { kAbort, kHurry };
void give_order(Cluster& cluster, const Operation& operation, Order order);

}  // namespace ostraca::configsvr
