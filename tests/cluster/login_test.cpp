#include <catch2/matchers/catch_matchers_string.hpp>

#include "proto/fields.h"
#include "server/auth/client_login.h"
#include "tests/cluster/raw_connection.h"
#include "tests/cluster/secured.h"
#include "tests/support/certificates.h"

namespace ostraca::test {
namespace {

using Catch::Matchers::ContainsSubstring;

constexpr ErrorCode kOk = ErrorCode::kOk;
constexpr ErrorCode kUnauthorized = ErrorCode::kUnauthorized;
constexpr const char* kFind = R"({"find": "c"})";

bool gets_in(Client client) {
  return thrown_code([&] { client.admin(Document{{"listDatabases", 1}}); }) == kOk;
}

void await_code(Client& client, ErrorCode code) {
  poll_until(
      code_name(code), [&] { return code_of(client, "d", kFind) == code; },
      std::chrono::seconds(2) * kSlowdown);
}

TEST_CASE("the localhost exception makes one user, and ends", "[auth]") {
  Server server(Programs::ostraca(), Role::kShard, {"--auth"});
  server.wait_until_listening();
  Client stranger = stranger_at(server);
  const std::string create = R"({"createUser": "u", "pwd": "p", "roles": []})";
  CHECK(code_of(stranger, "d", kFind) == kUnauthorized);
  CHECK(code_of(stranger, "d", create) == kUnauthorized);
  poll_until("the first user", [&] {
    create_user(stranger, "first", R"(["root"])");
    return true;
  });
  CHECK(code_of(stranger, "admin", create) == kUnauthorized);

  server.restart();
  Client again = stranger_at(server);
  CHECK(code_of(again, "admin", create) == kUnauthorized);
  Client root = log_in(server, "first");
  CHECK(code_of(root, "admin", R"({"drop": "system.users"})") != kOk);
  root.admin(Document{{"dropUser", "first"}});
  CHECK(code_of(again, "admin", create) == kUnauthorized);

  // Asking to be served as a node changes nothing.
  const RawConnection raw(server);
  raw.send(command_message("admin", Document{{"_multiplex", 1}}, wire::kMoreToCome));
  CHECK(reply_code(raw.run("d", Document{{"find", "c"}})) == kUnauthorized);
}

TEST_CASE_METHOD(SecuredCluster, "a cluster's shard has no localhost exception", "[auth]") {
  const std::string create = R"({"createUser": "u", "pwd": "p", "roles": ["root"]})";
  Client stranger = stranger_at(cluster.shard(0).primary());
  CHECK(code_of(stranger, "admin", create) == kUnauthorized);
  CHECK(code_of(stranger, "admin", R"({"replSetGetConfig": 1})") == kUnauthorized);
  Client with_key = cluster.shard(0).primary().client();
  CHECK(code_of(with_key, "admin", create) == kOk);
}

TEST_CASE("a login needs the password, the mechanism and the right address", "[auth]") {
  const KeyFile key;
  Single single(key.programs());
  const Server& server = single.server();
  Client owner = server.client();
  create_user(owner, "u", R"(["root"])");
  CHECK(gets_in(log_in(server, "u", "authMechanism=SCRAM-SHA-1")));
  CHECK(gets_in(log_in(server, "u", "authMechanism=SCRAM-SHA-256")));
  CHECK_FALSE(gets_in(log_in(server, "u", "authSource=d")));
  CHECK_FALSE(gets_in(log_in(server, "nobody")));
  CHECK_FALSE(gets_in(Client::direct("u:wrong@" + server.address())));

  owner.admin(parse_json(R"({"updateUser": "u", "mechanisms": ["SCRAM-SHA-1"]})"));
  CHECK(gets_in(log_in(server, "u")));
  CHECK_FALSE(gets_in(log_in(server, "u", "authMechanism=SCRAM-SHA-256")));

  Client open = log_in(server, "u");
  REQUIRE(code_of(open, "d", kFind) == kOk);
  owner.admin(parse_json(R"({"updateUser": "u", "authenticationRestrictions": [
      {"clientSource": ["10.0.0.0/8"]}, {"clientSource": ["127.0.0.0/8"], "serverAddress": ["127.0.0.1"]}]})"));
  CHECK(gets_in(log_in(server, "u")));
  owner.admin(parse_json(R"({"createRole": "far", "roles": [], "privileges": [],
                             "authenticationRestrictions": [{"clientSource": ["10.0.0.0/8"]}]})"));
  owner.admin(parse_json(R"({"grantRolesToUser": "u", "roles": ["far"]})"));
  CHECK_FALSE(gets_in(log_in(server, "u")));
  CHECK(code_of(open, "d", kFind) == kUnauthorized);
}

TEST_CASE_METHOD(SecuredCluster, "revoking reaches every router, and open cursors", "[auth]") {
  create_user(owner, "u", R"([{"role": "read", "db": "d"}])");
  Collection collection = owner.collection("d", "c");
  insert_range(collection, 0, 5);
  Client user = log_in(cluster.router(1), "u");
  const Session session = user.start_session();
  const auto in_session = [&](DocumentView command) {
    return user.try_run("d", command, ReadPreference::kPrimary, session.options());
  };
  const Document opened = in_session(Document{{"find", "c"}, {"batchSize", 1}});
  const Document more{
      {"getMore", opened["cursor"].as_document()["id"]}, {"collection", "c"}, {"batchSize", 1}};
  CHECK(reply_code(in_session(more)) == kOk);

  owner.admin(parse_json(R"({"updateUser": "u", "roles": []})"));
  await_code(user, kUnauthorized);
  CHECK(reply_code(in_session(more)) == kUnauthorized);

  // Also after the config server's restart, and by a plain write.
  cluster.config().member(0).restart();
  cluster.config().wait_until_ready();
  owner.admin(parse_json(R"({"update": "system.users", "updates": [
      {"q": {"user": "u"}, "u": {"$push": {"roles": {"role": "read", "db": "d"}}}}]})"));
  await_code(user, kOk);

