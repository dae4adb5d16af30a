#include <filesystem>
#include <fstream>
#include <random>

#include "tests/cluster/knobs.h"
#include "tests/cluster/load.h"

namespace ostraca::test {
namespace {

constexpr ErrorCode kFull = ErrorCode::kOutOfDiskSpace;

// No disk has that much.
void make_low(const Server& server, bool is_low) {
  set_parameter(server, "minFreeDiskMB", is_low ? INT32_MAX : 0);
  Client client = server.client();
  poll_until("the disk to be looked at",
             [&] { return status_number(client, "diskSpace.low") == (is_low ? 1 : 0); });
}

ErrorCode try_insert(Collection& collection, DocumentView document = {}) {
  return thrown_code([&] { collection.insert_one(document); });
}

TEST_CASE("a low disk refuses what adds data, and nothing else", "[disk]") {
  Cluster cluster;
  Client client = cluster.client();
  shard_at_zero(client, "disk");
  Collection collection = client.collection("disk", kCollection);
  insert_range(collection, -10, 10, Document{{"a", 1}, {"b", 1}});
  const auto run = [&client](const std::string& command, DocumentView options = {}) {
    return reply_code(
        client.try_run("disk", parse_json(command), ReadPreference::kPrimary, options));
  };
  const Session session = client.start_session();
  const std::string retried =
      R"({"insert": "c", "documents": [{"_id": -50}], "txnNumber": {"$numberLong": "99"}})";
  REQUIRE(run(retried, session.options()) == ErrorCode::kOk);

  make_low(cluster.shard(0).primary(), true);
  make_low(cluster.config().primary(), true);
  CHECK(try_insert(collection, Document{{"_id", -100}}) == kFull);
  CHECK(try_insert(collection, Document{{"_id", 100}}) == ErrorCode::kOk);
  CHECK(run(retried, session.options()) == ErrorCode::kOk);
  CHECK(run(R"({"update": "c", "updates": [{"q": {"_id": -1}, "u": {"$inc": {"a": 1}}}]})") ==
        kFull);
  CHECK(run(R"({"update": "c", "updates": [{"q": {"_id": -1}, "u": {"$unset": {"b": 1}}}]})") ==
        ErrorCode::kOk);
  CHECK(run(R"({"createIndexes": "c", "indexes": [{"key": {"a": 1}, "name": "a"}]})") == kFull);
  CHECK(thrown_code([&] { move_upper_chunk(client, "disk", "shard0"); }) != ErrorCode::kOk);
  collection.delete_many(Document{{"a", 1}});
  CHECK(collection.count() == 2);
  CHECK(run(R"({"dropDatabase": 1})") == ErrorCode::kOk);

  make_low(cluster.shard(0).primary(), false);
  shard_at_zero(client, "disk");
  CHECK(try_insert(collection, Document{{"_id", -100}}) == ErrorCode::kOk);
}

TEST_CASE("a primary refuses writes once no majority has room", "[disk]") {
  ReplicaSet set;
  Server& primary = set.primary();
  std::vector<Server*> followers = set.servers();
  std::erase(followers, &primary);
  Client client = primary.client();
  Collection collection = client.collection("disk", kCollection);
  make_low(*followers[0], true);
  collection.insert_one({}, Document{{"writeConcern", Document{{"w", 3}}}});
  CHECK(try_insert(collection) == ErrorCode::kOk);
  make_low(*followers[1], true);
  poll_until("a refusal", [&] { return try_insert(collection) == kFull; });
  collection.delete_many({});
  make_low(*followers[0], false);
  poll_until("a write", [&] { return try_insert(collection) == ErrorCode::kOk; });
}

// A member whose data folder is a small file system that only its own mount namespace has.
class SmallDisk {
 public:
  SmallDisk() {
    if (run_program(with_disk({"/bin/true", "--dbpath", scratch_.path()})).status != 0) {
      SKIP("this machine gives an ordinary user no mount namespace");
    }
    Programs programs = Programs::ostraca();
    programs.shard.insert(programs.shard.end(), {"--cacheSizeGB", "0.05", "--oplogSize", "4",
                                                 "--setParameter", "minFreeDiskMB=24"});
    programs.shard = with_disk(programs.shard);
    single_.emplace(programs);
  }

