#include <sys/stat.h>
#include <unistd.h>

#include <boost/algorithm/string/replace.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <csignal>
#include <filesystem>
#include <map>

#include "proto/fields.h"
#include "tests/cluster/load.h"
#include "tests/cluster/local_cluster.h"
#include "tests/cluster/raw_connection.h"
#include "tests/support/certificates.h"

namespace ostraca::test {
namespace {

using Catch::Matchers::ContainsSubstring;

// An orphan stays a zombie if nothing reaps it, as in many containers.
bool has_exited(int pid) {
  std::string stat;
  thrown_code([&] { stat = read_file(fmt::format("/proc/{}/stat", pid)); });
  return stat.empty() || stat.find(") Z ") != std::string::npos;
}

TEST_CASE("SIGTERM stops a busy server promptly, and its data stays", "[process]") {
  Single single;
  Server& server = single.server();
  const std::string database = new_database();
  WriteLoad load(single.uri(), database, Failures::kAllowed);
  // None of these may hold up the shutdown.
  const RawConnection idle(server);
  const RawConnection with_cursor(server);
  with_cursor.run(database, Document{{"find", kCollection}, {"batchSize", 1}});
  const RawConnection half_sent(server);
  half_sent.send(command_message(database, Document{{"ping", 1}}).substr(0, 20));

  const Clock::time_point began = Clock::now();
  server.process().signal(SIGTERM);
  CHECK(server.process().wait() == 0);
  CHECK(Seconds(Clock::now() - began).count() < 3 * kSlowdown);
  server.start();
  load.finish_and_check();
}

TEST_CASE("a server that cannot start says why", "[process]") {
  const Server& running = shared_single().server();
  const Ports port;
  const std::string free_port = std::to_string(port.first());
  const TemporaryFolder folder;
  const auto start = [&](const std::string& on_port, const std::string& path, Flags more = {}) {
    more.insert(more.end(), {"--port", on_port, "--dbpath", path});
    return run("ostraca-shard", more);
  };

  check_failure(start(free_port, running.data_folder()), 100, "DBPathInUse");
  const Flags fork{"--fork", "--logpath", folder.path() + "/log"};
  check_failure(start(free_port, running.data_folder(), fork), 100, "DBPathInUse");
  const std::string busy_port = std::to_string(running.port());
  check_failure(start(busy_port, folder.path()), 48, busy_port);
  check_failure(start(free_port, folder.path(), {"--bind_ip_all"}), 2, "--noauth");
  check_failure(start(free_port, folder.path(), {"--keyFile", folder.path()}), 2, "key file");
  check_failure(start(free_port, folder.path(), {"--setParameter", "unheardOf=1"}), 2, "unheardOf");
  write_file(folder.path() + "/WiredTiger", "");
  check_failure(start(free_port, folder.path()), 62, "MongoDB");
  running.client().collection(new_database(), kCollection).insert_one(Document{});
}

TEST_CASE("a server starts with a negative slowms, which chooses every command", "[process]") {
  Programs programs = Programs::ostraca();
  programs.shard.emplace_back("--slowms=-1");
  Single single(programs);
  const Document setting = single.server().client().admin(Document{{"profile", -1}});
  CHECK(setting["slowms"].to_long() == -1);
}

TEST_CASE("a forked server listens when its parent returns, and obeys shutdown", "[process]") {
  const Ports port;
  const TemporaryFolder folder;
  const std::string file = folder.path() + "/server.yaml";
  write_file(file, fmt::format("net: {{port: {0}}}\n"
                               "storage: {{dbPath: {1}/data}}\n"
                               "systemLog: {{destination: file, path: {1}/log}}\n"
                               "processManagement: {{fork: true, pidFilePath: {1}/pid}}\n",
                               port.first(), folder.path()));
  const Finished parent = run("ostraca-shard", {"-f", file});
  INFO(parent.output);
  REQUIRE(parent.status == 0);
  struct Daemon {
    int pid;
    ~Daemon() {
      if (!has_exited(pid)) ::kill(pid, SIGKILL);
    }
  } const daemon{std::stoi(read_file(folder.path() + "/pid"))};

  Client client = Client::direct(fmt::format("127.0.0.1:{}", port.first()));
  client.collection(new_database(), kCollection).insert_one(Document{});
  thrown_code([&] { client.admin(Document{{"shutdown", 1}}); });  // No reply is promised.
  poll_until("the server to exit", [&] { return has_exited(daemon.pid); });
  CHECK_THAT(read_file(folder.path() + "/log"), ContainsSubstring("Shut down cleanly"));
}

TEST_CASE_METHOD(LocalCluster, "ostraca up, status and down run a cluster", "[process]") {
  const Clock::time_point began = Clock::now();
  CHECK_THAT(succeed("up", {"--port", port()}), ContainsSubstring("mongosh " + uri()));
  Client(uri()).collection("shop", kCollection).insert_one(Document{});
  const Seconds first_write = Clock::now() - began;
  fmt::print("from nothing to the first write: {:.2f} s\n", first_write.count());
  CHECK(first_write.count() < 3 * kSlowdown);
  const Document shards = Client(uri()).admin(Document{{"listShards", 1}});
  CHECK(Fields(shards, "listShards").documents("shards").size() == 2);
  poll_until("a healthy status", [&] { return ostraca("status").status == 0; });

  std::map<std::string, int> before = pids();
  REQUIRE(before.size() == 10);
  const int victim = before.extract("shard1-0").mapped();
  ::kill(victim, SIGKILL);
  poll_until("the member to die", [&] { return pids() == before && has_exited(victim); });
  check_failure(ostraca("status"), 1, "stopped");
  CHECK_THAT(succeed("up"), ContainsSubstring("started 1 of 10"));
  std::map<std::string, int> after = pids();
  CHECK(after.erase("shard1-0") == 1);
  CHECK(after == before);

  CHECK_THAT(succeed("down"), ContainsSubstring("Stopped 10"));
  check_failure(ostraca("status"), 1, "down");
  CHECK_THAT(succeed("down"), ContainsSubstring("not running"));
  check_failure(ostraca("up", {"--shards", "1"}), 2, "--shards 2");
  succeed("up");
  CHECK(Client(uri()).collection("shop", kCollection).count() == 1);
}

TEST_CASE_METHOD(LocalCluster, "ostraca up checks its TLS flags and keeps them", "[process][tls]") {
  Authority root("root");
  const auto flags = [&](const CertificateRequest& request) {
    return Flags{"--port",
                 port(),
                 "--shards=1",
                 "--members=1",
                 "--tlsMode=requireTLS",
                 "--tlsCAFile",
                 root.path(),
                 "--tlsCertificateKeyFile",
                 root.issue(request).path,
                 "--tlsCertificateKeyFilePassword=a \"b\": #c"};
  };
  check_failure(ostraca("up", flags({.hosts = "DNS:db.invalid"})), 2, "does not name that host");
  check_failure(ostraca("up", flags({.purposes = "serverAuth"})), 2, "certificate purpose");
  CHECK_THAT(succeed("up", flags({.password = "a \"b\": #c"})), ContainsSubstring("--tlsCAFile"));
  check_failure(ostraca("up", {"--tlsMode=disabled"}), 2, "ostraca down");
  succeed("down");
  succeed("up");
  succeed("status");

  const auto ping = [&](const std::string& options) {
    return thrown_code(
        [&] { Client::direct("127.0.0.1:" + port(), options).admin(Document{{"ping", 1}}); });
  };
  CHECK(ping("") != ErrorCode::kOk);
  CHECK(ping(fmt::format("tlsCAFile={}&tlsCertificateKeyFile={}", root.path(),
                         root.issue().path)) == ErrorCode::kOk);
}

TEST_CASE("a Unix domain socket is private, and outlives no server", "[process]") {
  const TemporaryFolder folder;
  Server server(Programs::ostraca(), Role::kShard, {"--unixSocketPrefix", folder.path()});
  server.wait_until_listening();
  server.kill();
  server.start();
  const std::string path = fmt::format("{}/mongodb-{}.sock", folder.path(), server.port());
  CHECK(std::filesystem::status(path).permissions() == std::filesystem::perms::owner_all);
  Client client = Client::direct(boost::replace_all_copy(path, "/", "%2F"));
  client.admin(Document{{"ping", 1}});

  const TemporaryFolder data;
  const Ports port;
  check_failure(run("ostraca-shard", {"--dbpath", data.path(), "--bind_ip", "localhost," + path,
                                      "--port", std::to_string(port.first())}),
                48, path);
  thrown_code([&] { client.admin(Document{{"shutdown", 1}}); });
  CHECK(server.process().wait() == 0);
  CHECK_FALSE(std::filesystem::exists(path));
}

TEST_CASE_METHOD(LocalCluster, "every file of a cluster is private to its owner", "[process]") {
  namespace fs = std::filesystem;
  const mode_t mask = ::umask(0);
  succeed("up", {"--port", port(), "--shards=1", "--members=1"});
  ::umask(mask);
  succeed("down");
  int files = 0;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder())) {
    INFO(entry.path());
    CHECK((entry.status().permissions() & ~fs::perms::owner_all) == fs::perms::none);
    ++files;
  }
  CHECK(files > 10);
}

