#include "deploy/backup/rebuild.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <utility>

#include "deploy/backup/jobs.h"
#include "deploy/backup/placement.h"
#include "deploy/backup/progress.h"
#include "proto/all_but.h"
#include "proto/error.h"
#include "proto/fields.h"
#include "proto/json.h"

namespace ostraca::deploy {
namespace {

// A capped collection is trimmed only by inserts, so it may be over its limits. They are therefore
// set once it is loaded.
struct Cap {
  std::string_view option;
  std::string_view in_coll_mod;
  std::int64_t greatest = 0;
};
constexpr Cap kCaps[] = {{"size", "cappedSize", std::int64_t{1} << 50},
                         {"max", "cappedMax", INT32_MAX}};

// Inserts in order, as retryable writes, so that a failover neither loses nor repeats a document.
class Inserter {
 public:
  explicit Inserter(const Uri& uri) : client_(uri) {}

  void insert(const Namespace& name, std::vector<DocumentView> documents) {
    // The documents may be older than the validator, and an empty Timestamp is data here.
    const Document command{{"insert", name.collection()},
                           {"bypassDocumentValidation", true},
                           {"bypassEmptyTsReplacement", true},
                           {"lsid", Document{{"id", session_}}},
                           {"txnNumber", ++last_number_}};
    const wire::Sequence batch[] = {{"documents", std::move(documents)}};
    client_.insist(name.database(), command, batch);
  }

 private:
  Client client_;
  Uuid session_ = Uuid::generate();
  std::int64_t last_number_ = 0;
};

[[noreturn]] void fail_restoring(const Namespace& name, const Error& error) {
  fail(error.code(), "restoring {} failed: {}", name.full(), error.what());
}

void create(Client& client, const SavedCollection& collection) {
  Builder command;
  command.add("create", collection.name.collection());
  for (const auto& [name, value] : collection.options) {
    const auto* cap = std::ranges::find(kCaps, name, &Cap::option);
    command.add(name, cap == std::end(kCaps) ? value : Value(cap->greatest));
  }
  client.insist(collection.name.database(), command.finish_view());
}

// Some options make `create` add an index, which the original may since have dropped.
void drop_unsaved_indexes(Client& client, const SavedCollection& collection) {
  if (collection.options.empty()) return;
  const std::string_view database = collection.name.database();
  const Document list{{"listIndexes", collection.name.collection()}};
  for (const Document& made : client.query(database, list).to_vector()) {
    if (has_index(collection.indexes, made["name"])) continue;
    client.run(database,
               Document{{"dropIndexes", collection.name.collection()}, {"index", made["name"]}});
  }
}

// An index that could serve the shard key comes early, or sharding would make another.
bool is_early(DocumentView index, DocumentView shard_key) {
  return !shard_key.empty() &&
         Fields(index, "index").document("key").front().name == shard_key.front().name;
}

void create_indexes(Client& client, const SavedCollection& collection,
                    FunctionRef<bool(DocumentView)> is_wanted) {
  Builder specs;
  for (const Document& index : collection.indexes) {
    const bool is_implied = index.has("clustered") || index["name"].identical("_id_");
    if (is_implied || !is_wanted(index)) continue;
    specs.push_document();
    add_all_but(specs, index, "prepareUnique");
    // It would otherwise take the collection's.
    if (collection.options.has("collation") && !index.has("collation")) {
      specs.add("collation", Document{{"locale", "simple"}});
    }
    specs.close();
  }
  if (specs.empty()) return;
  client.insist(
      collection.name.database(),
      Document{{"createIndexes", collection.name.collection()}, {"indexes", specs.finish_array()}});
}

// These bind new documents only, and the saved ones need not meet them.
void impose_limits(Client& client, const SavedCollection& collection) {
  const auto modify = [&](std::string_view field, Value value) {
    client.insist(collection.name.database(),
                  Document{{"collMod", collection.name.collection()}, {field, value}});
  };
  for (const Cap& cap : kCaps) {
    if (collection.options.has(cap.option)) modify(cap.in_coll_mod, collection.options[cap.option]);
  }
  for (const Document& index : collection.indexes) {
    if (!index["prepareUnique"].truthy()) continue;
    modify("index", Document{{"name", index["name"]}, {"prepareUnique", true}});
  }
}

class Rebuild {
 public:
  Rebuild(Client& target, Backup& backup, std::size_t workers)
      : target_(target), backup_(backup), contents_(backup.contents), workers_(workers) {}