  Server& server() { return single_->server(); }

  // As another program would.
  void take_all_room() {
    std::ofstream hog(hog_path(), std::ios::app);
    const std::string block(4096, 'x');
    for (int written = 0; hog << block << std::flush; ++written) REQUIRE(written < 25'000);
  }
  void give_room_back() { std::filesystem::remove(hog_path()); }

  // It does not compress.
  Document noise(int id) {
    std::string bytes(std::size_t{100} << 10, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random_());
    return {{"_id", id}, {"noise", Binary{bytes}}};
  }

 private:
  // The command ends with its data folder.
  static Flags with_disk(Flags command) {
    command.insert(
        command.begin(),
        {"/usr/bin/env", "unshare", "--map-root-user", "--mount", "sh", "-c",
         R"(for last; do :; done; mount -t tmpfs -o size=80m tmpfs "$last" && exec "$0" "$@")"});
    return command;
  }

  std::string hog_path() {
    return fmt::format("/proc/{}/root{}/hog", server().process().pid(), server().data_folder());
  }

  TemporaryFolder scratch_;
  std::optional<Single> single_;
  std::minstd_rand random_{1};
};

TEST_CASE_METHOD(SmallDisk, "a node that fills its disk stops short, and a drop makes room",
                 "[disk]") {
  Client client = server().client();
  Collection collection = client.collection("disk", kCollection);
  int stored = 0;
  ErrorCode code = ErrorCode::kOk;
  while ((code = try_insert(collection, noise(stored))) == ErrorCode::kOk) ++stored;
  CHECK(code == kFull);
  CHECK(stored > 200);
  CHECK(std::ssize(collection.find()) == stored);
  collection.delete_one({});

  client.run("disk", Document{{"drop", kCollection}});
  poll_until("the room to come back", [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    return status_number(client, "diskSpace.freeBytes") > 48 << 20;
  });
  poll_until("a write", [&] { return try_insert(collection) == ErrorCode::kOk; });
}

TEST_CASE_METHOD(SmallDisk, "a node survives another program that takes every last byte",
                 "[disk]") {
  Client client = server().client();
  Collection collection = client.collection("disk", kCollection);
  Collection spare = client.collection("disk", "spare");
  insert_range(spare, 0, 1000);
  int next_id = 0;
  for (; next_id < 50; ++next_id) collection.insert_one(noise(next_id));

  take_all_room();
  poll_until("a refusal", [&] {
    const ErrorCode code = try_insert(collection, noise(next_id));
    if (code == ErrorCode::kOk) ++next_id;
    return code == kFull;
  });
  spare.delete_many({});
  client.run("disk", Document{{"drop", "spare"}});

  // With the ballast gone too, a flush has to wait.
  client.admin(Document{{"fsync", 1}});
  take_all_room();
  const Pool pool(server().uri());
  Worker deleter(pool, Failures::kForbidden, [](Client& own, int round) {
    own.collection("disk", kCollection).delete_one(Document{{"_id", round % 10}});
    own.try_run("disk", Document{{"compact", kCollection}, {"force", true}});
  });
  poll_until("a wait for room", [&] {
    take_all_room();
    return server().process().log().find("Waiting for room") != std::string::npos;
  });
  CHECK(collection.find_one(Document{{"_id", 49}}));

  give_room_back();
  deleter.await_progress(10);
  deleter.finish();
  poll_until("a write", [&] { return try_insert(collection, noise(next_id)) == ErrorCode::kOk; });
  CHECK(collection.count() == next_id + 1 - 10);
  CHECK(client.run("disk", Document{{"validate", kCollection}})["valid"].truthy());
}

}  // namespace
}  // namespace ostraca::test
