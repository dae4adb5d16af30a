#include "tests/cluster/fixtures.h"
#include "tests/cluster/raw_connection.h"

namespace ostraca::test {
namespace {

ErrorCode ping(const RawConnection& connection) {
  return reply_code(connection.run("admin", Document{{"ping", 1}}));
}

}  // namespace

TEST_CASE("fail points exist only under enableTestCommands") {
  const Document command{{"configureFailPoint", "failCommand"}, {"mode", "off"}};
  CHECK(reply_code(shared_set().primary().client().try_run("admin", command)) ==
        ErrorCode::kCommandNotFound);
  CHECK(reply_code(shared_single().server().client().try_run("admin", command)) == ErrorCode::kOk);
}

TEST_CASE("failCommand follows its mode and its data") {
  const Server& server = shared_single().server();
  const std::string database = new_database();
  const RawConnection connection(server);
  const Document insert = parse_json(R"({"insert": "c", "documents": [{}]})");

  SECTION("a number of times") {
    set_fail_point(server, "failCommand", R"({"mode": {"times": 2},
        "data": {"failCommands": ["ping"], "errorCode": 2, "errorLabels": ["Mine"]}})");
    CHECK(reply_code(connection.run(database, insert)) == ErrorCode::kOk);
    CHECK(connection.run("admin", Document{{"ping", 1}})["errorLabels"].identical(Array{"Mine"}));
    CHECK(ping(connection) == ErrorCode::kBadValue);
    CHECK(ping(connection) == ErrorCode::kOk);
  }
  SECTION("after some are skipped") {
    set_fail_point(server, "failCommand",
                   R"({"mode": {"skip": 1}, "data": {"failCommands": ["ping"], "errorCode": 2}})");
    CHECK(ping(connection) == ErrorCode::kOk);
    CHECK(ping(connection) == ErrorCode::kBadValue);
    CHECK(ping(connection) == ErrorCode::kBadValue);
  }
  SECTION("for one application, from its handshake on") {
    set_fail_point(server, "failCommand", R"({"mode": "alwaysOn",
        "data": {"failCommands": ["hello", "ping"], "appName": "mine", "errorCode": 2}})");
    CHECK(ping(connection) == ErrorCode::kOk);
    const RawConnection named(server);
    const Document hello =
        parse_json(R"({"hello": 1, "client": {"application": {"name": "mine"}}})");
    CHECK(reply_code(named.run("admin", hello)) == ErrorCode::kBadValue);
    CHECK(ping(named) == ErrorCode::kBadValue);
  }
  SECTION("a write concern error comes after the write") {
    set_fail_point(server, "failCommand", R"({"mode": {"times": 1}, "data": {
        "failCommands": ["insert"], "writeConcernError": {"code": 91, "errmsg": "no"}}})");
    const Document reply = connection.run(database, insert);
    CHECK(reply["writeConcernError"].identical(Document{{"code", 91}, {"errmsg", "no"}}));
    CHECK(server.client().collection(database, kCollection).count() == 1);
  }
  SECTION("only an error that ends a transaction has it run again") {
    const Document fields{{"lsid", Document{{"id", Uuid::generate()}}},
                          {"txnNumber", std::int64_t{1}},
                          {"autocommit", false}};
    const Document first = with_fields(insert, Document{{"startTransaction", true}});
    set_fail_point(server, "failCommand", R"({"mode": {"times": 1}, "data": {
        "failCommands": ["insert"], "writeConcernError": {"code": 91, "errmsg": "no"}}})");
    CHECK_FALSE(connection.run(database, with_fields(first, fields)).has("errorLabels"));
    set_fail_point(server, "failCommand", R"({"mode": {"times": 1}, "data": {
        "failCommands": ["commitTransaction"], "errorCode": 267}})");
    const Document commit = with_fields(Document{{"commitTransaction", 1}}, fields);
    CHECK(connection.run("admin", commit)["errorLabels"].identical(
        Array{"TransientTransactionError"}));
    CHECK(reply_code(connection.run("admin", commit)) == ErrorCode::kOk);
  }
  SECTION("for a command that is refused") {
    set_fail_point(server, "failCommand", R"({"mode": {"times": 1},
        "data": {"failCommands": ["mapReduce"], "errorCode": 2}})");
    const Document command{{"mapReduce", "c"}};
    CHECK(reply_code(connection.run(database, command)) == ErrorCode::kBadValue);
    CHECK(reply_code(connection.run(database, command)) == ErrorCode::kCommandNotSupported);
  }
  SECTION("it blocks, then closes the connection") {
    set_fail_point(server, "failCommand", R"({"mode": {"times": 1}, "data": {"failCommands":
        ["ping"], "blockConnection": true, "blockTimeMS": 100, "closeConnection": true}})");
    const Clock::time_point began = Clock::now();
    CHECK(thrown_code([&] { ping(connection); }) == ErrorCode::kHostUnreachable);
    CHECK(Clock::now() - began >= std::chrono::milliseconds(100));
  }
  set_fail_point(server, "failCommand", R"({"mode": "off"})");
}