  // A new user of the same name does not inherit the connection.
  owner.admin(Document{{"dropUser", "u"}});
  create_user(owner, "u", R"(["root"])");
  await_code(user, kUnauthorized);
  CHECK(gets_in(log_in(cluster.router(1), "u")));
}

TEST_CASE("revoking reaches secondaries, and users outlast a failover", "[auth]") {
  const KeyFile key;
  ReplicaSet set({}, key.programs());
  Client owner = set.primary().client();
  owner.admin(parse_json(R"({"createRole": "r", "privileges": [], "roles": ["readAnyDatabase"]})"));
  create_user(owner, "u", R"(["r"])");
  Server& secondary = set.secondary();
  poll_until("the user to arrive", [&] { return gets_in(log_in(secondary, "u")); });
  Client user = log_in(secondary, "u");
  REQUIRE(code_of(user, "d", kFind) == kOk);
  owner.admin(Document{{"dropRole", "r"}});
  await_code(user, kUnauthorized);

  set.primary().kill();
  Client successor = set.primary().client();
  successor.admin(parse_json(R"({"grantRolesToUser": "u", "roles": ["readAnyDatabase"]})"));
  await_code(user, kOk);
}

// A user whose every command names the same session, which a driver would not let them choose.
class Visitor {
 public:
  Visitor(const Server& server, const std::string& name, DocumentView lsid)
      : connection_(server), lsid_(lsid) {
    const auto exchange = [this](std::string_view database, DocumentView command) {
      Document reply = connection_.run(std::string(database), command);
      require_ok(reply);
      return reply;
    };
    auth::PasswordLogin({"admin", name}, kPassword, std::nullopt).log_in(exchange);
  }

  Document run(const std::string& database, DocumentView command) const {
    return connection_.run(database, with_fields(command, Document{{"lsid", lsid_}}));
  }
  ErrorCode code(const std::string& database, DocumentView command) const {
    return reply_code(run(database, command));
  }

 private:
  RawConnection connection_;
  Document lsid_;
};

struct TwoUsers : SecuredCluster {
  bool prepare() {
    shard_at_zero(owner, "d");
    for (const char* name : {"alice", "bob"})
      create_user(owner, name, R"(["readWriteAnyDatabase"])");
    return true;
  }

  const bool prepared = prepare();
  const Document lsid{{"id", Uuid::generate()}};
  const Visitor alice{cluster.router(0), "alice", lsid};
  const Visitor bob{cluster.router(0), "bob", lsid};
  const Visitor bob_elsewhere{cluster.router(1), "bob", lsid};
};

