// What must hold of any deployment once it is quiet, whatever ran on it.
#include "tests/faults/checkers/agreement.h"

#include <chrono>
#include <optional>

#include "proto/fields.h"
#include "proto/json.h"
#include "tests/faults/workloads/recording.h"
#include "tests/support/machine.h"

namespace ostraca::test {
namespace {

constexpr std::chrono::seconds kSettlingTime{40};

struct Listed {
  std::string database;
  std::string name;
  Document entry;  // Of listCollections.

  std::string ns() const { return fmt::format("{}.{}", database, name); }
  bool is_view() const { return entry["type"].identical("view"); }
  bool is_internal() const { return database == "admin" || database == "config"; }
};

std::vector<Listed> list_collections(Client& client) {
  std::vector<Listed> all;
  const Document reply = client.admin(Document{{"listDatabases", 1}, {"nameOnly", true}});
  for (const DocumentView listed : Fields(reply, "reply").documents("databases")) {
    const std::string database(listed["name"].as_string());
    if (database == "local") continue;
    for (const Document& entry : client.drain(database, Document{{"listCollections", 1}})) {
      const std::string name(entry["name"].as_string());
      // These only show a time series in another form.
      if (!name.starts_with("system.buckets.")) all.push_back({database, name, entry});
    }
  }
  return all;
}

// Members catch up, and orphans go, in their own time: what counts is what is still wrong then.
void settle(Run& run, const std::string& subject, FunctionRef<Anomalies()> look) {
  Anomalies last;
  try {
    poll_until(subject, [&] { return (last = look()).empty(); }, kSettlingTime);
  } catch (const Error& error) {
    if (last.empty()) run.violation(error.what());
  }
  report(run, subject, last);
}

Client primary_of(const Addresses::Set& set) {
  for (const std::string& host : set.members) {
    Client member = Client::direct(host);
    try {
      if (member.admin(Document{{"hello", 1}})["isWritablePrimary"].truthy()) return member;
    } catch (const Error&) {
      continue;  // A spare need not be running.
    }
  }
  fail(ErrorCode::kNotWritablePrimary, "{} has no primary", set.name);
}

// A row for each collection's definition, its hash and each of its indexes.
Copy inventory_of(const std::string& host, Anomalies& anomalies) {
  Client member = Client::direct(host);
  Copy copy{host};
  for (const Listed& listed : list_collections(member)) {
    const std::string ns = listed.ns();
    copy.rows.push_back({{"ns", ns}, {"entry", listed.entry}});
    if (listed.is_view()) continue;
    const Document hashed =
        member.run(listed.database, Document{{"dbHash", 1}, {"collections", Array{listed.name}}});
    copy.rows.push_back({{"ns", ns}, {"hash", hashed["collections"]}});
    const Document validated = member.run(listed.database, Document{{"validate", listed.name}});
    if (!validated["valid"].truthy()) {
      anomalies.add("invalid", "{} on {}: {}", ns, host, to_json(validated));
    }
    for (const Element& index : Fields(validated, "validate").document_or_empty("indexDetails")) {
      copy.rows.push_back({{"ns", ns}, {"index", index.value}});
    }
  }
  return copy;
}

Anomalies compare_members(const Addresses::Set& set) {
  const Document reply = primary_of(set).admin(Document{{"replSetGetConfig", 1}});
  const Fields config(Fields(reply, "reply").document("config"), "config");
  Anomalies invalid;
  std::vector<Copy> copies;
  for (const DocumentView member : config.documents("members")) {
    copies.push_back(inventory_of(std::string(member["host"].as_string()), invalid));
    Anomalies differences = check_copies(copies.front(), copies.back());
    if (!differences.empty()) return differences;
  }
  return invalid;
}

Anomalies check_catalogs(Client& router) {
  Anomalies anomalies;
  for (const Document& operation : router.collection("config", "operations").find()) {
    anomalies.add("unfinished", "{}", to_json(operation));
  }
  if (!anomalies.empty()) return anomalies;
  const Document command{{"checkMetadataConsistency", 1}, {"checkIndexes", true}};
  for (const Document& finding : router.drain("admin", command)) {
    anomalies.add(std::string(finding["type"].as_string()), "{}", to_json(finding));
  }
  return anomalies;
}

// Gives each document's shard key, in the form of a chunk's bounds.
Array keys_pipeline(DocumentView pattern) {
  Builder key;
  for (const Element& field : pattern) {
    const Document value{{"$ifNull", Array{fmt::format("${}", field.name), Value::null()}}};
    const Document hash{{"$toHashedIndexKey", value}};
    key.add(field.name, field.value.is_string() ? hash : value);
  }
  return {Document{{"$replaceWith", key.finish()}}};
}

// The shards store what a router shows and no more, each document where its chunk is.
Anomalies check_ownership(const Addresses& addresses, Client& router, const Listed& listed) {
  const std::optional<Document> tracked =
      router.collection("config", "collections").find_one(Document{{"_id", listed.ns()}});
  Copy stored{"the shards"};
  std::map<std::string, std::vector<Document>> keys;
  for (const Addresses::Set& shard : addresses.shards) {
    Client primary = primary_of(shard);
    Collection part = primary.collection(listed.database, listed.name);
    part.find_each({}, {}, [&stored](DocumentView row) { stored.rows.emplace_back(row); });
    if (tracked) keys[shard.name] = part.aggregate(keys_pipeline((*tracked)["key"].as_document()));
  }
  if (tracked) {
    const Document of_collection{{"uuid", (*tracked)["uuid"]}};
    Anomalies misplaced =
        check_placement(router.collection("config", "chunks").find(of_collection), keys);
    if (!misplaced.empty()) return misplaced;
  }
  return check_copies(stored, {"a router", router.collection(listed.database, listed.name).find()});
}

// A read waits for any prepared transaction, and a transaction fails at once on any lock. So only
// if neither is left can one read every document and then delete it, which it does not commit.
Anomalies check_unlocked(Client& client, const Listed& listed) {
  Collection collection = client.collection(listed.database, listed.name);
  const Copy shown{"a read", collection.find()};
  if (!listed.entry["options"].as_document()["capped"].truthy()) {
    Session session = client.start_session();
    session.start_transaction();
    require_count(collection.delete_many({}, session.options()), "deletedCount",
                  std::ssize(shown.rows));
    session.abort_transaction();
  }
  return check_distinct(shown);
}

}  // namespace

void check_agreement(Run& run, Client& client) {
  const Addresses& addresses = run.addresses();
  if (addresses.sharded()) settle(run, "the catalogs", [&] { return check_catalogs(client); });
  std::vector<Listed> collections;
  insist("the list of collections",
         [&] { return !(collections = list_collections(client)).empty(); });
  for (const Listed& listed : collections) {
    if (listed.is_view() || listed.is_internal() || listed.name.starts_with("system.")) continue;
    settle(run, fmt::format("the locks of {}", listed.ns()),
           [&] { return check_unlocked(client, listed); });
    if (!addresses.sharded()) continue;
    settle(run, fmt::format("the placement of {}", listed.ns()),
           [&] { return check_ownership(addresses, client, listed); });
  }
  std::vector<Addresses::Set> sets = addresses.shards;
  if (addresses.sharded()) sets.push_back(addresses.config);
  for (const Addresses::Set& set : sets) {
    settle(run, fmt::format("the members of {}", set.name), [&] { return compare_members(set); });
  }
}

}  // namespace ostraca::test