TEST_CASE("onPrimaryTransactionalWrite loses the reply to a write that a driver then repeats") {
  Single& single = shared_single();
  Client client = single.client();
  Collection collection = client.collection(new_database(), kCollection);
  collection.insert_one(Document{{"_id", 1}});
  const Document increment = parse_json(R"({"$inc": {"n": 1}})");
  set_fail_point(single.server(), "onPrimaryTransactionalWrite", R"({"mode": {"times": 1}})");
  collection.update_one({}, increment);
  set_fail_point(single.server(), "onPrimaryTransactionalWrite",
                 R"({"mode": {"times": 2}, "data": {"failBeforeCommitExceptionCode": 1}})");
  CHECK(thrown_code([&] { collection.update_one({}, increment); }) == ErrorCode::kHostUnreachable);
  CHECK(collection.find_one().value()["n"].to_long() == 1);
}

TEST_CASE("stopReplProducer holds a secondary back until it is turned off") {
  ReplicaSet set({.members = 2, .flags = {"--setParameter", "enableTestCommands=1"}});
  Client client = set.primary().client();
  const std::string database = new_database();
  Collection collection = client.collection(database, kCollection);
  const auto insert = [&](int timeout_ms) {
    const Document options{{"writeConcern", Document{{"w", 2}, {"wtimeout", timeout_ms}}}};
    return thrown_code([&] { collection.insert_one(Document{}, options); });
  };
  REQUIRE(insert(0) == ErrorCode::kOk);
  set_fail_point(set.secondary(), "stopReplProducer", R"({"mode": "alwaysOn"})");
  CHECK(insert(200) == ErrorCode::kWriteConcernTimeout);
  set_fail_point(set.secondary(), "stopReplProducer", R"({"mode": "off"})");
  CHECK(insert(0) == ErrorCode::kOk);
  CHECK(collection.count() == 3);
}

TEST_CASE("the fail points of time limits and of getMore") {
  const Server& server = shared_single().server();
  const std::string database = new_database();
  Client client = server.client();
  Collection collection = client.collection(database, kCollection);
  insert_range(collection, 0, 3);

  set_fail_point(server, "maxTimeAlwaysTimeOut", R"({"mode": "alwaysOn"})");
  CHECK(collection.count() == 3);
  CHECK(thrown_code([&] { collection.count({}, Document{{"maxTimeMS", 60'000}}); }) ==
        ErrorCode::kMaxTimeMSExpired);
  set_fail_point(server, "maxTimeAlwaysTimeOut", R"({"mode": "off"})");

  set_fail_point(server, "failGetMoreAfterCursorCheckout",
                 R"({"mode": {"times": 1}, "data": {"errorCode": 2}})");
  CHECK(thrown_code([&] { collection.find({}, Document{{"batchSize", 1}}); }) ==
        ErrorCode::kBadValue);
}

}  // namespace ostraca::test
