#include <algorithm>
#include <boost/algorithm/string/split.hpp>
#include <set>

#include "proto/fields.h"
#include "tests/cluster/secured.h"

namespace ostraca::test {
namespace {

constexpr ErrorCode kUnauthorized = ErrorCode::kUnauthorized;

// A command, and the least that lets it through: words of the form action@resource, where the
// resource is "cluster", "*" for any database, a database, or a collection.
struct Case {
  const char* needs;
  const char* database;
  const char* command;
};

// clang-format off
constexpr Case kCases[] = {
    {"find@d.c", "d", R"({"find": "c"})"},
    {"find@d.view", "d", R"({"find": "view"})"},
    {"find@d.c", "d", R"({"distinct": "c", "key": "a"})"},
    {"find@d.fs.chunks", "d", R"({"filemd5": 1})"},
    {"find@d.c", "d", R"({"dataSize": "d.c"})"},
    {"insert@d.c", "d", R"({"insert": "c", "documents": [{}]})"},
    {"insert@d.c bypassDocumentValidation@d.c", "d", R"({"insert": "c", "documents": [{}], "bypassDocumentValidation": true})"},
    {"update@d.c", "d", R"({"update": "c", "updates": [{"q": {}, "u": {"a": 1}}]})"},
    {"update@d.c insert@d.c", "d", R"({"update": "c", "updates": [{"q": {}, "u": {}}, {"q": {"_id": 1}, "u": {}, "upsert": true}]})"},
    {"remove@d.c", "d", R"({"delete": "c", "deletes": [{"q": {"_id": 9}, "limit": 1}]})"},
    {"find@d.c remove@d.c", "d", R"({"findAndModify": "c", "query": {"_id": 9}, "remove": true})"},
    {"find@d.c update@d.c insert@d.c", "d", R"({"findandmodify": "c", "query": {"_id": 1}, "update": {}, "upsert": true})"},
    {"insert@d.a update@e.b insert@e.b remove@d.c", "admin", R"({"bulkWrite": 1, "nsInfo": [{"ns": "d.a"}, {"ns": "e.b"}, {"ns": "d.c"}], "ops": [
       {"insert": 0, "document": {}}, {"update": 1, "filter": {}, "updateMods": {}, "upsert": true}, {"delete": 2, "filter": {"_id": 9}}]})"},
    {"remove@d.c", "d", R"({"explain": {"delete": "c", "deletes": [{"q": {}, "limit": 0}]}})"},
    {"find@d.c find@d.a", "d", R"({"explain": {"aggregate": "c", "pipeline": [{"$unionWith": "a"}], "cursor": {}}})"},

