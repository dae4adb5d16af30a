#include <algorithm>
#include <catch2/generators/catch_generators.hpp>
#include <deque>

#include "server/process/resources.h"
#include "tests/cluster/knobs.h"
#include "tests/cluster/load.h"
#include "tests/cluster/raw_connection.h"

namespace ostraca::test {
namespace {

using namespace std::chrono_literals;

constexpr int kMegabyte = 1 << 20;

Document text_of(int bytes) {
  return {{"text", std::string(static_cast<std::size_t>(bytes), 'x')}};
}

// The clients talk to a router, or to its shard.
struct Overload {
  Overload() {
    set_parameter(server, "stalledClientMillis", 300 * kSlowdown);
    cluster.router().client().collection("load", "first").insert_one({});
  }

  std::int64_t status(const std::string& name) {
    return status_number(client, "memoryLimits." + name);
  }

  Cluster cluster{{.shards = 1}};
  Server& server = GENERATE(true, false) ? cluster.router() : cluster.shard(0).primary();
  Client client = server.client();
  Collection collection = client.collection("load", kCollection);
};

// The memory for replies holds none of these, and the disk takes one.
struct DeafReaders : Overload {
  static constexpr int kBytes = 15 * kMegabyte;  // Far more than the kernel's buffers take.

  DeafReaders() {
    insert_range(collection, 0, 1, text_of(kBytes));
    set_parameter(server, "messageMemoryBytes", kMegabyte / 8);
  }

  void add_spooled() {
    deaf.emplace_back(server).send(find);
    poll_until("a reply to be spooled",
               [&] { return status("spooledReplies.bytes") > 0 && status("replies.bytes") == 0; });
  }

  void add_held() {
    deaf.emplace_back(server).send(find);
    poll_until("a reply to be held", [&] { return status("replies.bytes") > kBytes; });
  }

