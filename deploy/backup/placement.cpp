#include "deploy/backup/placement.h"

#include <algorithm>

#include "proto/error.h"
#include "proto/fields.h"

namespace ostraca::deploy {
namespace {

using cluster::ChunkEntry;
using cluster::CollectionEntry;
using cluster::DatabaseEntry;
using cluster::ShardEntry;

constexpr std::string_view kBalancerSettings[] = {"chunksize", "automerge", "balancer"};
// Of a collection's document in config.collections.
constexpr std::string_view kBalancingFields[] = {"noBalance", "enableAutoMerge",
                                                 "maxChunkSizeBytes"};

std::vector<std::string> open_shards(Client& router) {
  const Document reply = router.insist("admin", Document{{"listShards", 1}});
  std::vector<std::string> names;
  for (const DocumentView listed : Fields(reply, "listShards").documents("shards")) {
    ShardEntry shard = ShardEntry::decode(listed);
    if (!shard.draining) names.push_back(std::move(shard.name));
  }
  if (names.empty()) fail(ErrorCode::kShardNotFound, "the cluster has no shards; see addShard");
  return names;
}

std::map<std::string, std::string> pair_shards(const std::vector<ShardEntry>& saved,
                                               const std::vector<std::string>& present) {
  const bool by_name = std::ranges::all_of(saved, [&present](const ShardEntry& shard) {
    return std::ranges::count(present, shard.name) != 0;
  });
  std::map<std::string, std::string> stand_ins;
  for (std::size_t i = 0; i < saved.size(); ++i) {
    stand_ins[saved[i].name] = by_name ? saved[i].name : present[i % present.size()];
  }
  return stand_ins;
}

void update_config(Client& router, std::string_view table, Value id, DocumentView update) {
  const Document statement{{"q", Document{{"_id", id}}}, {"u", update}, {"upsert", true}};
  router.insist("config", Document{{"update", table}, {"updates", Array{statement}}});
}

Document shard_command(const CollectionEntry& entry) {
  // A hashed key would otherwise start with chunks of its own.
  return {{"shardCollection", entry.ns.full()},
          {"key", entry.key},
          {"unique", entry.unique},
          {"numInitialChunks", 1},
          {"collation", Document{{"locale", "simple"}}}};
}

}  // namespace

Placer::Placer(Client& router, const Contents& contents)
    : router_(router),
      contents_(contents),
      stand_ins_(pair_shards(contents.entries<ShardEntry>("shards"), open_shards(router))),
      chunks_(contents.chunks()) {
  for (const DatabaseEntry& database : contents.entries<DatabaseEntry>("databases")) {
    primaries_[database.name] = stand_in(database.primary);
  }
  for (const Document& row : contents.rows("collections")) {
    tracked_.emplace(Fields(row, "collection").string("_id"), row);
  }
  router_.insist("admin", Document{{"balancerStop", 1}});
}

const std::string& Placer::stand_in(const std::string& shard) const {
  const auto found = stand_ins_.find(shard);
  if (found == stand_ins_.end()) {
    fail(ErrorCode::kShardNotFound, "the backup's catalog names the unknown shard {}", shard);
  }
  return found->second;
}

std::string Placer::describe_changed_shards() const {
  std::string text;
  for (const auto& [saved, present] : stand_ins_) {
    if (saved != present)
      text += fmt::format("{}{} to {}", text.empty() ? "" : ", ", saved, present);
  }
  return text;
}

void Placer::create_databases() {
  for (const auto& [database, primary] : primaries_) {
    router_.insist("admin", Document{{"enableSharding", database}, {"primaryShard", primary}});
  }
}

DocumentView Placer::shard_key(const Namespace& name) const {
  const auto found = tracked_.find(name.full());
  if (found == tracked_.end() || found->second["unsplittable"].truthy()) return {};
  return Fields(found->second, "collection").document("key");
}

void Placer::place(Client& router, const SavedCollection& collection) const {
  const auto found = tracked_.find(collection.name.full());
  if (found == tracked_.end()) return;
  const DocumentView row = found->second;
  const CollectionEntry entry = CollectionEntry::decode(row);
  if (entry.unsplittable) {
    const std::string& shard = stand_in(chunks_.at(entry.uuid).front().shard);
    router.insist("admin", Document{{"moveCollection", entry.ns.full()}, {"toShard", shard}});
    return;
  }
  router.insist("admin", shard_command(entry));
  cut_chunks(router, entry);
  Builder balancing;
  for (const std::string_view field : kBalancingFields) balancing.add(field, row[field]);
  if (balancing.empty()) return;
  update_config(router, "collections", row["_id"], Document{{"$set", balancing.finish_view()}});
}

// A move costs far more than a split, so each run of one shard's chunks moves as one.
void Placer::cut_chunks(Client& router, const CollectionEntry& entry) const {
  const std::string& primary = primaries_.at(std::string(entry.ns.database()));
  const std::vector<ChunkEntry>& chunks = chunks_.at(entry.uuid);
  for (auto first = chunks.begin(); first != chunks.end();) {
    const std::string& shard = stand_in(first->shard);
    const auto end = std::find_if(first, chunks.end(), [&](const ChunkEntry& chunk) {
      return stand_in(chunk.shard) != shard;
    });
    if (shard != primary) {
      router.insist("admin", Document{{"moveRange", entry.ns.full()},
                                      {"min", first->min},
                                      {"max", std::prev(end)->max},
                                      {"toShard", shard}});
    }
    while (++first != end) {
      router.insist("admin", Document{{"split", entry.ns.full()}, {"middle", first->min}});
    }
  }
}

void Placer::create_zones() {
  for (const ShardEntry& shard : contents_.entries<ShardEntry>("shards")) {
    for (const std::string& zone : shard.zones) {
      router_.insist("admin", Document{{"addShardToZone", stand_in(shard.name)}, {"zone", zone}});
    }
  }
  for (const Document& range : contents_.rows("tags")) {
    router_.insist("admin", Document{{"updateZoneKeyRange", range["ns"]},
                                     {"min", range["min"]},
                                     {"max", range["max"]},
                                     {"zone", range["tag"]}});
  }
}

void Placer::restore_balancer() {
  bool has_own_state = false;
  for (const std::string_view id : kBalancerSettings) {
    for (const Document& setting : contents_.rows("settings")) {
      if (!setting["_id"].identical(id)) continue;
      update_config(router_, "settings", id, setting);
      has_own_state = has_own_state || id == "balancer";
    }
  }
  if (!has_own_state) router_.insist("admin", Document{{"balancerStart", 1}});
}

}  // namespace ostraca::deploy
