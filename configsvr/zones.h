#pragma once

#include <span>
#include <string>
#include <vector>

#include "configsvr/runner.h"
#include "server/cluster/shard_key.h"
#include "server/commands/command.h"

// A zone is a name that shards have among their `tags`, and that config.tags ties ranges to.
namespace ostraca::configsvr {

// config.tags. Its bounds may have only a prefix of the shard key's fields.
struct ZoneRange {
  ObjectId id;
  Document min;
  Document max;
  std::string zone;
};

// One collection's, in order, with bounds that have all of its key's fields.
class ZoneRanges {
 public:
  // The keys from one on that are all in one range, or all in none.
  struct Stretch {
    const ZoneRange* range = nullptr;
    std::string_view end;
    const Document* end_bound = nullptr;  // Null at the end of all keys.
  };

  ZoneRanges(const CatalogView& view, const Namespace& ns, const cluster::ShardKey& key);

  std::span<const ZoneRange> ranges() const { return ranges_; }
  Stretch stretch_at(std::string_view key) const;
  // Some were set for another key. They are left out.
  bool has_misfits() const { return has_misfits_; }

 private:
  std::vector<ZoneRange> ranges_;
  std::vector<cluster::KeyRange> keys_;
  bool has_misfits_ = false;
};

// For a collection that is about to be sharded. Throws Error(InvalidOptions) if there are misfits.
void require_fitting(const ZoneRanges& zones, const cluster::ShardKey& key);
// Throws Error(BadValue) unless a chunk may have this bound.
void require_valid_bound(const cluster::ShardKey& key, DocumentView bound);
// Throws Error(ZoneStillInUse) if the zone has ranges, and no other shard that may take chunks.
void require_other_member(const CatalogView& view, std::string_view zone, std::string_view shard);

// For the commits of drops and renames. `ns` is a condition on the collection's full name.
void erase_zone_ranges(CatalogEdit& edit, const CatalogView& view, Value ns);
void rename_zone_ranges(CatalogEdit& edit, const CatalogView& view, const Namespace& from,
                        const Namespace& to);

// The commands of the same names.
Document add_shard_to_zone(Runner& runner, const Arguments& args);
Document remove_shard_from_zone(Runner& runner, const Arguments& args);
Document update_zone_key_range(Runner& runner, const Arguments& args);

}  // namespace ostraca::configsvr