TEST_CASE_METHOD(TwoUsers, "sessions and their transactions are their user's", "[auth]") {
  // The same id and number name another write for each, and a retry is still one.
  const Document increment = parse_json(R"({"findAndModify": "c", "query": {"_id": 1}, "new": true,
      "update": {"$inc": {"n": 1}}, "upsert": true, "txnNumber": {"$numberLong": "1"}})");
  const auto count_after = [&](const Visitor& user) {
    return Fields(user.run("d", increment), "reply").document("value")["n"].to_long();
  };
  CHECK(count_after(alice) == 1);
  CHECK(count_after(bob) == 2);
  CHECK(count_after(bob_elsewhere) == 2);
  CHECK(count_after(alice) == 1);

  const ClusterTime before = alice.run("d", increment)["operationTime"].as_timestamp();
  const Document second{{"txnNumber", std::int64_t{2}}, {"autocommit", false}};
  const Document begin = with_fields(
      parse_json(
          R"({"insert": "c", "documents": [{"_id": -2}, {"_id": 2}], "startTransaction": true})"),
      second);
  const Document commit = with_fields(Document{{"commitTransaction", 1}}, second);
  REQUIRE(alice.code("d", begin) == kOk);
  CHECK(bob.code("admin", commit) != kOk);
  CHECK(bob.code("admin", Document{{"killSessions", Array{lsid}}}) == kOk);
  CHECK(bob.code("admin", Document{{"killSessions", Array{}}}) == kOk);
  const Document list = parse_json(R"({"aggregate": 1, "cursor": {}, "pipeline": [
      {"$currentOp": {}}, {"$match": {"type": "idleSession"}}, {"$project": {"id": "$lsid.id"}}]})");
  CHECK(batch_of(bob.run("admin", list)).empty());
  CHECK(Value::array(batch_of(alice.run("admin", list))).identical(Array{lsid, lsid}));
  CHECK(alice.code("admin", commit) == kOk);

  // Its events, from both shards, name the session as its client knows it.
  const Document spec{{"startAtOperationTime", before}};
  const Document stream =
      bob.run("d", Document{{"aggregate", "c"},
                            {"pipeline", Array{Document{{"$changeStream", spec}}}},
                            {"cursor", Document{{"batchSize", 0}}}});
  const Document more{{"getMore", stream["cursor"].as_document()["id"]}, {"collection", "c"}};
  int named = 0;
  poll_until("the transaction's events", [&] {
    const Document reply = bob.run("d", more);
    for (const Element& event : batch_of(reply)) {
      const DocumentView session = Fields(event.value.as_document(), "").document_or_empty("lsid");
      if (session["id"].identical(lsid["id"])) ++named;
    }
    return named == 2;
  });
}

TEST_CASE_METHOD(SecuredCluster, "a name with a like digest shows no other's sessions", "[auth]") {
  // The SHA-256 digests of these two, with "@admin", have the same first six bytes.
  const std::string names[] = {"f0803ef29bd8", "41f67bc11407"};
  for (const std::string& name : names) create_user(owner, name, R"(["readWriteAnyDatabase"])");
  owner.collection("d", "c").insert_one(Document{});
  const Visitor first{cluster.router(), names[0], Document{{"id", Uuid::generate()}}};
  const Visitor second{cluster.router(), names[1], Document{{"id", Uuid::generate()}}};
  REQUIRE(first.code("d", parse_json(R"({"insert": "c", "documents": [{}], "autocommit": false,
      "startTransaction": true, "txnNumber": {"$numberLong": "1"}})")) == kOk);

  const Document sessions =
      parse_json(R"({"aggregate": 1, "cursor": {}, "pipeline": [{"$listLocalSessions": {}}]})");
  const Document own = second.run("admin", sessions);
  CHECK(batch_of(own).count() == 1);
  const Document transactions = parse_json(R"({"aggregate": 1, "cursor": {}, "pipeline": [
      {"$currentOp": {}}, {"$match": {"type": "idleSession"}}]})");
  CHECK(batch_of(second.run("admin", transactions)).empty());
  CHECK(batch_of(first.run("admin", transactions)).count() == 1);
}

