// Commits of two shards that are stopped half-way. shard0 coordinates, and shard1 is prepared.
#include <thread>

#include "tests/cluster/fixtures.h"
#include "tests/cluster/raw_connection.h"

namespace ostraca::test {
namespace {

using namespace std::chrono_literals;

constexpr int kOnCoordinator = -1;
constexpr int kOnParticipant = 1;
constexpr int kUntouched = 2;

Programs with_short_logs() {
  Programs programs = with_fail_points();
  // So that the log is soon cut.
  programs.shard.insert(programs.shard.end(),
                        {"--oplogSize", "1", "--wiredTigerCacheSizeGB", "0.25"});
  return programs;
}

void fail_command(Server& member, const char* command, DocumentView fault, const char* mode) {
  const Document which{{"failCommands", Array{command}}, {"failInternalCommands", true}};
  member.client().admin(Document{
      {"configureFailPoint", "failCommand"}, {"mode", mode}, {"data", with_fields(which, fault)}});
}

void hold_back(Server& member, const char* command) {
  fail_command(member, command, Document{{"blockConnection", true}, {"blockTimeMS", 60'000}},
               "alwaysOn");
}

void refuse(Server& member, const char* command, const char* mode = "alwaysOn") {
  fail_command(member, command, Document{{"errorCode", 1}}, mode);
}

class Transfer {
 public:
  explicit Transfer(int members = 3, void (*set_up)(Client&) = nullptr)
      : cluster({.shards = 2, .members = members, .routers = 2}, with_short_logs()) {
    Client client = cluster.client();
    if (set_up != nullptr) set_up(client);
    shard_at_zero(client, database);
    Collection collection = client.collection(database, kCollection);
    insert_range(collection, kOnCoordinator, kUntouched + 1, Document{{"n", 0}});
    add_one(kOnCoordinator, Document{{"startTransaction", true}});
    token_ = Document{{"recoveryToken", add_one(kOnParticipant, {})["recoveryToken"]}};
  }

  // As one more statement of the transaction.
  void run(const std::string& name, DocumentView command) const {
    REQUIRE(reply_code(connection_.run(name, with_fields(command, fields_))) == ErrorCode::kOk);
  }

  // Leaves the participant prepared, with no way to learn of the commit.
  void commit_unheard() {
    refuse(cluster.shard(0).primary(), "_askDecision");
    refuse(cluster.shard(1).primary(), "_decideTransaction");
    start_commit();
    wait_until(cluster.shard(0).primary(), kOnCoordinator, 1);
  }

  // The reply is never read.
  void start_commit() const { connection_.send(command_message("admin", commit_command())); }

  // Empty if the read had to wait.
  std::optional<std::int64_t> read(Server& member, int id, int patience_millis = 300) const {
    const Document find{
        {"find", kCollection}, {"filter", Document{{"_id", id}}}, {"maxTimeMS", patience_millis}};
    const Document reply = member.client().try_run(database, find, ReadPreference::kNearest);
    if (reply_code(reply) == ErrorCode::kMaxTimeMSExpired) return std::nullopt;
    const Value found = batch_of(reply).front().value;
    return found.is_document() ? found.as_document()["n"].to_long() : -1;
  }

  void wait_until(Server& member, int id, std::optional<std::int64_t> expected) const {
    const auto deadline = Clock::now() + Seconds(10 * kSlowdown);
    while (read(member, id) != expected) {
      REQUIRE(Clock::now() < deadline);
      std::this_thread::sleep_for(10ms);
    }
  }

  ErrorCode commit_now() const { return reply_code(connection_.run("admin", commit_command())); }

  // As a driver does after an error: through the other router, which never saw the transaction.
  ErrorCode commit_again() {
    return reply_code(RawConnection(cluster.router(1)).run("admin", commit_command()));
  }

  Cluster cluster;
  std::string database = new_database();

 private:
  Document add_one(int id, DocumentView more) const {
    const Document statement{{"q", Document{{"_id", id}}},
                             {"u", Document{{"$inc", Document{{"n", 1}}}}}};
    const Document update{{"update", kCollection}, {"updates", Array{statement}}};
    Document reply = connection_.run(database, with_fields(with_fields(update, fields_), more));
    REQUIRE(reply_code(reply) == ErrorCode::kOk);
    return reply;
  }

  Document commit_command() const {
    return with_fields(with_fields(Document{{"commitTransaction", 1}}, fields_), token_);
  }

  Document fields_{{"lsid", Document{{"id", Uuid::generate()}}},
                   {"txnNumber", std::int64_t{1}},
                   {"autocommit", false}};
  Document token_;
  RawConnection connection_{cluster.router(0)};
};

TEST_CASE("a decided commit survives the death of every process before it is delivered") {
  Transfer scene;
  Cluster& cluster = scene.cluster;
  hold_back(cluster.shard(0).primary(), "_askDecision");
  hold_back(cluster.shard(1).primary(), "_decideTransaction");
  scene.start_commit();
  scene.wait_until(cluster.shard(0).primary(), kOnCoordinator, 1);
  for (Server* member : {&cluster.shard(1).primary(), &cluster.shard(1).secondary()}) {
    scene.wait_until(*member, kOnParticipant, std::nullopt);
    CHECK(scene.read(*member, kUntouched, 5000) == 0);
  }

  cluster.kill_all();
  cluster.start_all();
  scene.wait_until(cluster.shard(1).primary(), kOnParticipant, 1);
  CHECK(scene.commit_again() == ErrorCode::kOk);
  CHECK(scene.read(cluster.router(), kOnCoordinator, 5000) == 1);
}

TEST_CASE("a member that copies a checkpoint takes the prepared transactions with it") {
  Transfer scene;
  ReplicaSet& participant = scene.cluster.shard(1);
  Server& primary = participant.primary();
  Server& lagging = participant.secondary();
  hold_back(scene.cluster.shard(0).primary(), "_askDecision");
  hold_back(primary, "_decideTransaction");
  scene.start_commit();
  scene.wait_until(scene.cluster.shard(0).primary(), kOnCoordinator, 1);
  scene.wait_until(lagging, kOnParticipant, std::nullopt);
  lagging.kill();
  Client client = primary.client();
  Collection filler = client.collection(scene.database, "filler");
  const Document megabyte{{"padding", std::string(1 << 20, 'x')}};
  for (int id = 0; id < 160; id += 8) insert_range(filler, id, id + 8, megabyte);

  lagging.start();
  poll_until("a copy of the data",
             [&] { return lagging.process().log().find("installed a copy") != std::string::npos; });
  participant.wait_until_ready();
  CHECK(scene.read(lagging, kOnParticipant) == std::nullopt);
  CHECK(scene.read(lagging, kUntouched, 5000) == 0);

  // As primary it holds the transaction's lock.
  hold_back(lagging, "_decideTransaction");
  poll_until("its election", [&] {
    const Document reply = lagging.client().try_run("admin", Document{{"replSetStepUp", 1}});
    return reply_code(reply) == ErrorCode::kOk;
  });
  const Document erase = parse_json(
      R"({"delete": "c", "deletes": [{"q": {"_id": 1}, "limit": 1}], "maxTimeMS": 200})");
  CHECK(reply_code(lagging.client().try_run(scene.database, erase)) ==
        ErrorCode::kMaxTimeMSExpired);
  scene.cluster.kill_all();
  scene.cluster.start_all();
  participant.wait_until_ready();
  scene.wait_until(lagging, kOnParticipant, 1);
}

TEST_CASE("a prepared shard aborts when its coordinator has died undecided") {
  Transfer scene;
  Cluster& cluster = scene.cluster;
  // Without a majority the coordinator can prepare the other shard, but not log its decision.
  Server& coordinator = cluster.shard(0).primary();
  for (Server* member : cluster.shard(0).servers()) {
    if (member != &coordinator) member->kill();
  }
  scene.start_commit();
  Server& participant = cluster.shard(1).primary();
  std::this_thread::sleep_for(50ms);
  // On a slow machine its lease may have run out first; the outcome must be the same.
  CAPTURE(scene.read(participant, kOnParticipant).has_value());
  cluster.router(0).kill();
  coordinator.kill();
  for (Server* member : cluster.shard(0).servers()) {
    if (member != &coordinator) member->start();
  }
  cluster.shard(0).primary();

  CHECK(scene.commit_again() == ErrorCode::kNoSuchTransaction);
  scene.wait_until(participant, kOnParticipant, 0);
  CHECK(scene.read(cluster.router(1), kOnCoordinator, 5000) == 0);
  Client client = cluster.router(1).client();
  client.collection(scene.database, kCollection).delete_one(Document{{"_id", kOnParticipant}});
}

TEST_CASE("an fsync lock waits for a prepared transaction") {
  Transfer scene(1);
  scene.commit_unheard();
  Server& participant = scene.cluster.shard(1).primary();
  const Document lock{{"fsync", 1}, {"lock", true}};
  const Document briefly = with_fields(lock, Document{{"fsyncLockAcquisitionTimeoutMillis", 1}});
  CHECK(reply_code(participant.client().try_run("admin", briefly)) == ErrorCode::kLockTimeout);
  refuse(participant, "_decideTransaction", "off");
  participant.client().admin(lock);
  CHECK(scene.read(participant, kOnParticipant, 5000) == 1);
}

TEST_CASE("a commit that meets an fsync lock leaves no shard prepared") {
  Transfer scene(1);
  Server& participant = scene.cluster.shard(1).primary();
  participant.client().admin(Document{{"fsync", 1}, {"lock", true}});
  CHECK(scene.commit_now() == ErrorCode::kNoSuchTransaction);
  CHECK(scene.read(participant, kOnParticipant, 5000) == 0);
}

TEST_CASE("an undecided transaction stops the sealing and expiry of no other collection") {
  Transfer scene(1, [](Client& router) {
    router.admin(Document{{"enableSharding", "iot"}, {"primaryShard", "shard1"}});
    for (const char* name : {"held", "free"}) {
      router.run("iot", Document{{"create", name},
                                 {"timeseries", Document{{"timeField", "t"}}},
                                 {"expireAfterSeconds", 3600}});
    }
    router.collection("iot", "held").insert_one(Document{{"t", Date::now()}});
  });
  const Document row{{"t", Date::now()}};
  scene.run("iot", Document{{"insert", "held"}, {"documents", Array{row}}});
  scene.commit_unheard();
  Client shard = scene.cluster.shard(1).primary().client();
  for (const char* name : {"held", "free"}) {
    for (int bucket = 0; bucket < 10; ++bucket) shard.collection("iot", name).insert_one(row);
  }
  poll_until("the sealing", [&] {
    const Document stats = shard.run("iot", Document{{"collStats", "free"}});
    return stats["timeseries"].as_document()["numActiveBuckets"].to_long() == 0;
  });
  shard.run("iot", parse_json(R"({"collMod": "free", "expireAfterSeconds": 1})"));
  poll_until("the expiry", [&] { return shard.collection("iot", "free").count() == 0; });
}

TEST_CASE("a coordinator is not removed before its participant has heard of an abort") {
  Cluster cluster({.shards = 2}, with_fail_points());
  Client router = cluster.client();
  router.admin(Document{{"enableSharding", "leaving"}, {"primaryShard", "shard0"}});
  router.admin(Document{{"enableSharding", "staying"}, {"primaryShard", "shard1"}});
  router.run("staying", Document{{"create", kCollection}});
  refuse(cluster.shard(0).primary(), "_askDecision");
  refuse(cluster.shard(1).primary(), "_decideTransaction");
  Session session = router.start_session();
  session.start_transaction();
  for (const char* database : {"leaving", "staying"}) {
    router.collection(database, kCollection).insert_one(Document(), session.options());
  }
  // The coordinator meets this conflict only after the other shard has prepared.
  router.run("leaving", Document{{"create", kCollection}});
  CHECK(thrown_code([&] { session.commit_transaction(); }) == ErrorCode::kNoSuchTransaction);
  router.run("leaving", Document{{"dropDatabase", 1}});

  const auto is_now = [&](const char* state) {
    return router.admin(Document{{"removeShard", "shard0"}})["state"].identical(state);
  };
  CHECK(is_now("started"));
  CHECK(is_now("ongoing"));
  refuse(cluster.shard(0).primary(), "_askDecision", "off");
  poll_until("the removal", [&] { return is_now("completed"); });
  CHECK(router.collection("staying", kCollection).count() == 0);
}

}  // namespace
}  // namespace ostraca::test