  void run() {
    if (!contents_.rows("shards").empty()) begin_placement();
    for_each_collection([this](Client& client, const SavedCollection& collection) {
      create(client, collection);
      drop_unsaved_indexes(client, collection);
      if (!placer_) return;
      create_indexes(client, collection,
                     [&](DocumentView index) { return is_early(index, shard_key(collection)); });
      placer_->place(client, collection);
    });
    // Sharding an empty collection would cut it by its zones, so those come after.
    if (placer_) placer_->create_zones();
    load_documents();
    // Late, since a build is quicker than upkeep, and a TTL index would delete as it goes.
    fmt::print("  building indexes and views\n");
    for_each_collection([this](Client& client, const SavedCollection& collection) {
      create_indexes(client, collection,
                     [&](DocumentView index) { return !is_early(index, shard_key(collection)); });
      impose_limits(client, collection);
    });
    create_views();
    add_logins();
    if (placer_) placer_->restore_balancer();
    restore_default_concerns();
  }

 private:
  void begin_placement() {
    if (!target_.is_router()) return fmt::print("  a replica set has no use for the placement\n");
    placer_.emplace(target_, contents_);
    const std::string changes = placer_->describe_changed_shards();
    fmt::print("  placing collections{}{}\n", changes.empty() ? "" : ", from shard ", changes);
    placer_->create_databases();
  }

  DocumentView shard_key(const SavedCollection& collection) const {
    return placer_ ? placer_->shard_key(collection.name) : DocumentView();
  }

  // Not for views, users or roles.
  void for_each_collection(FunctionRef<void(Client&, const SavedCollection&)> work) {
    Jobs jobs(contents_.collections.size());
    jobs.run(workers_, [&](std::size_t /*number*/) {
      Client client(target_.uri());
      while (const std::optional<std::size_t> item = jobs.take()) {
        const SavedCollection& collection = contents_.collections[*item];
        try {
          if (!collection.is_view() && !collection.holds_logins()) work(client, collection);
        } catch (const Error& error) {
          fail_restoring(collection.name, error);
        }
      }
    });
  }

  BlockReader open(const Part& part) const {
    return {backup_.folder + "/" + backup_.manifest.data[part.file].name, part.extent};
  }

  void load_documents() {
    std::vector<PartOf> parts = parts_by_size(contents_);
    std::erase_if(parts, [](PartOf of) { return of.collection->holds_logins(); });
    Progress progress("loading", contents_.count_documents());
    Jobs jobs(parts.size());
    jobs.run(workers_, [&](std::size_t /*number*/) {
      Inserter inserter(target_.uri());
      while (const std::optional<std::size_t> item = jobs.take()) {
        load_part(parts[*item], inserter, jobs, progress);
      }
    });
    progress.finish();
  }

  void load_part(PartOf of, Inserter& inserter, const Jobs& jobs, Progress& progress) const {
    BlockReader reader = open(*of.part);
    for (auto block = reader.next(); !block.empty(); block = reader.next()) {
      jobs.throw_if_failed();
      const Tally tally = Tally::of(block);
      try {
        inserter.insert(of.collection->name, std::move(block));
      } catch (const Error& error) {
        fail_restoring(of.collection->name, error);
      }
      progress.add(tally);
    }
  }

  // A plain view may name what does not exist yet, but one that is kept up to date has to read it.
  void create_views() {
    for (const bool materialized : {false, true}) {
      for (const SavedCollection& view : contents_.collections) {
        if (!view.is_view() || view.options["materialized"].truthy() != materialized) continue;
        try {
          create(target_, view);
        } catch (const Error& error) {
          fail_restoring(view.name, error);
        }
      }
    }
  }

  // Last, since a first user ends the localhost exception. The server takes them over from staging
  // collections, as it does for mongorestore.
  void add_logins() {
    Builder merge;
    merge.add("_mergeAuthzCollections", 1).add("db", "");
    std::vector<Namespace> staged;
    for (const SavedCollection& collection : contents_.collections) {
      if (!collection.holds_logins()) continue;
      const bool are_users = collection.name.collection() == "system.users";
      staged.emplace_back("admin", are_users ? "tempusers" : "temproles");
      merge.add(are_users ? "tempUsersCollection" : "tempRolesCollection", staged.back().full());
      stage_logins(collection, staged.back());
    }
    if (staged.empty()) return;
    target_.insist("admin", merge.finish_view());
    for (const Namespace& name : staged)
      target_.insist("admin", Document{{"drop", name.collection()}});
  }