    {"find@d.c find@d.a find@d.b find@d.g find@d.u", "d", R"({"aggregate": "c", "cursor": {}, "pipeline": [{"$facet": {"x": [], "y": [
       {"$lookup": {"from": "a", "as": "a", "pipeline": [{"$unionWith": {"coll": "b", "pipeline": [{"$unionWith": "u"}]}}]}},
       {"$graphLookup": {"from": "g", "startWith": 1, "connectFromField": "a", "connectToField": "b", "as": "g"}}]}}]})"},
    {"find@d.a", "d", R"({"aggregate": 1, "cursor": {}, "pipeline": [{"$documents": [{}]}, {"$lookup": {"from": "a", "localField": "a", "foreignField": "a", "as": "a"}}]})"},
    {"find@d.c insert@e.out remove@e.out", "d", R"({"aggregate": "c", "cursor": {}, "pipeline": [{"$out": {"db": "e", "coll": "out"}}]})"},
    {"find@d.c insert@e.out update@e.out", "d", R"({"aggregate": "c", "cursor": {}, "pipeline": [{"$merge": {"into": {"db": "e", "coll": "out"}}}]})"},
    {"find@d.c update@d.out", "d", R"({"aggregate": "c", "cursor": {}, "pipeline": [{"$merge": {"into": "out", "whenNotMatched": "discard"}}]})"},
    {"find@d.c indexStats@d.a", "d", R"({"aggregate": "c", "cursor": {}, "pipeline": [{"$unionWith": {"coll": "a", "pipeline": [{"$indexStats": {}}]}}]})"},
    {"collStats@d.c", "d", R"({"aggregate": "c", "cursor": {}, "pipeline": [{"$collStats": {}}]})"},
    {"find@d.c changeStream@d.c", "d", R"({"aggregate": "c", "cursor": {}, "pipeline": [{"$changeStream": {}}]})"},
    {"find@d changeStream@d", "d", R"({"aggregate": 1, "cursor": {}, "pipeline": [{"$changeStream": {}}]})"},
    {"find@* changeStream@*", "admin", R"({"aggregate": 1, "cursor": {}, "pipeline": [{"$changeStream": {"allChangesForCluster": true}}]})"},
    {"inprog@cluster", "admin", R"({"aggregate": 1, "cursor": {}, "pipeline": [{"$currentOp": {"allUsers": true}}]})"},
    {"listSessions@cluster", "d", R"({"aggregate": 1, "cursor": {}, "pipeline": [{"$listLocalSessions": {"users": [{"user": "x", "db": "d"}]}}]})"},
    {"listCollections@d", "d", R"({"aggregate": 1, "cursor": {}, "pipeline": [{"$listClusterCatalog": {}}]})"},

    {"createCollection@d.new", "d", R"({"create": "new"})"},
    {"createCollection@d.capped convertToCapped@d.capped", "d", R"({"create": "capped", "capped": true, "size": 4096})"},
    {"createCollection@d.v", "d", R"({"create": "v", "viewOn": "c", "pipeline": []})"},
    {"collMod@d.c", "d", R"({"collMod": "c"})"},
    {"createIndex@d.c", "d", R"({"createIndexes": "c", "indexes": [{"key": {"a": 1}, "name": "a"}]})"},
    {"find@d.none dropCollection@d.none insert@e.b createIndex@e.b dropCollection@e.b", "admin", R"({"renameCollection": "d.none", "to": "e.b", "dropTarget": true})"},
    {"renameCollectionSameDB@d", "admin", R"({"renameCollection": "d.none", "to": "d.other"})"},
    {"find@d.c insert@d.copy createIndex@d.copy convertToCapped@d.copy", "d", R"({"cloneCollectionAsCapped": "c", "toCollection": "copy", "size": 4096})"},
    {"listCollections@d", "d", R"({"listCollections": 1})"},
    {"validate@d", "d", R"({"validateDBMetadata": 1, "db": "d", "apiParameters": {"version": "1"}})"},
    {"enableProfiler@d", "d", R"({"profile": 0})"},

    {"listDatabases@cluster", "admin", R"({"listDatabases": 1, "authorizedDatabases": false})"},
    {"serverStatus@cluster", "d", R"({"serverStatus": 1})"},
    {"inprog@cluster", "admin", R"({"currentOp": 1})"},
    {"killop@cluster", "admin", R"({"killOp": 1, "op": 0})"},
    {"dropConnections@cluster", "admin", R"({"dropConnections": 1, "hostAndPort": []})"},
    {"setUserWriteBlockMode@cluster", "admin", R"({"setUserWriteBlockMode": 1, "global": false})"},
    {"appendOplogNote@cluster listCollections@*", "admin", R"({"listSnapshot": 1, "time": 1})"},
    {"find@d.c", "d", R"({"readSnapshot": "c", "time": 1})"},
    {"analyzeShardKey@d.c", "admin", R"({"analyzeShardKey": "d.c", "key": {"a": 1}})"},

    {"createUser@d grantRole@e", "d", R"({"createUser": "u", "pwd": "p", "roles": [{"role": "read", "db": "e"}]})"},
    {"changePassword@d", "d", R"({"updateUser": "u", "pwd": "q"})"},
    {"changeOwnCustomData@admin", "admin", R"({"updateUser": "probe", "customData": {}})"},
    {"setAuthenticationRestriction@d", "d", R"({"updateUser": "u", "authenticationRestrictions": []})"},
    {"revokeRole@* grantRole@d", "d", R"({"updateUser": "u", "roles": ["read"]})"},
    {"grantRole@admin", "d", R"({"grantRolesToUser": "u", "roles": [{"role": "root", "db": "admin"}]})"},
    {"revokeRole@admin", "d", R"({"revokeRolesFromUser": "u", "roles": [{"role": "root", "db": "admin"}]})"},
    {"viewUser@d", "admin", R"({"usersInfo": ["probe", {"user": "u", "db": "d"}]})"},
    {"viewUser@cluster", "admin", R"({"usersInfo": {"forAllDBs": true}})"},
    {"createRole@admin grantRole@admin grantRole@e", "admin", R"({"createRole": "r", "roles": [], "privileges": [
       {"resource": {"cluster": true}, "actions": ["top"]}, {"resource": {"db": "e", "collection": "b"}, "actions": ["find"]}]})"},
    {"revokeRole@*", "admin", R"({"updateRole": "r", "roles": []})"},
    {"grantRole@e", "admin", R"({"grantRolesToRole": "r", "roles": [{"role": "read", "db": "e"}]})"},
    {"revokeRole@e", "admin", R"({"revokeRolesFromRole": "r", "roles": [{"role": "read", "db": "e"}]})"},
    {"grantRole@e", "admin", R"({"grantPrivilegesToRole": "r", "privileges": [{"resource": {"db": "e", "collection": ""}, "actions": ["find"]}]})"},
    {"revokeRole@e", "admin", R"({"revokePrivilegesFromRole": "r", "privileges": [{"resource": {"db": "e", "collection": ""}, "actions": ["find"]}]})"},
    {"viewRole@admin", "admin", R"({"rolesInfo": "r"})"},
    {"createUser@* createRole@* grantRole@* revokeRole@* find@admin.tempusers", "admin", R"({"_mergeAuthzCollections": 1, "tempUsersCollection": "admin.tempusers", "db": ""})"},

    {"enableSharding@d.s", "admin", R"({"shardCollection": "d.s", "key": {"_id": 1}})"},
    {"reshardCollection@d.none", "admin", R"({"reshardCollection": "d.none", "key": {"a": 1}})"},
    {"refineCollectionShardKey@d.none", "admin", R"({"refineCollectionShardKey": "d.none", "key": {"a": 1}})"},
    {"moveCollection@d.none", "admin", R"({"moveCollection": "d.none", "toShard": "none"})"},
    {"moveChunk@d", "admin", R"({"movePrimary": "d", "to": "none"})"},
    {"moveChunk@d.s", "admin", R"({"moveChunk": "d.s", "find": {"_id": 1}, "to": "shard1"})"},
    {"moveChunk@d.s", "admin", R"({"moveRange": "d.s", "toShard": "none"})"},
    {"splitChunk@d.s", "admin", R"({"mergeChunks": "d.s", "bounds": []})"},
    {"splitChunk@d.s", "admin", R"({"mergeAllChunksOnShard": "d.s", "shard": "shard0"})"},
    {"enableSharding@cluster", "admin", R"({"addShardToZone": "shard0", "zone": "z"})"},
    {"enableSharding@cluster", "admin", R"({"removeShardFromZone": "shard0", "zone": "z"})"},
    {"enableSharding@cluster", "admin", R"({"updateZoneKeyRange": "d.s", "min": {}, "max": {}})"},
    {"update@config.settings", "admin", R"({"balancerStop": 1})"},
};
// clang-format on

