// That change streams deliver each write once and promptly, whatever happens to the cluster.
#include <algorithm>
#include <catch2/generators/catch_generators.hpp>
#include <map>

#include "tests/cluster/change_stream.h"
#include "tests/cluster/load.h"

namespace ostraca::test {
namespace {

// Rebuilds a collection under WriteLoad from its events.
class Mirror {
 public:
  Mirror(const std::string& uri, const std::string& database)
      : client_(uri), stream_(client_, {database}) {}

  // Follows the stream for a moment.
  void follow() {
    const auto deadline = Clock::now() + std::chrono::milliseconds(100);
    while (Clock::now() < deadline) {
      if (const std::optional<Document> event = stream_.try_next()) apply(*event);
    }
  }

  void check_against(Collection collection) {
    collection.insert_one(Document{{"_id", 0}});
    while (!documents_.contains(0)) apply(stream_.next());
    const std::vector<Document> stored = collection.find();
    CHECK(stored.size() == documents_.size());
    CHECK(std::ranges::all_of(stored, [this](const Document& document) {
      return documents_[document["_id"].to_long()].bytes() == document.bytes();
    }));
    CHECK(faults_ == 0);
  }

  const ChangeStream& stream() const { return stream_; }

 private:
  // The only updates add one to a counter, so a gap or a repeat shows at once.
  void apply(DocumentView event) {
    faults_ += compare(event["_id"], last_token_) <= 0 ? 1 : 0;
    last_token_ = OwnedValue(event["_id"]);
    Document& document = documents_[event["documentKey"].as_document()["_id"].to_long()];
    if (event["operationType"].identical("insert")) {
      faults_ += document.empty() ? 0 : 1;
      document = Document(event["fullDocument"].as_document());
      return;
    }
    const Element counter =
        event["updateDescription"].as_document()["updatedFields"].as_document().front();
    const Value before = document[counter.name];
    faults_ += counter.value.to_long() == (before.is_missing() ? 1 : before.to_long() + 1) ? 0 : 1;
    Builder updated;
    for (const auto& [name, value] : document) {
      updated.add(name, name == counter.name ? counter.value : value);
    }
    if (before.is_missing()) updated.add(counter.name, counter.value);
    document = updated.finish();
  }

