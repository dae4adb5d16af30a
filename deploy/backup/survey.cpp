#include "deploy/backup/survey.h"

#include <algorithm>
#include <set>
#include <utility>

#include "proto/error.h"
#include "proto/fields.h"
#include "server/commands/snapshot_commands.h"
#include "server/commands/staging.h"
#include "server/log.h"

namespace ostraca::deploy {
namespace {

constexpr auto kRenewalInterval = kHoldLease / 12;
constexpr std::chrono::seconds kReleaseLimit{5};
constexpr std::chrono::seconds kSettleLimit{60};
constexpr std::chrono::milliseconds kSettlePause{10};
constexpr std::string_view kConfigShard = "config";

// The servers make these from other things, or keep them for themselves.
constexpr std::string_view kDerivedPrefixes[] = {
    "system.views", "system.profile", "system.buckets.", "system.keys", "system.version"};

// One row of listSnapshot.
struct Listed {
  Namespace name;
  std::optional<Uuid> uuid;
  Document options;
  std::vector<Document> indexes;
  std::int64_t documents = 0;

  static Listed decode(DocumentView row) {
    const Fields fields(row, SnapshotOf::kList);
    const Fields entry(fields.document("listed"), "listed");
    const Value uuid = entry.document("info")["uuid"];
    const std::vector<DocumentView> indexes = fields.documents("indexes");
    return {{fields.string("db"), entry.string("name")},
            uuid.is_uuid() ? std::optional(uuid.as_uuid()) : std::nullopt,
            Document(entry.document("options")),
            {indexes.begin(), indexes.end()},
            fields.integer("documents")};
  }

  bool is_worth_saving() const {
    const auto has_prefix = [this](auto prefix) { return name.collection().starts_with(prefix); };
    if (name.database() == "config" || name.database() == "local") return false;
    if (uuid && name == staging_name(name.database(), *uuid)) return false;
    return std::ranges::none_of(kDerivedPrefixes, has_prefix);
  }
};

// Which shards' copies of a collection count. Others have orphans, or a copy that is on its way.
class Owners {
 public:
  explicit Owners(const Contents& contents) {
    primaries_.emplace("admin", kConfigShard);
    for (auto& database : contents.entries<cluster::DatabaseEntry>("databases")) {
      primaries_.emplace(std::move(database.name), std::move(database.primary));
    }
    auto chunks = contents.chunks();
    for (const auto& entry : contents.entries<cluster::CollectionEntry>("collections")) {
      std::set<std::string, std::less<>>& shards = tracked_[entry.ns];
      for (const cluster::ChunkEntry& chunk : chunks[entry.uuid]) shards.insert(chunk.shard);
    }
  }

  bool includes(const Namespace& name, std::string_view shard) const {
    if (const auto found = tracked_.find(name); found != tracked_.end()) {
      return found->second.contains(shard);
    }
    const auto primary = primaries_.find(name.database());
    return primary != primaries_.end() && primary->second == shard;
  }

  void require_found(const std::map<Namespace, SavedCollection>& found) const {
    for (const auto& [name, shards] : tracked_) {
      const auto saved = found.find(name);
      if (saved != found.end() && saved->second.parts.size() == shards.size()) continue;
      fail(ErrorCode::kOperationFailed,
           "{} is missing from a shard that has its chunks; see checkMetadataConsistency",
           name.full());
    }
  }

 private:
  std::map<std::string, std::string, std::less<>> primaries_;
  std::map<Namespace, std::set<std::string, std::less<>>> tracked_;
};

void add_copy(std::map<Namespace, SavedCollection>& found, const Listed& copy, std::string shard) {
  SavedCollection& saved =
      found.try_emplace(copy.name, SavedCollection{copy.name, copy.options, copy.indexes})
          .first->second;
  // An index that only some shards have is being dropped, or being built and may yet fail.
  std::erase_if(saved.indexes,
                [&copy](const Document& index) { return !has_index(copy.indexes, index["name"]); });
  if (saved.is_view()) return;
  saved.parts.push_back({.shard = std::move(shard), .extent = {.documents = copy.documents}});
}

std::vector<Document> read_config(Client& client, ClusterTime time, std::string_view table) {
  const SnapshotOf snapshot{time, client.is_router() ? kConfigShard : ""};
  return client.query("config", snapshot.read_command(table)).to_vector();
}

// From its commit until its record is erased, a change has reached some shards and not others.
void require_settled(Client& client, ClusterTime time) {
  for (const Document& operation : read_config(client, time, "operations")) {
    if (!operation.has("version")) continue;
    const Fields fields(operation, "operation");
    fail(ErrorCode::kSnapshotUnavailable, "{} of {} has yet to reach its shards",
         fields.string("kind"), fields.string("name"));
  }
}

Contents survey_at(Client& client, ClusterTime time) {
  Contents contents;
  const bool is_cluster = client.is_router();
  if (is_cluster) require_settled(client, time);
  for (const std::string_view table : Contents::kConfigTables) {
    if (!is_cluster && table != "settings") continue;
    contents.config.emplace(table, read_config(client, time, table));
  }

  std::vector<std::string> shards{std::string(is_cluster ? kConfigShard : "")};
  for (auto& shard : contents.entries<cluster::ShardEntry>("shards")) {
    shards.push_back(std::move(shard.name));
  }
  const Owners owners(contents);
  std::map<Namespace, SavedCollection> found;
  for (const std::string& shard : shards) {
    client.query("admin", SnapshotOf{time, shard}.list_command()).for_each([&](DocumentView row) {
      const Listed copy = Listed::decode(row);
      if (!copy.is_worth_saving() || (is_cluster && !owners.includes(copy.name, shard))) return;
      add_copy(found, copy, shard);
    });
  }
  owners.require_found(found);
  for (auto& [name, collection] : found) contents.collections.push_back(std::move(collection));
  return contents;
}

}  // namespace

HistoryHold::~HistoryHold() {
  renewal_.stop();
  if (!held_) return;
  try {
    const net::TimeLimit limit(net::Clock::now() + kReleaseLimit);
    client_.run("admin", HoldHistory{.id = id_, .release = true}.encode());
  } catch (const Error& error) {
    log::info("The hold is left to expire: {}", error.what());
  }
}

ClusterTime HistoryHold::fresh_time(Client& client) {
  const Document reply = client.insist("admin", HoldHistory{id_}.encode());
  if (!std::exchange(held_, true))
    renewal_.spawn(*net::Loop::current(), [this] { keep_renewing(); });
  return Fields(reply, HoldHistory::kName).time("time");
}

// A renewal may fail during a failover. If the hold is really lost, the reads will say so.
void HistoryHold::keep_renewing() {
  for (;;) {
    net::sleep_for(kRenewalInterval);
    try {
      const net::TimeLimit limit(net::Clock::now() + kRenewalInterval);
      client_.run("admin", HoldHistory{id_}.encode());
    } catch (const Error& error) {
      log::info("The hold was not renewed: {}", error.what());
    }
  }
}

Survey survey(Client& client, HistoryHold& hold) {
  for (const net::Deadline deadline = net::Clock::now() + kSettleLimit;;) {
    const ClusterTime time = hold.fresh_time(client);
    try {
      return {time, survey_at(client, time)};
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kSnapshotUnavailable) throw;
      if (net::Clock::now() > deadline) {
        fail(error.code(), "the cluster's placement has not settled in {} s: {}",
             kSettleLimit.count(), error.what());
      }
    }
    net::sleep_for(kSettlePause);
  }
}

}  // namespace ostraca::deploy