const std::set<std::string_view> kHandshake{"hello",        "isMaster",        "ismaster",
                                            "ping",         "saslStart",       "saslContinue",
                                            "authenticate", "connectionStatus"};
// These tell nothing of the data, or touch only what is the caller's.
const std::set<std::string_view> kForAnyUser{
    "buildInfo", "buildinfo",    "whatsmyuri",        "listCommands",     "isdbgrid",
    "logout",    "startSession", "refreshSessions",   "endSessions",      "killSessions",
    "getMore",   "killCursors",  "commitTransaction", "abortTransaction", "listDatabases"};

Document privilege_of(std::string_view word) {
  const std::string_view name = word.substr(word.find('@') + 1);
  const std::size_t dot = std::min(name.find('.'), name.size());
  const Document place{{"db", name == "*" ? "" : name.substr(0, dot)},
                       {"collection", name.substr(std::min(dot + 1, name.size()))}};
  return {{"resource", name == "cluster" ? Document{{"cluster", true}} : place},
          {"actions", Array{word.substr(0, word.find('@'))}}};
}

// A user whose privileges change under one open connection.
class Probe {
 public:
  explicit Probe(const Server& server) : owner_(server.client()), user_(log_in(server, "probe")) {
    owner_.admin(parse_json(R"({"createRole": "probing", "privileges": [], "roles": []})"));
    create_user(owner_, "probe", R"(["probing"])");
    owner_.collection("d", "c").insert_one(Document{});
    owner_.run("d", parse_json(R"({"create": "view", "viewOn": "c"})"));
  }

