#include "configsvr/resharding.h"

#include <algorithm>

#include "configsvr/copying.h"
#include "configsvr/zones.h"
#include "proto/fields.h"
#include "server/fail_points.h"
#include "shard/index/spec.h"
#include "shard/migration/inspection.h"

namespace ostraca::configsvr {
namespace {

using cluster::ShardKey;

Document stored_key(const Resharding& resharding) {
  return resharding.key.empty() ? Document{{"_id", 1}} : resharding.key;
}

// The primary shard has every collection of its database, if only for its definition.
ShardNames recipients_of(const Resharding& resharding) {
  ShardNames recipients{resharding.shards.front()};
  for (const LaidChunk& chunk : resharding.chunks) add_missing(recipients, {chunk.shard});
  return recipients;
}

// What prepare() has found.
struct Source {
  Uuid uuid;
  Document key;
  Document collation;

  Document encode() const { return {{"uuid", uuid}, {"key", key}, {"collation", collation}}; }
  static Source decode(DocumentView prepared) {
    const Fields fields(prepared, "prepared");
    return {fields.uuid("uuid"), Document(fields.document("key")),
            Document(fields.document("collation"))};
  }
};

class OneCollection final : public Originals {
 public:
  OneCollection(Cluster& cluster, const Operation& operation)
      : cluster_(cluster),
        ns_(operation.ns()),
        resharding_(Resharding::decode(operation.details)) {}

  void renew(CatalogEdit& edit, const CatalogView& view, ClusterTime version) override {
    renew_placement(edit, view, ns_, version);
  }
  void thaw(ClusterTime version) override {
    publish_name(cluster_, ns_, resharding_.shards, version);
  }
  void freeze(ClusterTime fence) override {
    ask_each(cluster_, resharding_.shards, shard::Freeze{ns_, fence});
  }

  std::optional<std::vector<shard::CopyCollection>> survey() override {
    const shard::CatalogEntry entry = inspect(cluster_, ns_, resharding_.shards.front()).entry;
    const shard::Collection& original = *entry.collection;
    if (shard::has_unready_index(original)) return std::nullopt;
    source_ = {original.uuid,
               entry.sharded() ? Document(entry.placement->key->pattern()) : Document{{"_id", 1}},
               Document(Fields(original.options, "options").document_or_empty("collation"))};
    const ShardNames recipients = recipients_of(resharding_);
    std::vector<shard::CopyCollection> copies;
    for (const std::string& recipient : recipients) {
      copies.push_back(
          {.share = {ns_, original.uuid, recipient, resharding_.key, ranges_of(recipient)},
           .definition = definition_after(resharding_, original),
           .command = resharding_.command});
    }
    const auto owns = [](const shard::CopyCollection& copy) { return !copy.share.ranges.empty(); };
    for (shard::CopyCollection& copy : copies) {
      copy.recipients = std::ranges::count_if(copies, owns);
      if (owns(copy)) copy.donors = donors();
    }
    return copies;
  }

  const Source& source() const { return source_; }

 private:
  cluster::KeyRanges ranges_of(std::string_view recipient) const {
    const ShardKey key(stored_key(resharding_));
    cluster::KeyRanges ranges;
    for (const LaidChunk& chunk : resharding_.chunks) {
      if (chunk.shard == recipient) ranges.add(key.range_of(chunk.min, chunk.max));
    }
    return ranges;
  }

  std::vector<ShardEntry> donors() const {
    const CatalogView view = cluster_.catalog();
    std::vector<ShardEntry> entries;
    for (const std::string& donor : resharding_.donors)
      entries.push_back(view.require_shard(donor));
    return entries;
  }