TEST_CASE_METHOD(SecuredCluster, "revoking stops a backup's cursor", "[auth]") {
  owner.collection("d", "c").insert_many(std::vector<Document>(200));
  create_user(owner, "u", R"(["backup"])");
  const Visitor user{cluster.router(), "u", Document{{"id", Uuid::generate()}}};
  const Document held = user.run("admin", Document{{"holdHistory", Uuid::generate()}});
  const Document entry = owner.collection("config", "databases").find().at(0);
  const Document opened = user.run(
      "d", Document{{"readSnapshot", "c"}, {"time", held["time"]}, {"shard", entry["primary"]}});
  require_ok(opened);
  const Document more{
      {"getMore", opened["cursor"].as_document()["id"]}, {"collection", "c"}, {"batchSize", 1}};
  CHECK(user.code("d", more) == kOk);
  owner.admin(Document{{"revokeRolesFromUser", "u"}, {"roles", Array{"backup"}}});
  CHECK(user.code("d", more) == kUnauthorized);
}

TEST_CASE_METHOD(TwoUsers, "cursors are their user's", "[auth]") {
  Collection collection = owner.collection("d", "c");
  insert_range(collection, -5, 5);
  const Document opened = alice.run("d", Document{{"find", "c"}, {"batchSize", 0}});
  const Value cursor = opened["cursor"].as_document()["id"];
  const Document more{{"getMore", cursor}, {"collection", "c"}, {"batchSize", 1}};
  CHECK(bob.code("d", more) == kUnauthorized);
  CHECK(bob.code("d", Document{{"killCursors", "c"}, {"cursors", Array{cursor}}}) == kUnauthorized);
  CHECK(alice.code("d", more) == kOk);
  owner.admin(parse_json(R"({"killAllSessions": [{"user": "bob", "db": "admin"}]})"));
  CHECK(alice.code("d", more) == kOk);
  owner.admin(parse_json(R"({"killAllSessions": [{"user": "alice", "db": "admin"}]})"));
  CHECK(alice.code("d", more) == ErrorCode::kCursorNotFound);

  // A repeated field could be checked under one value and used under the other.
  CHECK(alice.code("d", Document{{"find", "c"}, {"$db", "e"}}) == ErrorCode::kIDLDuplicateField);
}

TEST_CASE_METHOD(SecuredCluster, "a router moves a user's document between shards", "[auth]") {
  owner.admin(Document{{"enableSharding", "d"}, {"primaryShard", "shard0"}});
  create_user(owner, "alice", R"(["readWriteAnyDatabase"])");
  Client alice = log_in(cluster.router(), "alice");
  alice.collection("d", "keyed").insert_one(Document{{"_id", 1}, {"k", 1}});
  owner.run("d", parse_json(
                     R"({"createIndexes": "keyed", "indexes": [{"key": {"k": 1}, "name": "k"}]})"));
  owner.admin(parse_json(R"({"shardCollection": "d.keyed", "key": {"k": 1}})"));
  owner.admin(parse_json(R"({"moveRange": "d.keyed", "min": {"k": 5}, "toShard": "shard1"})"));
  const Document moved = alice.collection("d", "keyed")
                             .update_one(Document{{"k", 1}}, parse_json(R"({"$set": {"k": 9}})"));
  CHECK(moved["modifiedCount"].to_long() == 1);
}

TEST_CASE_METHOD(SecuredCluster, "lists and $$USER_ROLES follow the user", "[auth]") {
  shard_at_zero(owner, "d");
  owner.collection("d", "c").insert_one(Document{{"_id", -1}, {"for", "r"}});
  owner.collection("d", "c").insert_one(Document{{"_id", 1}, {"for", "root"}});
  owner.collection("e", "c").insert_one(Document{});
  owner.run("d", parse_json(R"({"create": "mine", "viewOn": "c", "pipeline": [
      {"$match": {"$expr": {"$in": ["$for", "$$USER_ROLES.role"]}}}]})"));
  owner.admin(parse_json(R"({"createRole": "r", "roles": [], "privileges": [
      {"resource": {"db": "d", "collection": "mine"}, "actions": ["find"]}]})"));
  create_user(owner, "u", R"(["r"])");
  Client user = log_in(cluster.router(), "u");

  const Document databases = user.admin(Document{{"listDatabases", 1}, {"nameOnly", true}});
  CHECK(databases["databases"].identical(Array{Document{{"name", "d"}}}));
  const std::vector<Document> collections = user.drain(
      "d", Document{{"listCollections", 1}, {"nameOnly", true}, {"authorizedCollections", true}});
  REQUIRE(collections.size() == 1);
  CHECK(collections[0]["name"].identical("mine"));
  const std::vector<Document> rows = user.collection("d", "mine").find();
  REQUIRE(rows.size() == 1);
  CHECK(rows[0]["_id"].identical(-1));
}

