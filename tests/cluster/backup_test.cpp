#include <array>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <filesystem>
#include <functional>
#include <thread>

#include "tests/cluster/backups.h"
#include "tests/cluster/load.h"

namespace ostraca::test {
namespace {

namespace fs = std::filesystem;
using Catch::Matchers::ContainsSubstring;

constexpr int kAccountsOnEachSide = 50;
constexpr int kOpeningBalance = 100;

// One of each kind of collection and index, with the documents that a plain insert would not keep.
void create_every_kind(Client& client) {
  run_all(
      client, "kinds",
      {
          R"({"create": "empty"})",
          R"({"insert": "order/é", "documents": [{"_id": 3}, {"_id": 1}, {"_id": 2, "n": 1.0}]})",
          R"({"create": "capped", "capped": true, "size": 4096, "max": 2})",
          R"({"insert": "capped", "documents": [{"_id": 9}, {"_id": 8}, {"_id": 7}]})",
          R"({"create": "overfull", "capped": true, "size": 4096})",
          R"({"insert": "overfull", "documents": [{"_id": 1}, {"_id": 2}, {"_id": 3}]})",
          R"({"collMod": "overfull", "cappedSize": 16, "cappedMax": 1})",
          R"({"create": "clustered", "clusteredIndex": {"key": {"_id": 1}, "unique": true, "name": "own"},
          "expireAfterSeconds": 1000000, "changeStreamPreAndPostImages": {"enabled": true}})",
          R"({"insert": "clustered", "documents": [{"_id": "b"}, {"_id": "a"}]})",
          R"({"create": "french", "collation": {"locale": "fr", "strength": 1}})",
          R"({"insert": "french", "documents": [{"_id": 1, "w": "été"}, {"_id": 2, "w": "ete"}]})",
          R"({"createIndexes": "french", "indexes": [{"key": {"w": 1}, "name": "inherits"},
          {"key": {"w": -1}, "name": "simple", "unique": true, "collation": {"locale": "simple"}}]})",
          R"({"insert": "checked", "bypassEmptyTsReplacement": true, "documents": [
          {"_id": 1, "t": {"$timestamp": {"t": 0, "i": 0}}, "$x": 1, "a.b": 2, "at": [1, 2]}]})",
          R"({"collMod": "checked", "validator": {"n": {"$gt": 0}}, "validationLevel": "moderate"})",
          R"({"createIndexes": "checked", "indexes": [
          {"key": {"words": "text"}, "name": "text", "weights": {"words": 3}},
          {"key": {"at": "2dsphere"}, "name": "sphere"}, {"key": {"$**": 1}, "name": "any"},
          {"key": {"when": 1}, "name": "ttl", "expireAfterSeconds": 60, "hidden": true},
          {"key": {"n": 1}, "name": "some", "partialFilterExpression": {"n": {"$gt": 5}}}]})",
          R"({"create": "a view", "viewOn": "inner", "pipeline": [{"$project": {"n": 0}}]})",
          R"({"create": "inner", "viewOn": "order/é", "pipeline": [{"$match": {"_id": {"$gt": 1}}}]})",
          R"({"create": "totals", "viewOn": "order/é", "materialized": true,
          "pipeline": [{"$group": {"_id": "$n", "sum": {"$sum": "$_id"}}}]})",
          R"({"create": "series", "timeseries": {"timeField": "t", "metaField": "m"}})",
          R"({"dropIndexes": "series", "index": "m_1_t_1"})",
          R"({"insert": "series", "documents": [{"t": {"$date": "2020-01-01T00:00:00Z"}, "m": 1},
          {"t": {"$date": "2020-01-01T00:00:01Z"}, "m": 2, "v": 1.5}]})",
          R"({"update": "order/é", "updates": [{"q": {"_id": 3}, "u": [{"$set": {"long": {"$range": [0, 20000]}}}]}]})",
          R"({"insert": "system.js", "documents": [{"_id": "f", "value": {"$code": "1"}}]})",
      });
  run_all(client, "admin", {R"({"insert": "notes", "documents": [{"_id": 1}]})"});
}

