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
    CHECK(reply_code(connection.run(database, insert)) == ErrorCode::kShutdownInProgress);
    CHECK(server.client().collection(database, kCollection).count() == 1);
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