  Cluster& cluster_;
  const Namespace ns_;
  const Resharding resharding_;
  Source source_;
};

Document prepare(Cluster& cluster, const Operation& operation) {
  OneCollection collection(cluster, operation);
  copy_and_freeze(cluster, operation, collection);
  return collection.source().encode();
}

void replace_zones(CatalogEdit& edit, const CatalogView& view, const Namespace& ns,
                   const std::vector<Document>& zones) {
  erase_zone_ranges(edit, view, ns.full());
  for (const Document& zone : zones) {
    edit.set(
        Table::kTags,
        Builder().add("_id", ObjectId::generate()).add("ns", ns.full()).add_all(zone).finish());
  }
}

void commit(CatalogEdit& edit, const CatalogView& view, const Operation& operation) {
  if (operation.failure) return renew_placement(edit, view, operation.ns(), *operation.version);
  const Resharding resharding = Resharding::decode(operation.details);
  CollectionEntry collection{.ns = operation.ns(),
                             .uuid = resharding.uuid,
                             .key = stored_key(resharding),
                             .unique = resharding.unique,
                             .timestamp = *operation.version,
                             .default_collation = Source::decode(operation.prepared).collation,
                             .unsplittable = resharding.key.empty()};
  raise_versions(collection, recipients_of(resharding), *operation.version);
  for (const auto& [min, max, shard] : resharding.chunks) {
    put_chunk(edit, collection, {ObjectId::generate(), collection.uuid, min, max, shard});
  }
  edit.set(Table::kCollections, collection.encode());
  replace_zones(edit, view, collection.ns, resharding.zones);
}

Document describe_event(const Operation& operation, const Resharding& resharding) {
  return {{"reshardUUID", resharding.uuid},
          {"shardKey", stored_key(resharding)},
          {"oldShardKey", Source::decode(operation.prepared).key},
          {"unique", resharding.unique},
          {"numInitialChunks", std::int64_t{std::ssize(resharding.chunks)}},
          {"collation", resharding.command["collation"]},
          {"zones", resharding.command["zones"]},
          {"provenance", operation.kind->name}};
}

// Every shard is frozen until it switches, so no request finds some of them old and some new.
void switch_shards(Cluster& cluster, const Operation& operation, const Resharding& resharding) {
  const CatalogView view = cluster.catalog();
  const Document event = describe_event(operation, resharding);
  const auto switch_shard = [&](const std::string& name) {
    cluster.ask(name, shard::SwitchCollection{placement_of_name(cluster, view, operation.ns(), name,
                                                                *operation.version),
                                              event});
  };
  fail_points::at_resharding_phase("committed", [] {});
  // The primary shard tells change streams, which must hear of it before any later write.
  switch_shard(resharding.shards.front());
  fail_points::at_resharding_phase("switching", [] {});
  net::run_concurrently(resharding.shards.size() - 1,
                        [&](std::size_t i) { switch_shard(resharding.shards[i + 1]); });
  erase_matching(cluster.engine, Table::kChunks,
                 Document{{"uuid", Source::decode(operation.prepared).uuid}});
}

void publish(Cluster& cluster, const Operation& operation) {
  const Resharding resharding = Resharding::decode(operation.details);
  const Namespace ns = operation.ns();
  if (operation.failure) {
    publish_name(cluster, ns, resharding.shards, *operation.version);
  } else {
    switch_shards(cluster, operation, resharding);
  }
  ask_each(cluster, resharding.shards,
           shard::DiscardCopies{std::string(ns.database()), std::string(ns.collection()),
                                *operation.version});
}

constexpr OperationKind kind_named(std::string_view name) {
  return {.name = name, .prepare = prepare, .commit = commit, .publish = publish};
}

}  // namespace

const OperationKind kReshardCollection = kind_named("reshardCollection");
const OperationKind kUnshardCollection = kind_named("unshardCollection");
const OperationKind kMoveCollection = kind_named("moveCollection");

Document Resharding::encode() const {
  Builder out;
  out.add("command", command)
      .add("uuid", uuid)
      .add("key", key)
      .add("unique", unique)
      .open_array("chunks");
  for (const auto& [min, max, shard] : chunks)
    out.push(Document{{"min", min}, {"max", max}, {"shard", shard}});
  shard::add_array(out.close(), "zones", zones);
  return out.add("donors", encode_names(donors)).add("shards", encode_names(shards)).finish();
}

Resharding Resharding::decode(DocumentView details) {
  const Fields fields(details, "details");
  Resharding decoded{.command = Document(fields.document("command")),
                     .uuid = fields.uuid("uuid"),
                     .key = Document(fields.document("key")),
                     .unique = fields.flag("unique"),
                     .donors = decode_names(details, "donors"),
                     .shards = decode_names(details, "shards")};
  for (const DocumentView listed : fields.documents("chunks")) {
    const Fields chunk(listed, "chunks");
    decoded.chunks.push_back({Document(chunk.document("min")), Document(chunk.document("max")),
                              std::string(chunk.string("shard"))});
  }
  for (const DocumentView zone : fields.documents("zones")) decoded.zones.emplace_back(zone);
  return decoded;
}

shard::Definition definition_after(const Resharding& resharding, shard::Collection original) {
  shard::Definition definition = shard::definition_of(original);
  definition.uuid = resharding.uuid;
  if (resharding.key.empty()) return definition;
  // The copy's indexes are new, and an array in the key fails the copying.
  for (shard::Index& index : original.indexes) index.multikey_fields = 0;
  const shard::PrepareSharding keyed{
      .ns = original.name, .key = resharding.key, .unique = resharding.unique};
  if (shard::check_indexes(original, keyed)) return definition;
  Document spec = shard::key_index_spec(original, keyed);
  if (original.find_index(spec["name"].as_string()) != nullptr ||
      shard::find_same_index(original, spec) != nullptr) {
    fail(ErrorCode::kInvalidOptions,
         "{} has an index like the new key's that cannot support it; drop it, or create one that "
         "can",
         original.name.full());
  }
  if (original.indexes.size() >= shard::kMaxIndexes) {
    fail(ErrorCode::kCannotCreateIndex, "{} has no room for the new key's index",
         original.name.full());
  }
  definition.indexes.push_back(std::move(spec));
  return definition;
}

}  // namespace ostraca::configsvr