void place_every_way(Client& router) {
  run_all(
      router, "admin",
      {
          R"({"enableSharding": "placed", "primaryShard": "shard1"})",
          R"({"enableSharding": "unused", "primaryShard": "shard1"})",
          R"({"addShardToZone": "shard0", "zone": "eu"})",
          R"({"updateZoneKeyRange": "placed.zoned", "min": {"k": 0}, "max": {"k": 9}, "zone": "eu"})",
          R"({"updateZoneKeyRange": "placed.later", "min": {"k": 0}, "max": {"k": 9}, "zone": "eu"})",
          R"({"shardCollection": "placed.zoned", "key": {"k": 1}, "unique": true})",
          R"({"split": "placed.zoned", "middle": {"k": 5}})",
          R"({"split": "placed.zoned", "middle": {"k": 50}})",
          R"({"shardCollection": "placed.hashed", "key": {"k": "hashed"}, "numInitialChunks": 5})",
          R"({"configureCollectionBalancing": "placed.hashed", "chunkSize": 7, "enableBalancing": false})",
          R"({"shardCollection": "placed.series", "key": {"m": 1},
          "timeseries": {"timeField": "t", "metaField": "m"}})",
          R"({"moveRange": "placed.series", "min": {"m": 2}, "toShard": "shard0"})",
          R"({"setDefaultRWConcern": 1, "defaultReadConcern": {"level": "majority"}})",
      });
  run_all(
      router, "placed",
      {
          R"({"createIndexes": "twins", "indexes": [{"key": {"k": 1, "j": 1}, "name": "wider"}]})",
          R"({"insert": "series", "documents": [{"t": {"$date": "2020-01-01T00:00:00Z"}, "m": 1},
          {"t": {"$date": "2020-01-01T00:00:01Z"}, "m": 2}]})",
          R"({"create": "counts", "viewOn": "hashed", "materialized": true,
          "pipeline": [{"$group": {"_id": null, "n": {"$sum": 1}}}]})",
          R"({"insert": "twins", "documents": [{"k": 1, "j": 1}, {"k": 1, "j": 1}]})",
          R"({"collMod": "twins", "index": {"name": "wider", "prepareUnique": true}})",
          R"({"insert": "moved", "documents": [{"_id": 1}]})",
          R"({"insert": "zoned", "documents": [{"k": -1}, {"k": 1}, {"k": 7}, {"k": 99}]})",
          R"({"insert": "hashed", "documents": [{"k": 1}, {"k": 2}, {"k": 3}, {"k": 4}]})",
      });
  run_all(router, "admin",
          {
              R"({"moveCollection": "placed.moved", "toShard": "shard0"})",
              R"({"shardCollection": "placed.twins", "key": {"k": 1}})",
              R"({"moveRange": "placed.twins", "min": {"k": 0}, "toShard": "shard0"})",
          });
  run_all(router, "config",
          {R"({"insert": "settings", "documents": [{"_id": "chunksize", "value": 9}]})"});
}

void transfer(Client& client, int round) {
  Session session = client.start_session();
  Collection accounts = client.collection("bank", kCollection);
  const int account = round * 7 % kAccountsOnEachSide;
  const auto add = [&](int id, int amount) {
    accounts.update_one(Document{{"_id", id}}, Document{{"$inc", Document{{"balance", amount}}}},
                        session.options());
  };
  session.start_transaction();
  add(account, -1 - round % 9);
  add(-1 - account, 1 + round % 9);
  session.commit_transaction();
}

void check_books(Client client) {
  const std::vector<Document> accounts = client.collection("bank", kCollection).find();
  std::int64_t total = 0;
  bool any_moved = false;
  for (const Document& account : accounts) {
    total += account["balance"].to_long();
    any_moved = any_moved || account["balance"].to_long() != kOpeningBalance;
  }
  CHECK(accounts.size() == 2 * kAccountsOnEachSide);
  CHECK(total == 2 * kAccountsOnEachSide * kOpeningBalance);
  CHECK(any_moved);
}

