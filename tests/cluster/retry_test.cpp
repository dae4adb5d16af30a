#include <deque>

#include "tests/cluster/fixtures.h"
#include "tests/cluster/raw_connection.h"

namespace ostraca::test {
namespace {

// On ids from zero up, so that all of them move with one chunk. None is safe to run twice.
constexpr const char* kWrites[] = {
    R"({"insert": "c", "documents": [{"_id": 10}, {"_id": 11}]})",
    R"({"update": "c", "updates": [{"q": {"_id": 0}, "u": {"$inc": {"n": 1}}},
                                   {"q": {"_id": 1}, "u": {"$inc": {"n": 1}}}]})",
    R"({"update": "c", "updates": [{"q": {"_id": 12}, "u": {"$inc": {"n": 1}}, "upsert": true}]})",
    R"({"delete": "c", "deletes": [{"q": {"_id": 2}, "limit": 1}]})",
    R"({"findAndModify": "c", "query": {"_id": 3}, "update": {"$inc": {"n": 1}}, "new": true})",
    R"({"findAndModify": "c", "query": {"_id": 4}, "update": {"$inc": {"n": 1}}})",
    R"({"findAndModify": "c", "query": {"_id": 5}, "remove": true})",
};

Document in_session(DocumentView command, const Uuid& session, std::int64_t number = 1) {
  return with_fields(command, Document{{"lsid", Document{{"id", session}}}, {"txnNumber", number}});
}

// What a driver makes its result of.
std::string outcome_of(DocumentView reply) {
  Builder outcome;
  for (const char* name : {"errmsg", "writeErrors", "n", "nModified", "upserted", "value"}) {
    outcome.add(name, reply[name]);
  }
  return to_json(outcome.finish_view());
}

// One write of each kind, each in a session of its own, to be sent again as a driver would.
class SentWrites {
 public:
  SentWrites(const Server& server, std::string database) : database_(std::move(database)) {
    Client client = server.client();
    Collection collection = client.collection(database_, kCollection);
    insert_range(collection, 0, 6, Document{{"n", 0}});
    const RawConnection connection(server);
    for (const char* write : kWrites) {
      Document command = in_session(parse_json(write), Uuid::generate());
      const Document reply = connection.run(database_, command);
      REQUIRE(reply_code(reply) == ErrorCode::kOk);
      sent_.push_back({std::move(command), outcome_of(reply)});
    }
    // A retry must give the old answer, not one made from the document as it is now.
    collection.update_many({}, Document{{"$set", Document{{"later", true}}}});
    contents_ = contents(server);
  }

  void check_replay(const Server& server) const {
    const RawConnection connection(server);
    for (const auto& [command, outcome] : sent_) {
      CAPTURE(to_json(command));
      CHECK(outcome_of(connection.run(database_, command)) == outcome);
    }
    CHECK(contents(server) == contents_);
  }

 private:
  struct Sent {
    Document command;
    std::string outcome;
  };

  std::string contents(const Server& server) const {
    Client client = server.client();
    const Document sorted{{"sort", Document{{"_id", 1}}}};
    std::string text;
    for (const Document& row : client.collection(database_, kCollection).find({}, sorted)) {
      text += to_json(row);
    }
    return text;
  }

  std::string database_;
  std::vector<Sent> sent_;
  std::string contents_;
};

TEST_CASE("a retried write is answered, not run, by the next primary", "[retry]") {
  ReplicaSet& set = shared_set();
  const SentWrites writes(set.primary(), new_database());
  writes.check_replay(set.primary());
  set.primary().kill();
  writes.check_replay(set.primary());
}

TEST_CASE("a retried write is answered, not run, after a restart", "[retry]") {
  ReplicaSet set(1);
  const SentWrites writes(set.primary(), new_database());
  set.member(0).kill();
  set.member(0).start();
  writes.check_replay(set.primary());
  // After a clean shutdown there is no log to replay.
  set.member(0).restart();
  writes.check_replay(set.primary());
}

TEST_CASE("a retried write is answered, not run, by its chunk's next owner", "[retry]") {
  Cluster& cluster = shared_cluster();
  const std::string database = new_database();
  Client router = cluster.router().client();
  shard_at_zero(router, database);
  const SentWrites writes(cluster.router(), database);
  move_upper_chunk(router, database, "shard0");
  writes.check_replay(cluster.router(1));
  cluster.shard(0).primary().kill();
  cluster.shard(0).primary();
  writes.check_replay(cluster.router());
  move_upper_chunk(router, database, "shard1");
  writes.check_replay(cluster.router(1));
}

TEST_CASE("a batch that spanned two shards is not run again once they are one", "[retry]") {
  Cluster& cluster = shared_cluster();
  const std::string database = new_database();
  Client router = cluster.router().client();
  shard_at_zero(router, database);
  const Document insert = in_session(
      parse_json(R"({"insert": "c", "documents": [{"_id": 1}, {"_id": -1}, {"_id": 2}]})"),
      Uuid::generate());
  const RawConnection connection(cluster.router());
  const std::string outcome = outcome_of(connection.run(database, insert));
  move_upper_chunk(router, database, "shard0");
  CHECK(outcome_of(connection.run(database, insert)) == outcome);
  CHECK(router.collection(database, kCollection).count() == 3);
}

TEST_CASE("a write and its retries that arrive together run once", "[retry]") {
  constexpr int kRounds = 30;
  const Server& primary = shared_set().primary();
  const std::string database = new_database();
  const Uuid session = Uuid::generate();
  const Document increment = parse_json(
      R"({"update": "c", "updates": [{"q": {"_id": 0}, "u": {"$inc": {"n": 1}}, "upsert": true}]})");
  std::deque<RawConnection> connections;
  for (int i = 0; i < 4; ++i) connections.emplace_back(primary);
  for (int number = 1; number <= kRounds; ++number) {
    const std::string message = command_message(database, in_session(increment, session, number));
    for (const RawConnection& connection : connections) connection.send(message);
    for (const RawConnection& connection : connections) {
      REQUIRE(connection.receive().body["n"].identical(1));
    }
  }
  const Document late = connections.front().run(database, in_session(increment, session, 1));
  CHECK(reply_code(late) == ErrorCode::kTransactionTooOld);
  Client client = primary.client();
  CHECK(client.collection(database, kCollection).count(Document{{"n", kRounds}}) == 1);
}

TEST_CASE("a retryable write that a secondary refuses is labelled for retry", "[retry]") {
  const RawConnection secondary(shared_set().secondary());
  const Document reply = secondary.run("any", in_session(parse_json(kWrites[0]), Uuid::generate()));
  CHECK(reply_code(reply) == ErrorCode::kNotWritablePrimary);
  CHECK(reply["errorLabels"].identical(Array{"RetryableWriteError"}));
}

}  // namespace
}  // namespace ostraca::test
