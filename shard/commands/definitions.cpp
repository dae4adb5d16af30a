#include "shard/commands/definitions.h"

#include <algorithm>
#include <set>

#include "proto/json.h"
#include "server/cluster/view_messages.h"
#include "server/commands/rename_request.h"
#include "server/server.h"
#include "shard/catalog/listing.h"
#include "shard/commands/collection_options.h"
#include "shard/commands/data_service.h"
#include "shard/commands/routing.h"
#include "shard/index/modify.h"
#include "shard/index/series_rules.h"
#include "shard/index/spec.h"
#include "shard/migration/renaming.h"
#include "shard/replication/replica.h"
#include "shard/transaction/transaction_table.h"
#include "shard/view/rollup_duties.h"
#include "shard/view/views.h"

namespace ostraca::shard {
namespace {

constexpr ErrorCode kCannotDropClusteredIndex{5979800};
constexpr std::string_view kEveryIndex = "*";
constexpr ErrorCode kUnsatisfiableCommitQuorum{278};

// The config server would go on sending routers here.
void refuse_sharded(const CatalogEntry& entry, const Namespace& name) {
  if (entry.collection && is_name_of_copy(name)) {
    fail(ErrorCode::kIllegalOperation, "{} belongs to a resharding or a move that is under way",
         name.full());
  }
  if (!entry.tracked()) return;
  fail(ErrorCode::kIllegalOperation,
       "{} is sharded or has been moved, so it can be dropped or renamed only through a router",
       name.full());
}

// A finished index is in the log, so no member can lack it later; a quorum only has to be possible.
void check_commit_quorum(Engine& engine, Value quorum) {
  if (quorum.is_nullish() || quorum.identical("votingMembers")) return;
  try {
    engine.replica().check_write_concern(WriteConcern::parse(Document{{"w", quorum}}).members);
  } catch (const Error& error) {
    const bool too_many = error.code() == ErrorCode::kUnsatisfiableWriteConcern;
    fail(too_many ? kUnsatisfiableCommitQuorum : error.code(), "bad commitQuorum: {}",
         error.what());
  }
}

// An index is built once, so its table names the build, on every member and after a failover.
Uuid build_uuid(const Collection& collection, const Index& index) {
  Uuid build = collection.uuid;
  std::ranges::copy(table_prefix(index.table), build.bytes.end() - kTablePrefixSize);
  return build;
}

// The collections whose materialized views a command changes.
class ViewSources {
 public:
  void add(const std::shared_ptr<const View>& view) {
    if (view && view->is_materialized()) names_.insert(view->source());
  }

  // Waits for their builds, or has the router do that, since other shards may need to be told.
  Document finish(Engine& engine, const Context& context, Document reply) const {
    if (names_.empty()) return reply;
    if (!context.route) {
      for (const Namespace& name : names_) await_rollups(engine, name);
      return reply;
    }
    Builder out;
    out.add_all(reply).open_array(cluster::kViewSourcesField);
    for (const Namespace& name : names_) out.push(name.full());
    return out.close().finish();
  }

 private:
  std::set<Namespace> names_;
};

// The indexes that a dropIndexes command names. One that does not exist counts as dropped.
class IndexSelection {
 public:
  explicit IndexSelection(const Fields& command) {
    const Value index = command["index"];
    if (index.is_missing()) command.fail_missing("index");
    if (index.is_document()) {
      key_ = index;
    } else if (index.is_string()) {
      names_.push_back(index.as_string());
    } else if (index.is_array()) {
      names_ = command.strings("index");
    } else {
      command.fail_type("index", index, "[string, object]");
    }
  }

  bool is_everything() const { return names_.size() == 1 && names_.front() == kEveryIndex; }

  // Returns whether it removed any.
  bool remove_from(Collection& collection, const std::optional<DocumentView>& shard_key) const {
    const auto selected = [this](const Index& index) { return includes(index) && !index.is_id(); };
    const Index* supporting = shard_key ? find_shard_key_index(collection, *shard_key) : nullptr;
    if (is_everything()) {
      const TableId id_table = collection.id_index().table;
      const TableId kept = supporting != nullptr ? supporting->table : id_table;
      return std::erase_if(collection.indexes, [&](const Index& index) {
               return index.table != id_table && index.table != kept;
             }) != 0;
    }
    if (!collection.series && includes(collection.id_index())) {
      fail(collection.is_clustered() ? kCannotDropClusteredIndex : ErrorCode::kInvalidOptions,
           "cannot drop _id index");
    }
    const std::size_t removed = std::erase_if(collection.indexes, selected);
    if (removed > 1 && !key_.is_missing()) {
      fail(ErrorCode::kAmbiguousIndexKeyPattern, "several indexes have the key {}; give a name",
           describe(key_));
    }
    if (supporting != nullptr && find_shard_key_index(collection, *shard_key) == nullptr) {
      fail(ErrorCode::kCannotDropShardKeyIndex,
           "cannot drop the last index that supports the shard key of {}", collection.name.full());
    }
    return removed != 0;
  }