// The collection that a paused backup copies first.
std::string create_gate(Client& client) {
  Collection gate = client.collection("gate", kCollection);
  insert_range(gate, 0, 300);
  return fmt::format("gate.{}", kCollection);
}

void check_success(const Finished& finished) {
  INFO(finished.output);
  REQUIRE(finished.status == 0);
}

TEST_CASE("a backup taken during transfers and moves restores to the right total", "[backup]") {
  Cluster cluster;
  Client router = cluster.client();
  router.admin(Document{{"balancerStop", 1}});
  place_every_way(router);
  shard_at_zero(router, "bank");
  Collection accounts = router.collection("bank", kCollection);
  insert_range(accounts, -kAccountsOnEachSide, kAccountsOnEachSide,
               Document{{"balance", kOpeningBalance}});

  std::array<Backup, 4> backups;
  {
    const Pool pool(cluster.uri());
    Worker first(pool, Failures::kAllowed, transfer);
    Worker second(pool, Failures::kAllowed,
                  [](Client& client, int round) { transfer(client, round + 3); });
    Worker mover(pool, Failures::kForbidden, [](Client& client, int round) {
      client.admin(Document{{"moveRange", fmt::format("bank.{}", kCollection)},
                            {"min", Document{{"_id", 10}}},
                            {"max", Document{{"_id", 30}}},
                            {"toShard", fmt::format("shard{}", round % 2)}});
    });
    for (const Backup& backup : backups) {
      for (const Worker* worker : {&first, &second, &mover}) worker->await_progress(2);
      backup.take(cluster.uri());
    }
    for (Worker* worker : {&first, &second, &mover}) worker->finish();
  }
  const std::string placement = describe_placement(cluster.client(), backups.back().time());

  const LocalCluster restored;
  restored.succeed("restore",
                   {backups.back().folder(), "--port", restored.port(), "--members", "1"});
  check_books(Client(restored.uri()));
  CHECK(describe_placement(Client(restored.uri())) == placement);
  CHECK(Client(restored.uri())
            .drain("admin", Document{{"checkMetadataConsistency", 1}, {"checkIndexes", true}})
            .empty());
  for (const Backup& backup : backups) {
    const Single single;
    backup.restore_to(single.uri());
    check_books(single.client());
  }
}