TEST_CASE_METHOD(LocalCluster, "ostraca up grows a running cluster", "[process]") {
  succeed("up", {"--port", port(), "--shards", "1", "--members", "1"});
  CHECK_THAT(succeed("up", {"--shards", "3"}), ContainsSubstring("started 2 of 5"));
  CHECK(Client(uri()).collection("config", "shards").count() == 3);
  CHECK_THAT(succeed("up"), ContainsSubstring("started 0 of 5"));
}

TEST_CASE_METHOD(LocalCluster, "a failed ostraca up leaves nothing running", "[process]") {
  check_failure(ostraca("status"), 1, "no cluster");
  check_failure(ostraca("up", {"--members", "0"}), 2, "--members");
  check_failure(ostraca("up", {"--port", port(), "--username", "ann"}), 2,
                "--username needs --auth");
  const std::string busy_port = std::to_string(shared_single().server().port());
  check_failure(ostraca("up", {"--port", busy_port}), 1, "needs port " + busy_port);

  // One node cannot start. Once it can, the first start resumes with the flags that it had.
  const std::string node = folder() + "/shard1-0";
  REQUIRE(::mkdir(node.c_str(), 0700) == 0);
  write_file(node + "/WiredTiger", "");
  check_failure(ostraca("up", {"--port", port(), "--members", "1"}), 1, "MongoDB's files");
  CHECK(pids().empty());
  REQUIRE(::unlink((node + "/WiredTiger").c_str()) == 0);
  succeed("up");
  CHECK(pids().size() == 4);

  // As if that start had been interrupted just before it could record its success.
  write_file(folder() + "/cluster.json",
             fmt::format(R"({{"port": {}, "shards": 2, "members": 1}})", port()));
  succeed("up");
  Client(uri()).collection("shop", kCollection).insert_one(Document{});
}

}  // namespace
}  // namespace ostraca::test
