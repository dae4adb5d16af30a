// Clients that are too many, too slow or too eager.
#include <deque>

#include "proto/json.h"
#include "tests/cluster/raw_connection.h"
#include "tests/load/trial.h"

namespace ostraca::test {
namespace {

using namespace std::chrono_literals;

using Crowd = std::deque<RawConnection>;

Crowd gather(Server& server, int count) {
  Crowd crowd;
  while (std::ssize(crowd) < count) {
    require_ok(crowd.emplace_back(server).run("admin", Document{{"hello", 1}}));
  }
  return crowd;
}

void ask(const Crowd& crowd, FunctionRef<Document(int)> command) {
  int number = 0;
  for (const RawConnection& one : crowd) one.send(command_message(kDatabase, command(number++)));
}

void await_answers(const Crowd& crowd) {
  for (const RawConnection& one : crowd) {
    const Document reply = one.receive().body;
    require_ok(reply);
    if (reply.has("writeErrors")) fail(ErrorCode::kOperationFailed, "{}", to_json(reply));
  }
}

Document find_by_id(const char* collection, int id) {
  return {{"find", collection}, {"filter", Document{{"_id", id}}}};
}

Document count_round(int id, Value comment = {}) {
  const Document statement{{"q", Document{{"_id", id}}},
                           {"u", parse_json(R"({"$inc": {"rounds": 1}})")}};
  return {{"update", "own"}, {"updates", Array{statement}}, {"comment", comment}};
}

// As ten minutes would.
void time_out_cursors(Trial& trial) {
  trial.entrance().client().admin(Document{{"setParameter", 1}, {"cursorTimeoutMillis", 1}});
}

}  // namespace

void many_connections(Trial& trial) {
  constexpr int kRounds = 3;
  constexpr int kLongBytes = 50 * kKibibyte;
  const int count = trial.size(10'000, 500);
  insert_noise(trial.collection("own"), 0, count, 200);
  insert_noise(trial.collection("long"), 0, 1, kLongBytes);
  Crowd crowd = gather(trial.entrance(), count);
  for (int round = 0; round < kRounds; ++round) {
    ask(crowd, [](int id) { return find_by_id("own", id); });
    await_answers(crowd);
    ask(crowd, [](int id) { return count_round(id); });
    await_answers(crowd);
  }
  // In time, each connection of a pool has carried a long request and a long reply.
  for (const RawConnection& one : crowd) {
    const Document filter{{"noise", Document{{"$ne", noise(kLongBytes)}}}};
    require_ok(one.run(kDatabase, Document{{"find", "long"}, {"filter", filter}}));
  }
  trial.show("MiB with all connected", resident_memory(trial.entrance()));
  crowd.clear();
  trial.expect("documents updated", trial.collection("own").count(Document{{"rounds", kRounds}}),
               count);
  trial.judge();
}

// All wait for one document that a transaction has written, whose commit must get past them. There
// are more bytes of them than a shard runs for one connection.
void blocked_writers(Trial& trial) {
  const int count = trial.size(10'000, 3000);
  const int bytes = trial.size(4, 15) * kKibibyte;
  insert_noise(trial.collection("own"), 0, 1, 1);
  Crowd crowd = gather(trial.entrance(), count);
  Session session = trial.client().start_session();
  session.start_transaction();
  trial.client().run(kDatabase, count_round(0), ReadPreference::kPrimary, session.options());
  ask(crowd, [bytes](int) { return count_round(0, noise(bytes)); });
  std::this_thread::sleep_for(1s);
  trial.show("CPU seconds to let them through", trial.cpu_taken([&] {
    session.commit_transaction();
    await_answers(crowd);
  }));
  crowd.clear();
  trial.expect("documents with every update",
               trial.collection("own").count(Document{{"rounds", count + 1}}), 1);
  trial.judge();
}

// Some ask for a full batch, some for one large document, and some for many short replies.
void deaf_sockets(Trial& trial) {
  insert_noise(trial.collection("many"), 0, 2000, 10 * kKibibyte);
  insert_noise(trial.collection("large"), 0, 1, 8 * kMebibyte);
  std::string short_ones;
  for (int id = 0; id < 500; ++id) short_ones += command_message(kDatabase, find_by_id("many", id));
  const std::string requests[] = {
      command_message(kDatabase, Document{{"find", "many"}, {"batchSize", 2000}}),
      command_message(kDatabase, find_by_id("large", 0)), short_ones};
  Crowd crowd;
  for (int count = trial.size(300, 9); count > 0; --count) {
    crowd.emplace_back(trial.entrance()).send(requests[crowd.size() % std::size(requests)]);
  }
  std::this_thread::sleep_for(trial.size(30, 1) * 1s);
  crowd.clear();
  time_out_cursors(trial);
  trial.judge();
}

// Each is opened on other write buffers and files than the last, since the data keeps changing.
void idle_cursors(Trial& trial) {
  constexpr int kDocuments = 5000;
  constexpr int kBytes = 4 * kKibibyte;
  constexpr std::string_view kQueries[] = {
      R"({"find": "read", "batchSize": 2})",
      R"({"find": "read", "batchSize": 2, "sort": {"_id": -1}})",
      R"({"aggregate": "read", "cursor": {"batchSize": 2}, "pipeline": [{"$set": {"a": 1}}]})"};
  insert_noise(trial.collection("read"), 0, kDocuments, kBytes);
  Session session = trial.client().start_session();
  const auto run = [&](DocumentView command) {
    return trial.client().run(kDatabase, command, ReadPreference::kPrimary, session.options());
  };
  const Document first = run(parse_json(kQueries[0]));
  for (int count = 0; count < trial.size(5000, 150); ++count) {
    run(parse_json(kQueries[static_cast<std::size_t>(count) % std::size(kQueries)]));
    if (count % 100 == 0) run(parse_json(R"({"find": "read", "sort": {"key": 1}})"));
    insert_noise(trial.collection("written"), count, count + 1, 100 * kKibibyte);
  }
  trial.show("MiB with all open", resident_memory(trial.primary()));

  std::size_t rows = batch_of(first).count();
  for (std::int64_t id = first["cursor"].as_document()["id"].to_long(); id != 0;) {
    const Document reply = run(Document{{"getMore", id}, {"collection", "read"}});
    rows += batch_of(reply).count();
    id = reply["cursor"].as_document()["id"].to_long();
  }
  trial.expect("rows of the oldest", static_cast<std::int64_t>(rows), kDocuments);
  time_out_cursors(trial);
  trial.judge();
}

// Single documents of up to 15 MiB, and batches as long.
void write_flood(Trial& trial) {
  struct Write {
    int documents;
    int bytes_each;
  };
  constexpr Write kWrites[] = {{1, 15 * kMebibyte},
                               {1, kMebibyte},
                               {15'000, kKibibyte},
                               {1, 4 * kMebibyte},
                               {50, 100 * kKibibyte}};
  const int kinds = std::ssize(kWrites);
  const int rounds = trial.size(30, 2);
  int documents = 0;
  for (const Write& write : kWrites) documents += rounds * write.documents;
  const auto write = [&](Client& client, int number) {
    const auto [count, bytes] = kWrites[number % kinds];
    std::vector<Document> batch;
    while (std::ssize(batch) < count) batch.push_back({{"noise", noise(bytes)}});
    client.collection(kDatabase, "flood").insert_many(batch);
  };
  // A pool of its own, so that the connections close.
  trial.show("CPU seconds", trial.cpu_taken([&] {
    share_out(Pool(trial.deployment().uri()), 64, rounds * kinds, write);
  }));
  trial.expect("documents", trial.collection("flood").count(), documents);
  trial.judge();
}

}  // namespace ostraca::test