  void hold(const std::vector<std::string>& words, std::string_view but = {}) {
    Builder privileges;
    for (const std::string& word : words) {
      if (word != but) privileges.push(privilege_of(word));
    }
    owner_.admin(Document{{"updateRole", "probing"}, {"privileges", privileges.finish_array()}});
  }

  ErrorCode run(const std::string& database, const std::string& command) {
    return code_of(user_, database, command);
  }

 private:
  Client owner_;
  Client user_;
};

Document commands_of(const Server& server) {
  const Document reply = server.client().admin(Document{{"listCommands", 1}});
  return Document(reply["commands"].as_document());
}

void check_cases(const Server& server) {
  const Document known = commands_of(server);
  Probe probe(server);
  for (const auto& [needs, database, command] : kCases) {
    if (!known.has(parse_json(command).view().front().name)) continue;
    INFO(command);
    std::vector<std::string> words;
    boost::split(words, std::string_view(needs), [](char c) { return c == ' '; });
    for (const std::string& lacking : words) {
      INFO("without " << lacking);
      probe.hold(words, lacking);
      CHECK(probe.run(database, command) == kUnauthorized);
    }
    probe.hold(words);
    CHECK(probe.run(database, command) != kUnauthorized);
  }
}

// Fields are checked before privileges, so a command that insists on some needs a Case.
std::pair<std::string, std::string> sample_of(std::string_view name, bool admin_only) {
  for (const Case& known : kCases) {
    if (parse_json(known.command).view().front().name == name) {
      return {known.database, known.command};
    }
  }
  if (name == "dropIndexes") return {"d", R"({"dropIndexes": "c", "index": "*"})"};
  return {admin_only ? "admin" : "d", fmt::format(R"({{"{}": "c"}})", name)};
}

void walk_commands(const Server& server) {
  Client owner = server.client();
  create_user(owner, "idle" + std::to_string(server.port()), "[]");
  create_user(owner, "root" + std::to_string(server.port()), R"(["root", "__system"])");
  Client idle = log_in(server, "idle" + std::to_string(server.port()));
  Client root = log_in(server, "root" + std::to_string(server.port()));
  Client stranger = stranger_at(server);
  int internal = 0;
  const Document commands = commands_of(server);
  for (const auto& [name, row] : commands) {
    INFO(name << " on " << server.command().front());
    const Fields fields(row.as_document(), name);
    CHECK(fields.flag("requiresAuth") != kHandshake.contains(name));
    if (kHandshake.contains(name)) continue;
    const auto [database, command] = sample_of(name, fields.flag("adminOnly"));
    CHECK(code_of(stranger, database, command) == kUnauthorized);
    if (!kForAnyUser.contains(name)) CHECK(code_of(idle, database, command) == kUnauthorized);
    if (!fields.flag("betweenNodes")) continue;
    CHECK(code_of(root, database, command) == kUnauthorized);
    ++internal;
  }
  CHECK(commands.view().count() > 80);
  CHECK(internal > 2);
  CHECK(code_of(root, "d", R"({"find": "c", "$route": {}})") == kUnauthorized);
  CHECK(code_of(root, "d", R"({"find": "c", "$clusterTime": {"own": 1}})") == kUnauthorized);
  CHECK(code_of(root, "d", R"({"explain": {"find": "c", "$route": {}}})") == kUnauthorized);
}

TEST_CASE_METHOD(SecuredCluster, "every command but the handshake's needs a login and a privilege",
                 "[auth]") {
  walk_commands(cluster.router());
  walk_commands(cluster.shard(0).primary());
  walk_commands(cluster.config().primary());
}

TEST_CASE_METHOD(SecuredCluster, "a router demands just what a command reaches", "[auth]") {
  check_cases(cluster.router());
}

TEST_CASE("a member demands just what a command reaches", "[auth]") {
  const KeyFile key;
  Single single(key.programs());
  check_cases(single.server());
}

