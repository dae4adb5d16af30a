#include "tests/cluster/load.h"
#include "tests/cluster/raw_connection.h"

namespace ostraca::test {
namespace {

constexpr Seconds kGapAfterKill{2.5};
constexpr Seconds kGapAfterFreeze{3};

struct LoadedCluster {
  LoadedCluster() {
    Client router = cluster.router().client();
    shard_at_zero(router, database);
  }

  Cluster& cluster = shared_cluster();
  std::string database = new_database();
};

// With one server lost, the router's retries and the driver's single one hide every failure.

TEST_CASE_METHOD(LoadedCluster, "writes outlive a killed shard primary", "[failover]") {
  WriteLoad load(cluster.uri(), database, Failures::kForbidden);
  cluster.shard(1).primary().kill();
  load.await_progress();
  heal(cluster);
  load.finish_and_check();
  load.check_longest_gap("shard primary killed", kGapAfterKill);
}

TEST_CASE_METHOD(LoadedCluster, "writes outlive a frozen shard primary", "[failover]") {
  WriteLoad load(cluster.uri(), database, Failures::kForbidden);
  cluster.shard(0).primary().freeze();
  load.await_progress();
  // It wakes up holding requests that have since been retried on its successor.
  heal(cluster);
  load.finish_and_check();
  load.check_longest_gap("shard primary frozen", kGapAfterFreeze);
}

TEST_CASE_METHOD(LoadedCluster, "writes and DDL outlive the config primary", "[failover]") {
  WriteLoad load(cluster.uri(), database, Failures::kForbidden);
  Server& victim = cluster.config().primary();
  Seconds limit = kGapAfterKill;
  std::string event = "config primary killed";
  SECTION("killed") { victim.kill(); }
  SECTION("frozen") {
    victim.freeze();
    limit = kGapAfterFreeze;
    event = "config primary frozen";
  }

  // Unlike the load, a write to a new database needs the config servers.
  const Clock::time_point began = Clock::now();
  cluster.router(1).client().collection(new_database(), kCollection).insert_one(Document{});
  const Seconds waited = Clock::now() - began;
  fmt::print("{}: a new database took {:.2f} s\n", event, waited.count());
  CHECK(waited.count() < limit.count() * kSlowdown);

  heal(cluster);
  load.finish_and_check();
  load.check_longest_gap(event, limit);
}

TEST_CASE_METHOD(LoadedCluster, "writes outlive every process killed at once", "[failover]") {
  WriteLoad load(cluster.uri(), database, Failures::kAllowed);
  cluster.kill_all();
  cluster.start_all();
  load.finish_and_check();
  load.check_longest_gap("every process killed", kGapAfterKill);
  Client router = cluster.router(1).client();
  CHECK(upper_chunk_owner(router, database) == "shard1");
}

TEST_CASE("a deposed primary that wakes up serves no stale read", "[failover]") {
  ReplicaSet& set = shared_set();
  const std::string database = new_database();
  Server& deposed = set.primary();
  deposed.client().collection(database, kCollection).insert_one(Document{{"_id", 1}});
  const RawConnection connection(deposed);
  connection.run("admin", Document{{"ping", 1}});

  deposed.freeze();
  set.primary().client().collection(database, kCollection).insert_one(Document{{"_id", 2}});
  // This is waiting in its socket when it wakes, as soon as any news of the election.
  connection.send(command_message(database, Document{{"find", kCollection}}));
  deposed.thaw();

  const std::optional<RawReply> reply = connection.try_receive();
  if (reply && reply->body["ok"].truthy()) {
    CHECK(batch_of(reply->body).count() == 2);
  } else if (reply) {
    CHECK(is_not_primary(reply_code(reply->body)));
  }
}

TEST_CASE("a primary without a majority acknowledges and shows nothing new", "[failover]") {
  ReplicaSet& set = shared_set();
  const std::string database = new_database();
  Server& primary = set.primary();
  primary.client().collection(database, kCollection).insert_one(Document{{"_id", 1}});
  for (Server* member : set.servers()) {
    if (member != &primary) member->freeze();
  }

  const RawConnection connection(primary);
  const Document concern{{"w", 1}, {"wtimeout", 100}};
  const ErrorCode code =
      reply_code(connection.run(database, Document{{"insert", kCollection},
                                                   {"documents", Array{Document{{"_id", 2}}}},
                                                   {"writeConcern", concern}}));
  CAPTURE(code);
  CHECK((code == ErrorCode::kWriteConcernTimeout || is_not_primary(code)));

  Client reader = primary.client();
  const auto visible = [&] { return reader.collection(database, kCollection).find().size(); };
  poll_until("the primary to step down", [&] {
    expect_equal(static_cast<std::int64_t>(visible()), 1, "documents visible");
    return !reader.admin(Document{{"hello", 1}})["isWritablePrimary"].truthy();
  });
}

}  // namespace
}  // namespace ostraca::test
