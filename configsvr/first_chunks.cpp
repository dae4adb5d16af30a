#include "configsvr/first_chunks.h"

#include <algorithm>
#include <map>

#include "configsvr/placement.h"
#include "proto/json.h"

namespace ostraca::configsvr {
namespace {

using cluster::ShardKey;

class Cutter {
 public:
  explicit Cutter(const ShardKey& key) : key_(key), reached_(key.global_min()) {}

  // Each goes on from where the last ended.
  void add(const Document& max, const std::string& shard) {
    if (equal(reached_, max)) return;
    if (std::ssize(chunks_) == kMaxInitialChunks) {
      fail(ErrorCode::kInvalidOptions, "a collection starts with at most {} chunks",
           kMaxInitialChunks);
    }
    chunks_.push_back({.min = std::exchange(reached_, max), .max = max, .shard = shard});
  }

  void add_by_hash(const Document& max, const ShardNames& shards, std::int64_t count) {
    const Document min = reached_;
    for (std::int64_t i = 0; i < count; ++i) {
      const Document end = i + 1 == count ? max : hashed_bound(key_, min, i + 1, count);
      if (compare(end, reached_) <= 0 || compare(end, max) > 0) {
        fail(ErrorCode::kBadValue, "presplitHashedZones needs [{}, {}) to hold every hash",
             describe(min), describe(max));
      }
      add(end, shards[i * std::ssize(shards) / count]);
    }
  }

  std::vector<ChunkEntry> finish() { return std::move(chunks_); }

 private:
  const ShardKey& key_;
  Document reached_;
  std::vector<ChunkEntry> chunks_;
};

ShardNames members_of(const std::vector<ShardEntry>& shards, const std::string& zone) {
  ShardNames members = members_of_zone(shards, zone);
  if (members.empty()) fail(ErrorCode::kInvalidOptions, "the zone {} has no shard", zone);
  return members;
}

void cut_by_zones(Cutter& cutter, const ShardKey& key, const ZoneRanges& zones,
                  const FirstChunks& options) {
  std::int64_t places = 0;
  for (const ZoneRange& range : zones.ranges()) {
    places += std::ssize(members_of(options.shards, range.zone));
  }
  const std::int64_t chunks_per_place =
      std::max<std::int64_t>(1, (options.wanted + places - 1) / places);
  std::map<std::string, std::size_t> turns;  // By zone.
  for (const ZoneRange& range : zones.ranges()) {
    require_valid_bound(key, range.min);
    require_valid_bound(key, range.max);
    cutter.add(range.min, options.shards.front().name);
    const ShardNames members = members_of(options.shards, range.zone);
    if (options.presplit_zones) {
      cutter.add_by_hash(range.max, members, chunks_per_place * std::ssize(members));
    } else {
      cutter.add(range.max, members[turns[range.zone]++ % members.size()]);
    }
  }
}

}  // namespace

Document hashed_bound(const ShardKey& key, DocumentView min, std::int64_t position,
                      std::int64_t count) {
  Builder bound;
  std::size_t field = 0;
  for (const auto& [name, value] : min) {
    if (field == key.hashed_field()) {
      bound.add(name, (2 * position - count) * (INT64_MAX / count));
    } else {
      bound.add(name, field < key.hashed_field() ? value : Value::min_key());
    }
    ++field;
  }
  return bound.finish();
}

std::vector<ChunkEntry> plan_first_chunks(const ShardKey& key, const ZoneRanges& zones,
                                          const FirstChunks& options) {
  const bool zoned = !zones.ranges().empty();
  require_fitting(zones, key);
  if (options.presplit_zones && (!zoned || !key.hashed_field())) {
    fail(ErrorCode::kBadValue,
         "presplitHashedZones needs zone ranges and a key with a hashed field");
  }
  const bool by_hash = !zoned && key.hashed_field() == 0;
  if (options.wanted > kMaxInitialChunks ||
      (options.wanted > 1 && !by_hash && !options.presplit_zones)) {
    fail(ErrorCode::kInvalidOptions,
         "numInitialChunks is at most {}, and needs presplitHashedZones, or else a key that starts "
         "with a hashed field and no zones",
         kMaxInitialChunks);
  }

  Cutter cutter(key);
  if (zoned) cut_by_zones(cutter, key, zones, options);
  if (by_hash) {
    ShardNames shards;
    for (const ShardEntry& shard : options.shards) shards.push_back(shard.name);
    const std::int64_t count = options.wanted > 0 ? options.wanted : std::ssize(shards);
    shards.resize(std::min(count, std::ssize(shards)));
    cutter.add_by_hash(key.global_max(), shards, count);
  }
  cutter.add(key.global_max(), options.shards.front().name);
  return cutter.finish();
}

}  // namespace ostraca::configsvr