TEST_CASE("a view or a new name shows nobody what they could not read", "[auth]") {
  const KeyFile key;
  Single single(key.programs());
  Probe probe(single.server());
  probe.hold({"createCollection@d", "collMod@d", "renameCollectionSameDB@d", "find@d.mine",
              "find@d.view", "find@d.open"});
  for (const char* command : {
           R"({"create": "mine", "viewOn": "c"})",
           R"({"create": "mine", "viewOn": "open", "pipeline": [{"$unionWith": "c"}]})",
           R"({"collMod": "view", "viewOn": "c", "pipeline": []})",
       }) {
    CHECK(probe.run("d", command) == kUnauthorized);
  }
  CHECK(probe.run("d", R"({"collMod": "view", "pipeline": []})") == ErrorCode::kInvalidOptions);
  CHECK(probe.run("admin", R"({"renameCollection": "d.c", "to": "d.mine"})") == kUnauthorized);
  CHECK(probe.run("d", R"({"create": "mine", "viewOn": "open"})") == ErrorCode::kOk);

  // A privilege on a database covers none of its system collections, and "any" not config.
  probe.hold({"find@*"});
  CHECK(probe.run("admin", R"({"find": "other"})") == ErrorCode::kOk);
  CHECK(probe.run("admin", R"({"find": "system.users"})") == kUnauthorized);
  CHECK(probe.run("config", R"({"find": "shards"})") == kUnauthorized);
  CHECK(probe.run("admin", R"({"aggregate": "other", "cursor": {},
                               "pipeline": [{"$unionWith": "system.users"}]})") == kUnauthorized);

  // What is given twice could be checked under one name and run under the other.
  probe.hold({"find@d.open"});
  CHECK(probe.run("d", R"({"aggregate": "open", "cursor": {},
                           "pipeline": [{"$unionWith": {"coll": "open", "coll": "c"}}]})") !=
        ErrorCode::kOk);
  CHECK(probe.run("d", R"({"explain": {"find": "open", "$db": "e"}})") != ErrorCode::kOk);
}

void check_hidden_fields(const Server& server) {
  Probe probe(server);
  probe.hold({"find@d.c", "find@d.open", "find@d.over", "createCollection@d.over"});
  Client owner = server.client();
  owner.collection("d", "people").insert_one(Document{{"salary", 7}});
  owner.run("d", parse_json(R"({"createIndexes": "people",
                                "indexes": [{"key": {"salary": 1}, "name": "s"}]})"));
  owner.run("d", parse_json(R"({"create": "open", "viewOn": "people",
                                "pipeline": [{"$sort": {"salary": 1}}, {"$unset": "salary"}]})"));
  REQUIRE(probe.run("d", R"({"create": "over", "viewOn": "open",
      "pipeline": [{"$set": {"k": {"$meta": "sortKey"}}}]})") == ErrorCode::kOk);
  for (const char* command : {
           R"({"find": "open", "hint": "s", "projection": {"k": {"$meta": "indexKey"}}})",
           R"({"count": "open", "query": {"$expr": {"$eq": [{"$meta": "sortKey"}, [7]]}}})",
           R"({"aggregate": "open", "cursor": {},
               "pipeline": [{"$set": {"k": {"$meta": "sortKey"}}}]})",
           R"({"aggregate": "c", "cursor": {}, "pipeline": [{"$unionWith":
               {"coll": "open", "pipeline": [{"$set": {"k": {"$meta": "sortKey"}}}]}}]})",
           R"({"aggregate": "c", "cursor": {}, "pipeline": [{"$lookup":
               {"from": "open", "as": "a", "pipeline": [{"$set": {"k": {"$meta": "sortKey"}}}]}}]})",
           R"({"find": "over"})",
       }) {
    INFO(command);
    CHECK(probe.run("d", command) == ErrorCode::kOptionNotSupportedOnView);
  }
  CHECK(probe.run("d", R"({"find": "open", "projection": {"k": "$meta"}})") == ErrorCode::kOk);
  CHECK(probe.run("d", R"({"find": "c", "projection": {"k": {"$meta": "recordId"}}})") ==
        ErrorCode::kOk);
}

TEST_CASE("a member's $meta shows no field that a view hides", "[auth]") {
  const KeyFile key;
  Single single(key.programs());
  check_hidden_fields(single.server());
}

TEST_CASE_METHOD(SecuredCluster, "a router's $meta shows no field that a view hides", "[auth]") {
  check_hidden_fields(cluster.router());
}

}  // namespace
}  // namespace ostraca::test