  // The merge keeps those that the target has, one of which this restore may be running as.
  void stage_logins(const SavedCollection& collection, const Namespace& staging) {
    std::set<std::string, std::less<>> present;
    target_.query("admin", Document{{"find", collection.name.collection()}})
        .for_each(
            [&](DocumentView login) { present.emplace(Fields(login, "login").string("_id")); });
    Inserter inserter(target_.uri());
    BlockReader reader = open(collection.parts.at(0));
    for (auto block = reader.next(); !block.empty(); block = reader.next()) {
      for (const DocumentView login : block) {
        const std::string_view id = Fields(login, "login").string("_id");
        if (!present.contains(id)) continue;
        fmt::print("  {} is already in {}, and stays as it is\n", id, collection.name.full());
      }
      inserter.insert(staging, std::move(block));
    }
  }

  // They may name tags or a number of members that the new sets lack.
  void restore_default_concerns() {
    for (const Document& setting : contents_.rows("settings")) {
      if (!setting["_id"].identical("ReadWriteConcernDefaults")) continue;
      const Document command{{"setDefaultRWConcern", 1},
                             {"defaultReadConcern", setting["defaultReadConcern"]},
                             {"defaultWriteConcern", setting["defaultWriteConcern"]}};
      try {
        if (command.view().count() > 1) target_.insist("admin", command);
      } catch (const Error& error) {
        fmt::print("  the default concerns were refused, and are left out: {}\n", error.what());
      }
    }
  }

  Client& target_;
  const Backup& backup_;
  Contents& contents_;
  std::size_t workers_;
  std::optional<Placer> placer_;
};

[[noreturn]] void fail_occupied(const Client& target, std::string_view what, Value name) {
  fail(ErrorCode::kNamespaceExists, "{} is not empty: it has the {} {}. Nothing was changed",
       target.uri().to_string(), what, describe(name));
}

}  // namespace

Backup Backup::verify(const std::string& folder, std::size_t workers) {
  Backup backup{.folder = folder, .manifest = Manifest::load(folder)};
  const Manifest& manifest = backup.manifest;
  backup.contents = Contents::load(folder, manifest);
  fmt::print("{} is a backup of {} as of {}: {}\n", folder, manifest.source,
             manifest.describe_time(), backup.contents.describe());
  Progress progress("verifying", backup.contents.count_documents());
  Jobs jobs(manifest.data.size());
  jobs.run(workers, [&](std::size_t /*number*/) {
    while (const std::optional<std::size_t> item = jobs.take()) {
      verify_file(folder, manifest.data[*item], [&](std::span<const DocumentView> block) {
        jobs.throw_if_failed();
        progress.add(Tally::of(block));
      });
    }
  });
  progress.finish();
  return backup;
}

void require_fresh(Client& target) {
  if (target.hello().has("configsvr")) {
    fail(ErrorCode::kIllegalOperation, "this is a config server; connect to a router");
  }
  // A user who may see only some databases is refused, rather than shown none.
  const Document reply = target.insist(
      "admin", Document{{"listDatabases", 1}, {"nameOnly", true}, {"authorizedDatabases", false}});
  for (const DocumentView database : Fields(reply, "listDatabases").documents("databases")) {
    if (is_internal_database(Fields(database, "database").string("name"))) continue;
    fail_occupied(target, "database", database["name"]);
  }
  const Document list{{"listCollections", 1}, {"nameOnly", true}};
  target.query("admin", list).for_each([&](DocumentView collection) {
    if (Fields(collection, "collection").string("name").starts_with("system.")) return;
    fail_occupied(target, "admin collection", collection["name"]);
  });
  if (!target.is_router()) return;
  target.query("config", Document{{"find", "databases"}}).for_each([&](DocumentView database) {
    fail_occupied(target, "database", database["_id"]);
  });
  target.query("config", Document{{"find", "tags"}}).for_each([&](DocumentView range) {
    fail_occupied(target, "zone ranges of", range["ns"]);
  });
}

void rebuild(Client& target, Backup& backup, std::size_t workers) {
  Rebuild(target, backup, workers).run();
}

}  // namespace ostraca::deploy