TEST_CASE_METHOD(SecuredCluster, "no secret reaches a log or the profiler", "[auth]") {
  Client config = cluster.config().primary().client();
  for (Server* server : cluster.servers()) {
    server->client().admin(Document{{"setParameter", 1}, {"logLevel", 5}});
  }
  config.admin(Document{{"profile", 2}});
  create_user(owner, "u", R"(["root"])");
  const std::string padding(100'000, 'x');
  const Document change{
      {"updateUser", "u"}, {"pwd", kPassword}, {"customData", Document{{"a", padding}}}};
  owner.admin(change);
  owner.try_run("admin", Document{{"explain", change}});
  CHECK(gets_in(log_in(cluster.router(), "u")));
  const Document stored = *owner.collection("admin", "system.users").find_one();
  owner.collection("admin", "system.users").replace_one(Document{}, stored);

  std::string shown;
  for (const Document& entry : config.collection("admin", "system.profile").find()) {
    shown += to_json(entry);
  }
  CHECK_THAT(shown, ContainsSubstring("createUser"));
  for (Server* server : cluster.servers()) shown += server->process().log();
  for (const char* secret : {kPassword, KeyFile::kKey, "storedKey"}) {
    CHECK(shown.find(secret) == std::string::npos);
  }
}

TEST_CASE("nodes need a common key, which can change while they run", "[auth]") {
  const KeyFile key;
  ReplicaSet set({.members = 2}, key.programs());
  const auto writes_to_both = [&set] {
    set.wait_until_ready();
    poll_until("a write", [&] {
      return set.client().collection("d", "c").insert_one(Document{}).has("insertedCount");
    });
  };
  write_file(key.path(), fmt::format("- TheNextKey\n- {}\n", KeyFile::kKey));
  set.member(0).restart();
  writes_to_both();

  const KeyFile other("AnotherClustersKey");
  Server outsider(Programs::ostraca(), Role::kRouter,
                  {"--keyFile", other.path(), "--configdb", set.connection_string()});
  outsider.wait_until_listening();
  poll_until("the refusal", [&] {
    return outsider.process().log().find("the same --keyFile") != std::string::npos;
  });
}

TEST_CASE("certificates log in users and nodes", "[auth][tls]") {
  Authority root("root");
  const Certificate node = root.issue({.subject = "O=Ostraca,OU=servers,CN=node"});
  const Certificate person = root.issue({.subject = "O=Ostraca,OU=people,CN=ann", .hosts = ""});
  const auto showing = [&](const Certificate& certificate) {
    return fmt::format("tls=true&tlsCAFile={}&tlsCertificateKeyFile={}&authMechanism=MONGODB-X509",
                       root.path(), certificate.path);
  };
  Programs programs = Programs::ostraca();
  programs.flags_of_next = [&] {
    return Flags{"--tlsMode",   "requireTLS", "--tlsCertificateKeyFile", node.path,
                 "--tlsCAFile", root.path(),  "--clusterAuthMode",       "x509"};
  };
  programs.client_options = showing(node);
  Cluster cluster({.shards = 1, .members = 2}, programs);
  Client owner = cluster.router().client();
  const auto ann = [&] { return Client::direct(cluster.router().address(), showing(person)); };
  CHECK_FALSE(gets_in(ann()));

  const auto create = [&](const char* subject) {
    const Array roles{Document{{"role", "readWrite"}, {"db", "d"}}};
    return reply_code(
        owner.try_run("$external", Document{{"createUser", subject}, {"roles", roles}}));
  };
  CHECK(create("CN=other,OU=servers,O=Ostraca") == ErrorCode::kBadValue);
  REQUIRE(create("CN=ann,OU=people,O=Ostraca") == kOk);
  Client user = ann();
  CHECK(code_of(user, "d", R"({"insert": "c", "documents": [{}]})") == kOk);
  CHECK(code_of(user, "e", kFind) == kUnauthorized);
  CHECK(code_of(user, "admin", R"({"_cancel": 1})") == kUnauthorized);
}

}  // namespace
}  // namespace ostraca::test