  Client client_;
  ChangeStream stream_;
  std::map<std::int64_t, Document> documents_;
  OwnedValue last_token_;
  int faults_ = 0;
};

TEST_CASE("change streams: a driver resumes on a set's new primary", "[changes]") {
  ReplicaSet& set = shared_set();
  const std::string database = new_database();
  Mirror mirror(set.uri(), database);
  WriteLoad load(set.uri(), database, Failures::kAllowed);
  mirror.follow();
  set.primary().kill();
  load.await_progress();
  mirror.follow();
  load.finish_and_check();
  Client client = set.client();
  mirror.check_against(client.collection(database, kCollection));
  CHECK(mirror.stream().resumptions() > 0);
}

TEST_CASE("change streams: a router hides failovers and migrations", "[changes]") {
  Cluster& cluster = shared_cluster();
  Client router = cluster.client();
  const std::string database = new_database();
  shard_at_zero(router, database);
  Mirror mirror(cluster.router(1).uri(), database);
  WriteLoad load(cluster.uri(), database, Failures::kAllowed);
  const auto carry_on = [&] {
    load.await_progress();
    mirror.follow();
  };
  carry_on();
  move_upper_chunk(router, database, "shard0");
  carry_on();
  cluster.shard(0).primary().kill();
  carry_on();
  move_upper_chunk(router, database, "shard1");
  cluster.shard(1).primary().client().admin(Document{{"replSetStepDown", 10}});
  cluster.config().primary().kill();
  carry_on();
  load.finish_and_check();
  mirror.check_against(router.collection(database, kCollection));
  CHECK(mirror.stream().resumptions() == 0);
}

TEST_CASE("change streams: transactions across shards keep their order", "[changes]") {
  constexpr int kWorkers = 4;
  Cluster& cluster = shared_cluster();
  Client router = cluster.client();
  const std::string database = new_database();
  shard_at_zero(router, database);
  Collection collection = router.collection(database, kCollection);
  Mirror mirror(cluster.router(1).uri(), database);
  const Document start = mirror.stream().post_batch_token();
  insert_range(collection, -kWorkers, 0);
  insert_range(collection, 1, kWorkers + 1);

  // Plain writes are logged between the transactions' prepares and commits.
  WriteLoad load(cluster.uri(), database, Failures::kAllowed);
  const Pool pool(cluster.uri());
  std::deque<Worker> workers;
  for (int id = 1; id <= kWorkers; ++id) {
    workers.emplace_back(pool, Failures::kAllowed, [&database, id](Client& client, int) {
      Session session = client.start_session();
      session.start_transaction();
      for (const int target : {id, -id}) {
        client.collection(database, kCollection)
            .update_one(Document{{"_id", target}}, parse_json(R"({"$inc": {"n": 1}})"),
                        session.options());
      }
      session.commit_transaction();
    });
  }
  for (const std::size_t shard : {0, 1}) {
    mirror.follow();
    cluster.shard(shard).primary().kill();
    for (const Worker& worker : workers) worker.await_progress(20);
  }
  for (Worker& worker : workers) worker.finish();
  load.finish_and_check();
  mirror.check_against(collection);

  // From any event, a stream finds the transactions that were prepared before it.
  const auto resume = [&](Value token) {
    return ChangeStream(router, {.database = database, .start = Document{{"resumeAfter", token}}});
  };
  const std::vector<Document> events = resume(start).take(300);
  for (std::size_t i = 0; i + 10 < events.size(); i += 3) {
    REQUIRE(resume(events[i]["_id"]).take(10).back().bytes() == events[i + 10].bytes());
  }
}

TEST_CASE("change streams: secondaries serve them", "[changes]") {
  const bool is_routed = GENERATE(false, true);
  const std::string uri = is_routed ? shared_cluster().uri() : shared_set().uri();
  Client reader =
      is_routed ? shared_cluster().router().client() : shared_set().secondary().client();
  Client client(uri);
  const std::string database = new_database();
  if (is_routed) shard_at_zero(client, database);
  ChangeStream stream(reader, {.database = database,
                               .options = R"({"fullDocument": "updateLookup"})",
                               .preference = ReadPreference::kSecondary});
  Collection collection = client.collection(database, kCollection);
  collection.insert_one(Document{{"_id", 1}});
  collection.update_one(Document{{"_id", 1}}, parse_json(R"({"$set": {"n": 1}})"));
  CHECK(stream.take_types(1) == "insert");
  CHECK(has_field(stream.next(), "fullDocument", R"({"_id": 1, "n": 1})"));
}

TEST_CASE("change streams: no event of an added shard is missed", "[changes]") {
  Cluster cluster({.shards = 1});
  ReplicaSet added({.name = "added", .members = 1, .flags = {"--shardsvr"}});
  Client router = cluster.client();
  ChangeStream stream(router, {"admin", "", R"({"allChangesForCluster": true})"});
  router.collection("old", kCollection).insert_one(Document{{"_id", 1}});
  CHECK(has_field(stream.next(), "documentKey", R"({"_id": 1})"));

  router.admin(Document{{"addShard", added.connection_string()}});
  router.admin(Document{{"enableSharding", "new"}, {"primaryShard", "added"}});
  router.collection("new", kCollection).insert_one(Document{{"_id", 2}});
  const bool is_alone = GENERATE(false, true);
  const auto began = Clock::now();
  if (!is_alone) router.collection("old", kCollection).insert_one(Document{{"_id", 3}});
  CHECK(has_field(stream.next(), "documentKey", R"({"_id": 2})"));
  if (!is_alone) CHECK(has_field(stream.next(), "documentKey", R"({"_id": 3})"));
  CHECK(Clock::now() - began < kSlowdown * Seconds(3));
}

TEST_CASE("change streams: history lasts as long as the log", "[changes]") {
  ReplicaSet set({.members = 1, .flags = {"--oplogSize", "4"}});
  Client client = set.client();
  const auto resume = [&](Value token) {
    return ChangeStream(client, {.database = "d", .start = Document{{"resumeAfter", token}}});
  };
  const Document first_token = ChangeStream(client, {"d"}).post_batch_token();
  Collection collection = client.collection("d", kCollection);
  const Document padding{{"padding", std::string(10'000, 'x')}};
  for (int id = 0; id < 300; ++id) insert_range(collection, id, id + 1, padding);
  set.member(0).restart();
  set.wait_until_ready();
  const std::vector<Document> events = resume(first_token).take(300);
  for (const int id : {0, 1, 150, 298}) {
    CHECK(resume(events[id]["_id"]).next().bytes() == events[id + 1].bytes());
  }

  int next_id = 300;
  poll_until("the start of the log is cut", [&] {
    next_id += 100;
    insert_range(collection, next_id, next_id + 100, padding);
    return thrown_code([&] { resume(first_token); }) == ErrorCode::kChangeStreamHistoryLost;
  });
}

TEST_CASE("change streams: an idle shard does not hold events back", "[changes]") {
  constexpr int kWrites = 300;
  Cluster& cluster = shared_cluster();
  Client router = cluster.client();
  const std::string database = new_database();
  shard_at_zero(router, database);
  Collection collection = router.collection(database, kCollection);
  ChangeStream stream(router, {database});
  std::vector<double> millis;
  for (int id = 0; id < kWrites; ++id) {
    const auto began = Clock::now();
    collection.insert_one(Document{{"_id", id}});
    stream.next();
    millis.push_back(1000 * Seconds(Clock::now() - began).count());
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  std::ranges::sort(millis);
  const double p99 = millis[kWrites * 99 / 100];
  fmt::print(
      "From sending a write to its event, with an idle shard: p50 {:.1f} ms, p99 {:.1f} ms\n",
      millis[kWrites / 2], p99);
  CHECK(p99 < kSlowdown * 50);
}

}  // namespace
}  // namespace ostraca::test