 private:
  bool includes(const Index& index) const {
    return equal(key_, index.key_pattern()) || std::ranges::count(names_, index.name) != 0;
  }

  std::vector<std::string_view> names_;
  Value key_;
};

}  // namespace

void refuse_catalog(const Context& context, std::string_view database) {
  if (context.server.options().program != Program::kConfigServer || database != "config") return;
  fail(ErrorCode::kIllegalOperation,
       "Cannot drop, rename or cap the config database or its collections");
}

Document LocalData::create_collection(Context& context, const Arguments& args) {
  const Namespace name = args.collection();
  const Document options = options_for_create(name, args);
  Writer writer(engine_, context.last_write, transaction_of(context));
  writer.run([&] {
    const CatalogEntry& entry = open_routed(writer, context, name);
    if (entry.collection || entry.view) {
      if (context.transaction) fail(ErrorCode::kNamespaceExists, "{} already exists", name.full());
      const Document& existing = entry.view ? entry.view->options : entry.collection->options;
      if (existing.bytes() == options.bytes()) return;
      fail(ErrorCode::kNamespaceExists, "{} already exists, but with different options",
           name.full());
    }
    if (options.has("viewOn")) return define_view(writer, name, options);
    writer.set_collection(new_user_collection(writer, name, options));
  });
  ViewSources sources;
  sources.add(engine_.catalog().find(name).view);
  return sources.finish(engine_, context, {});
}

Document LocalData::modify_collection(Context& context, const Arguments& args) {
  const Namespace name = args.collection();
  ViewSources sources;
  const auto open = [&](Writer& writer) { sources.add(open_routed(writer, context, name).view); };
  Document reply = shard::modify_collection(engine_, context.last_write, name, args.all(), open);
  sources.add(engine_.catalog().find(name).view);
  return sources.finish(engine_, context, std::move(reply));
}

Document modify_collection(Engine& engine, Stamp& last_write, const Namespace& name,
                           DocumentView command, Precondition precondition) {
  const Fields fields(command, "collMod");
  const bool dry_run = fields.flag("dryRun");
  Document reply;
  Writer writer(engine, last_write);
  writer.run([&] {
    precondition(writer);
    const CatalogEntry& entry = writer.open(name);
    require_uuid(name, expected_uuid(fields), entry.uuid());
    if (entry.view) {
      return define_view(writer, name, modify_options(name, entry.view->options, fields));
    }
    Collection collection = entry.require_collection(name);
    collection.set_options(modify_options(name, collection.options, fields));
    if (fields.has("index")) {
      reply = IndexModification(fields.document("index"), dry_run).apply(writer, entry, collection);
    } else if (dry_run) {
      fail(ErrorCode::kInvalidOptions, "a dry run is only for making an index unique");
    }
    if (dry_run) return;
    writer.events().add_modification(entry, changes_in(fields));
    writer.set_collection(std::move(collection));
  });
  return reply;
}

Document LocalData::drop_collection(Context& context, const Arguments& args) {
  const Namespace name = args.collection();
  refuse_catalog(context, name.database());
  Document reply;
  ViewSources sources;
  Writer writer(engine_, context.last_write);
  writer.run([&] {
    reply = Document();
    const CatalogEntry& entry = open_routed(writer, context, name);
    require_uuid(name, expected_uuid(args), entry.uuid());
    refuse_sharded(entry, name);
    if (entry.view) {
      reply = Document{{"ns", name.full()}};
      sources.add(entry.view);
      return drop_view(writer, name);
    }
    if (!entry.collection) return;
    if (name.collection() == kViewsCollection) {
      for (const auto& view : engine_.catalog().list_views(name.database())) sources.add(view);
      drop_all_views(writer, name.database());
    }
    reply =
        Document{{"nIndexesWas", Value::narrowest(std::ssize(listed_indexes(*entry.collection)))},
                 {"ns", name.full()}};
    writer.drop_collection(name);
  });
  return sources.finish(engine_, context, std::move(reply));
}

Document LocalData::rename_collection(Context& context, const Arguments& args) {
  const RenameRequest request = RenameRequest::parse(args.all());
  refuse_catalog(context, request.from.database());
  refuse_catalog(context, request.to.database());
  Writer writer(engine_, context.last_write);
  writer.run([&] {
    refuse_sharded(open_routed(writer, context, request.from), request.from);
    refuse_sharded(open_beside_routed(writer, context, request.to), request.to);
    check_rename(writer, request);
    writer.rename_collection(request.from, request.to);
  });
  return {};
}

Document LocalData::drop_database(Context& context, const Arguments& args) {
  if (args.database() == "admin") {
    fail(ErrorCode::kIllegalOperation, "Dropping the 'admin' database is prohibited.");
  }
  refuse_catalog(context, args.database());
  const std::vector<CatalogEntry> entries = engine_.catalog().list(args.database());
  for (const CatalogEntry& entry : entries) refuse_sharded(entry, entry.collection->name);
  Writer writer(engine_, context.last_write);
  writer.run(entries.size(), [&](std::size_t i) {
    const Namespace& name = entries[i].collection->name;
    const CatalogEntry& entry = open_routed(writer, context, name);
    refuse_sharded(entry, name);
    if (!entry.collection) return;
    if (name.collection() == kViewsCollection) drop_all_views(writer, name.database());
    writer.drop_collection(name);
  });
  if (!entries.empty()) writer.run([&] { writer.events().add_database_drop(args.database()); });
  return {};
}

Document LocalData::create_indexes(Context& context, const Arguments& args) {
  const Namespace name = args.collection();
  return shard::create_indexes(
      engine_, context.last_write, name, args.all(),
      [&](Writer& writer) { open_routed(writer, context, name); }, transaction_of(context));
}

Document create_indexes(Engine& engine, Stamp& last_write, const Namespace& name,
                        DocumentView command, Precondition precondition, Transaction* transaction) {
  const Fields fields(command, "createIndexes");
  fields.required("indexes");
  check_commit_quorum(engine, fields["commitQuorum"]);
  const auto existing = engine.catalog().find(name).collection;
  const bool has_id_index = !existing || !existing->series;
  std::vector<Document> specs;
  for (const DocumentView spec : fields.documents("indexes")) {
    specs.push_back(
        normalize_index_spec(spec, fields.flag("ignoreUnknownIndexOptions"), has_id_index));
  }
  if (specs.empty()) fail(ErrorCode::kBadValue, "Must specify at least one index to create");

  const IndexesCreated created =
      build_indexes(engine, last_write, name, specs, precondition, transaction);
  Builder reply;
  reply.add("numIndexesBefore", static_cast<std::int32_t>(created.before));
  reply.add("numIndexesAfter", static_cast<std::int32_t>(created.after));
  if (created.after != created.before || created.created_collection) {
    reply.add("createdCollectionAutomatically", created.created_collection);
  }
  if (created.after == created.before) reply.add("note", "all indexes already exist");
  return reply.finish();
}

Document LocalData::drop_indexes(Context& context, const Arguments& args) {
  const Namespace name = args.collection();
  return shard::drop_indexes(engine_, context.last_write, name, args.all(),
                             [&](Writer& writer) { open_routed(writer, context, name); });
}

Document drop_indexes(Engine& engine, Stamp& last_write, const Namespace& name,
                      DocumentView command, Precondition precondition) {
  const IndexSelection selection(Fields(command, "dropIndexes"));
  std::int64_t before = 0;
  Writer writer(engine, last_write);
  writer.run([&] {
    precondition(writer);
    const CatalogEntry& entry = writer.open(name);
    entry.refuse_view();
    if (!entry.collection) fail(ErrorCode::kNamespaceNotFound, "ns not found {}", name.full());
    Collection collection = *entry.collection;
    before = static_cast<std::int64_t>(count_indexes(collection));
    std::optional<DocumentView> shard_key;
    if (entry.sharded()) shard_key = entry.placement->key->pattern();
    if (selection.remove_from(collection, shard_key)) writer.set_collection(std::move(collection));
  });
  Builder reply;
  reply.add("nIndexesWas", Value::narrowest(before));
  if (selection.is_everything()) reply.add("msg", "non-_id indexes dropped for collection");
  return reply.finish();
}

std::vector<Document> LocalData::list_collections(Context& context, const Arguments& args) {
  // No collection has this name, so it is the database's version that is checked.
  read_routed(engine_, context, {args.database(), "$cmd.listCollections"});
  const Value name = args.document_or_empty("filter")["name"];
  if (name.is_string() && Namespace::is_valid_collection_name(name.as_string())) {
    return describe_name(engine_.catalog(), {args.database(), name.as_string()});
  }
  return describe_database(engine_.catalog(), args.database());
}

std::vector<Document> LocalData::list_indexes(Context& context, const Arguments& args) {
  const Namespace name = args.collection();
  const CatalogEntry entry = read_routed(engine_, context, name).entry;
  const Collection& collection = entry.require_collection(name);
  const bool wrapped = args.flag("includeIndexBuildInfo");
  std::vector<Document> rows;
  for (const Index& index : listed_indexes(collection)) {
    const Uuid build = build_uuid(collection, index);
    if (index.ready) {
      rows.push_back(wrapped ? Document{{"spec", index.spec}} : index.spec);
    } else if (wrapped) {
      rows.push_back({{"spec", index.spec}, {"indexBuildInfo", Document{{"buildUUID", build}}}});
    } else if (args.flag("includeBuildUUIDs")) {
      rows.push_back({{"spec", index.spec}, {"buildUUID", build}});
    }
  }
  return rows;
}

std::vector<Document> index_specs(const Collection& collection) {
  std::vector<Document> specs;
  for (const Index& index : listed_indexes(collection)) {
    if (index.ready) specs.push_back(index.spec);
  }
  return specs;
}

}  // namespace ostraca::shard