  const std::string find = command_message("load", Document{{"find", kCollection}});
  std::deque<RawConnection> deaf;
};

TEST_CASE_METHOD(DeafReaders, "an unread reply waits on disk, and holds up nobody", "[overload]") {
  add_spooled();
  std::this_thread::sleep_for(500ms * kSlowdown);
  CHECK(client.collection("load", "first").find().size() == 1);
  const Document reply = deaf.front().receive().body;
  CHECK(batch_of(reply).front().value.as_document()["text"].as_string() ==
        std::string(kBytes, 'x'));
  CHECK(status("stalledConnectionsClosed") == 0);
}

TEST_CASE_METHOD(DeafReaders, "a client that does not read is cut off once others need its room",
                 "[overload]") {
  add_spooled();
  add_held();
  CHECK(collection.find().size() == 1);
  CHECK(status("stalledConnectionsClosed") > 0);
  CHECK_FALSE(deaf.back().try_receive());
  deaf.clear();
  poll_until("all to be given back",
             [&] { return status("replies.bytes") + status("spooledReplies.bytes") == 0; });
}

TEST_CASE_METHOD(DeafReaders, "a transaction ends while unread replies hold up other commands",
                 "[overload]") {
  Session session = client.start_session();
  session.start_transaction();
  client.collection("load", "first").insert_one({}, session.options());
  add_spooled();
  add_held();
  session.commit_transaction();
  CHECK(status("stalledConnectionsClosed") == 0);
}

TEST_CASE_METHOD(Overload, "batches shrink while memory for replies is short", "[overload]") {
  insert_range(collection, 0, 40, text_of(kMegabyte / 10));
  set_parameter(server, "messageMemoryBytes", kMegabyte);
  CHECK(client.run_to_end("load", Document{{"find", kCollection}}).size() >= 4);
  CHECK(collection.find().size() == 40);
  const Document single =
      client.run("load", Document{{"find", kCollection}, {"singleBatch", true}});
  CHECK(batch_of(single).count() == 40);
}

TEST_CASE_METHOD(Overload, "a flood of large writes is taken a few at a time", "[overload]") {
  constexpr int kLimit = 3 * kMegabyte;
  set_parameter(server, "messageMemoryBytes", kLimit);
  // It is given all the room, and keeps the others waiting until it is cut off.
  const RawConnection half_sent(server);
  half_sent.send(command_message("load", text_of(kLimit - 1000)).substr(0, kMegabyte));
  poll_until("the room to be taken", [&] { return status("requests.bytes") > 0; });

  const Pool pool(with_option(
      server.uri(), GENERATE("directConnection=true", "directConnection=true&compressors=zlib")));
  std::deque<Worker> writers;
  for (int writer = 0; writer < 12; ++writer) {
    writers.emplace_back(pool, Failures::kForbidden, [](Client& own, int round) {
      if (round >= 3) return std::this_thread::sleep_for(10ms);
      own.collection("load", kCollection).insert_one(text_of(kMegabyte));
    });
  }
  std::int64_t most = 0;
  poll_until("the writes", [&] {
    most = std::max(most, status("requests.bytes"));
    return std::ranges::all_of(writers,
                               [](const Worker& writer) { return writer.succeeded() >= 3; });
  });
  for (Worker& writer : writers) writer.finish();
  CHECK(most <= kLimit);
  CHECK(collection.count() == 36);
  CHECK_FALSE(half_sent.try_receive());
}

TEST_CASE("a router's small requests go past large ones that a shard has stopped reading",
          "[overload]") {
  // As much as a shard runs for one connection.
  constexpr int kWrites = 16;
  constexpr int kBytes = 8 * kMegabyte;
  Cluster cluster({.shards = 1});
  Server& router = cluster.router();
  for (Server* server : cluster.servers())
    set_parameter(*server, "messageMemoryBytes", 4 * kWrites * kBytes);
  Client client = router.client();
  Collection collection = client.collection("load", kCollection);
  insert_range(collection, 0, 1);
  Session session = client.start_session();
  session.start_transaction();
  collection.delete_one(Document{{"_id", 0}}, session.options());

  // A router deals its connections out among its loops. These all get the transaction's.
  const int loops = usable_cores();
  const auto loop_of = [loops](DocumentView hello) {
    return hello["connectionId"].to_long() % loops;
  };
  const Document hello{{"hello", 1}};
  const std::int64_t loop = loop_of(client.admin(hello));
  const Document statement{{"q", Document{{"_id", 0}}}, {"u", text_of(kBytes)}};
  const std::string update =
      command_message("load", Document{{"update", kCollection}, {"updates", Array{statement}}});
  std::deque<RawConnection> writers;
  while (writers.size() <= kWrites) {
    const RawConnection& writer = writers.emplace_back(router);
    if (loop_of(writer.run("admin", hello)) == loop) {
      writer.send(update);
    } else {
      writers.pop_back();
    }
  }
  Client shard = cluster.shard(0).primary().client();
  poll_until("the writes to wait", [&] {
    return status_number(shard, "memoryLimits.requests.bytes") >= kWrites * kBytes;
  });

  session.commit_transaction();
  for (const RawConnection& writer : writers) {
    const Document reply = writer.receive().body;
    CHECK(reply_code(reply) == ErrorCode::kOk);
    CHECK_FALSE(reply["writeErrors"].truthy());
  }
  CHECK(router.process().log().find("did not answer in time") == std::string::npos);
}

TEST_CASE("writers wait for followers that cannot apply, if the majority needs them",
          "[overload]") {
  ReplicaSet set({.flags = {"--setParameter", "enableTestCommands=1", "--setParameter",
                            fmt::format("maxApplyLagBytes={}", kMegabyte)}});
  Server& primary = set.primary();
  std::vector<Server*> followers = set.servers();
  std::erase(followers, &primary);
  Client client = primary.client();
  Collection collection = client.collection("load", kCollection);
  const auto write_megabytes = [&](int count, int patience_millis) {
    const Document options{
        {"writeConcern", Document{{"w", "majority"}, {"wtimeout", patience_millis}}}};
    return thrown_code([&] {
      for (int piece = 0; piece < 4 * count; ++piece)
        collection.insert_one(text_of(kMegabyte / 4), options);
    });
  };

  set_fail_point(*followers[0], "rsSyncApplyStop", R"({"mode": "alwaysOn"})");
  CHECK(write_megabytes(4, 0) == ErrorCode::kOk);
  set_fail_point(*followers[1], "rsSyncApplyStop", R"({"mode": "alwaysOn"})");
  CHECK(write_megabytes(4, 2000) == ErrorCode::kWriteConcernTimeout);
  CHECK(collection.count() <= 16 + 5);
  CHECK(&set.primary() == &primary);

  for (const Server* follower : followers)
    set_fail_point(*follower, "rsSyncApplyStop", R"({"mode": "off"})");
  collection.insert_one({}, Document{{"writeConcern", Document{{"w", 3}}}});
}

}  // namespace
}  // namespace ostraca::test