TEST_CASE("a restore gives back every kind of collection, in its order", "[backup]") {
  const Single source;
  Client client = source.client();
  create_every_kind(client);
  // Several blocks, and a document that is larger than one.
  Collection large = client.collection("kinds", "large");
  for (int id = 5; id > 0; --id) {
    large.insert_one(
        Document{{"_id", id}, {"pad", std::string(id == 3 ? 16'777'000 : 2'000'000, 'x')}});
  }
  const Backup backup;
  CHECK_THAT(backup.take(source.uri()), ContainsSubstring("100%") && !ContainsSubstring("\r"));
  CHECK(fs::status(backup.folder()).permissions() == fs::perms::owner_all);
  for (const fs::directory_entry& file : fs::directory_iterator(backup.folder())) {
    CHECK(file.status().permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  }

  const Single target;
  backup.restore_to(target.uri());
  const std::string expected = describe_data(source.client(), true);
  CHECK(describe_data(target.client(), true) == expected);

  check_failure(run("ostraca", {"restore", backup.folder(), "--to", target.uri()}), 1, "not empty");
  check_failure(run("ostraca", {"backup", source.uri(), backup.folder()}), 2, "new or empty");
  CHECK(describe_data(target.client(), true) == expected);
}

TEST_CASE("a backup of nothing restores, and its files are zstd all the same", "[backup]") {
  const Single source;
  source.client().run("empty", Document{{"create", "c"}});
  const Backup backup;
  backup.take(source.uri());
  CHECK(read_file(backup.folder() + "/data-0.bson.zst").starts_with("\x28\xB5\x2F\xFD"));
  const Single target;
  backup.restore_to(target.uri());
  CHECK(describe_data(target.client(), true) == describe_data(source.client(), true));
}

TEST_CASE("a backup is unmoved by what happens after its time", "[backup]") {
  Cluster cluster({}, with_fail_points());
  Client router = cluster.client();
  router.admin(Document{{"balancerStop", 1}});
  create_every_kind(router);
  place_every_way(router);
  // Equal on two shards, which only the same placement can take back.
  run_all(router, "placed",
          {R"({"insert": "twins", "documents": [{"_id": 1, "k": -1}, {"_id": 1, "k": 1}]})"});
  const std::string gate = create_gate(router);
  const std::string data = describe_data(cluster.client(), false);
  const std::string placement = describe_placement(cluster.client());

  Backup backup;
  backup.begin(cluster.uri(), cluster.router(), gate);
  run_all(router, "kinds", {R"({"dropDatabase": 1})", R"({"insert": "empty", "documents": [{}]})"});
  run_all(router, "placed", {R"({"drop": "twins"})", R"({"drop": "moved"})"});
  run_all(router, "admin",
          {
              R"({"reshardCollection": "placed.hashed", "key": {"_id": 1}, "numInitialChunks": 1})",
              R"({"renameCollection": "placed.zoned", "to": "placed.twins"})",
              R"({"movePrimary": "placed", "to": "shard0"})",
          });
  run_all(router, "gate", {R"({"delete": "c", "deletes": [{"q": {}, "limit": 0}]})"});
  check_success(backup.finish());

  Cluster target;
  backup.restore_to(target.uri());
  CHECK(describe_data(target.client(), false) == data);
  CHECK(describe_placement(target.client()) == placement);

  const LocalCluster too_small;
  check_failure(too_small.ostraca("restore", {backup.folder(), "--port", too_small.port(),
                                              "--shards", "1", "--members", "1"}),
                1, "restoring placed.twins failed");
  CHECK(too_small.pids().empty());
  check_failure(too_small.ostraca("up"), 1, "has not finished");
  check_failure(run("ostraca", {"backup", cluster.shard(0).uri(), Backup().folder()}), 1,
                "connect to a router");
}

TEST_CASE("a backup and a restore outlast a failover", "[backup]") {
  ReplicaSet set(ReplicaSet::Options{}, with_fail_points());
  Client client = set.client();
  const std::string gate = create_gate(client);
  Collection dropped = client.collection("shop", kCollection);
  insert_range(dropped, 0, 200);
  const std::string data = describe_data(set.client(), true);

  Backup backup;
  Server& first_primary = set.primary();
  backup.begin(set.uri(), first_primary, gate);
  client.run("shop", Document{{"drop", kCollection}});
  first_primary.kill();
  check_success(backup.finish());

  Single target(with_fail_points());
  set_fail_point(target.server(), "onPrimaryTransactionalWrite", R"({"mode": {"times": 1}})");
  backup.restore_to(target.uri());
  CHECK(describe_data(target.client(), true) == data);
}

TEST_CASE("a copy that loses its cursor starts again, and one that fails leaves nothing",
          "[backup]") {
  Single source(with_fail_points());
  Client client = source.client();
  create_gate(client);
  Collection large = client.collection("shop", kCollection);
  insert_range(large, 0, 120, Document{{"pad", std::string(50'000, 'x')}});
  const auto fail_get_more = [&](const std::string& how) {
    set_fail_point(source.server(), "failCommand",
                   R"({"mode": {"times": 1}, "data": {"failCommands": ["getMore"],
                       "namespace": "shop.c", )" +
                       how + "}}");
  };

  const Backup backup;
  fail_get_more(R"("errorCode": 239)");
  check_failure(run("ostraca", {"backup", source.uri(), backup.folder()}), 1,
                "copying shop.c failed");
  CHECK(fs::is_empty(backup.folder()));
  fail_get_more(R"("closeConnection": true)");
  backup.take(source.uri(), {"--jobs", "1"});
  const Single target;
  backup.restore_to(target.uri());
  CHECK(describe_data(target.client(), true) == describe_data(source.client(), true));
}

TEST_CASE("a backup may take longer than history is ordinarily kept", "[.slow][backup]") {
  Cluster cluster({}, with_fail_points());
  Client router = cluster.client();
  const std::string gate = create_gate(router);
  shard_at_zero(router, "shop");
  Collection changing = router.collection("shop", kCollection);
  insert_range(changing, -50, 50);
  const std::string data = describe_data(cluster.client(), false);

  Backup backup;
  backup.begin(cluster.uri(), cluster.router(), gate);
  for (int second = 0; second < 130; ++second) {
    changing.update_many({}, Document{{"$inc", Document{{"n", 1}}}});
    std::this_thread::sleep_for(std::chrono::seconds(1));
  }
  router.run("shop", Document{{"compact", kCollection}});
  check_success(backup.finish());
  const Single target;
  backup.restore_to(target.uri());
  CHECK(describe_data(target.client(), false) == data);
}

std::string with_login(std::string uri, const std::string& login) {
  return uri.insert(std::string_view("mongodb://").size(), login + "@");
}

// Servers that share a key and have been told nothing else.
class Unassembled {
 public:
  Finished assemble(const std::string& password_file) const {
    return run("ostraca",
               {"assemble", router_.uri(), config_.connection_string(), shard_.connection_string(),
                "--keyFile", key_, "--passwordFile", password_file});
  }
  std::string uri() const { return router_.uri(); }

 private:
  static std::string make_key(const std::string& path) {
    write_file(path, "c2hhcmVkIGJ5IGFsbA==");
    fs::permissions(path, fs::perms::owner_read);
    return path;
  }

  TemporaryFolder folder_;
  std::string key_ = make_key(folder_.path() + "/key");
  ReplicaSet config_{
      ReplicaSet::Options{"cfg", 1, Role::kConfigServer, {"--keyFile", key_}, false}};
  ReplicaSet shard_{
      ReplicaSet::Options{"east", 1, Role::kShard, {"--shardsvr", "--keyFile", key_}, false}};
  Server router_{Programs::ostraca(),
                 Role::kRouter,
                 {"--configdb", config_.connection_string(), "--keyFile", key_}};
};

TEST_CASE("a backup needs its role, and carries users and roles", "[backup][auth]") {
  const TemporaryFolder secrets;
  const std::string first = secrets.path() + "/first";
  const std::string second = secrets.path() + "/second";
  write_file(first, "first\r\n");
  write_file(second, "second");
  const LocalCluster source;
  source.succeed("up",
                 {"--port", source.port(), "--members", "1", "--auth", "--passwordFile", first});
  Client root(with_login(source.uri(), "admin:first"));
  shard_at_zero(root, "shop");
  run_all(root, "shop", {R"({"insert": "c", "documents": [{"_id": -1}, {"_id": 1}]})"});
  run_all(
      root, "admin",
      {
          R"({"createRole": "clerk", "privileges": [], "roles": [{"role": "read", "db": "shop"}]})",
          R"({"createUser": "ann", "pwd": "first", "roles": ["clerk", "readAnyDatabase"]})",
          R"({"createUser": "bob", "pwd": "first", "roles": ["clerk"]})",
          R"({"createUser": "keeper", "pwd": "first", "roles": ["backup"]})",
      });

  const Backup backup;
  const auto take_as = [&](const std::string& user, const std::string& password_file) {
    return run("ostraca", {"backup", with_login(source.uri(), user), backup.folder(),
                           "--passwordFile", password_file});
  };
  CHECK(run("ostraca", {"backup", source.uri(), backup.folder()}).status == 1);
  CHECK(take_as("keeper", second).status == 1);
  CHECK(take_as("ann", first).status == 1);
  CHECK_FALSE(fs::exists(backup.folder()));
  check_success(take_as("keeper", first));

  const auto check_logins = [](const std::string& uri) {
    Client bob(with_login(uri, "bob:first"));
    CHECK(bob.collection("shop", kCollection).count() == 2);
    CHECK(thrown_code([&] { bob.collection("other", kCollection).count(); }) ==
          ErrorCode::kUnauthorized);
  };
  const LocalCluster here;
  here.succeed("restore", {backup.folder(), "--port", here.port(), "--members", "1", "--auth"});
  check_logins(here.uri());

  const Unassembled elsewhere;
  check_success(elsewhere.assemble(second));
  check_success(elsewhere.assemble(first));
  CHECK_THAT(backup.restore_to(elsewhere.uri(), {"--username", "admin", "--passwordFile", second}),
             ContainsSubstring("admin.admin is already") && ContainsSubstring("shard1 to east"));
  check_logins(elsewhere.uri());
  Client kept_root(with_login(elsewhere.uri(), "admin:second"));
  CHECK(kept_root.collection("admin", "tempusers").count() == 0);
}

void edit_file(const std::string& path, const std::function<void(std::string&)>& change) {
  std::string bytes = read_file(path);
  change(bytes);
  write_file(path, bytes);
}

void replace_in(std::string& text, std::string_view old, std::string_view with) {
  text.replace(text.find(old), old.size(), with);
}

struct Damage {
  std::string file;
  std::function<void(std::string&)> change;  // Empty to remove the file.
  std::string message;
};

std::vector<Damage> every_damage() {
  const auto flip_middle = [](std::string& bytes) { bytes[bytes.size() / 2] ^= 1; };
  const auto cut = [](std::string& bytes) { bytes.resize(bytes.size() - 5); };
  const auto replacing = [](std::string_view old, std::string_view with) {
    return [=](std::string& text) { replace_in(text, old, with); };
  };
  return {
      {"data-0.bson.zst", flip_middle, "data-0.bson.zst is damaged"},
      {"data-1.bson.zst", [](std::string& bytes) { bytes.back() ^= 1; },
       "data-1.bson.zst is damaged"},
      {"data-1.bson.zst", [](std::string& bytes) { bytes.assign(bytes.size(), 0); }, "is damaged"},
      {"data-0.bson.zst", cut, "should have"},
      {"data-0.bson.zst", [](std::string& bytes) { bytes += 'x'; }, "should have"},
      {"data-1.bson.zst", {}, "data-1.bson.zst is missing"},
      {"contents.bson.zst", flip_middle, "contents.bson.zst is damaged"},
      {"contents.bson.zst", {}, "contents.bson.zst is missing"},
      {"manifest.json", {}, "not a finished backup"},
      {"manifest.json", cut, "manifest.json is damaged"},
      {"manifest.json", [](std::string& text) { text.clear(); }, "manifest.json is damaged"},
      {"manifest.json", replacing(R"("format" : 1)", R"("format" : 2)"), "has format 2"},
      {"manifest.json", replacing(R"("sha256" : ")", R"("sha256" : "0)"), "SHA-256"},
      {"manifest.json", replacing(R"("data" :)", R"("date" :)"), "does not list"},
      {"manifest.json", replacing("data-0", "../data-0"), "outside the backup"},
  };
}

TEST_CASE("a damaged backup is refused before anything is touched", "[backup]") {
  const Single source;
  Client client = source.client();
  create_gate(client);
  create_every_kind(client);
  const Backup whole;
  whole.take(source.uri(), {"--jobs", "2"});
  CHECK(run("ostraca", {"verify", whole.folder()}).status == 0);

  const Single target;
  const LocalCluster local;
  for (const Damage& damage : every_damage()) {
    INFO(damage.file << ": " << damage.message);
    const Backup copy;
    fs::copy(whole.folder(), copy.folder());
    const std::string path = copy.folder() + "/" + damage.file;
    if (damage.change) {
      edit_file(path, damage.change);
    } else {
      fs::remove(path);
    }
    check_failure(run("ostraca", {"verify", copy.folder()}), 1, damage.message);
    check_failure(run("ostraca", {"restore", copy.folder(), "--to", target.uri()}), 1,
                  damage.message);
    check_failure(local.ostraca("restore", {copy.folder(), "--port", local.port()}), 1,
                  damage.message);
  }
  CHECK(describe_data(target.client(), true).empty());
  CHECK_FALSE(fs::exists(local.folder()));
}

}  // namespace
}  // namespace ostraca::test
