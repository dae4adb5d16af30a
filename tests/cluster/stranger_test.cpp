#include <thread>

#include "tests/cluster/knobs.h"
#include "tests/cluster/raw_connection.h"
#include "tests/cluster/secured.h"

namespace ostraca::test {
namespace {

constexpr std::chrono::milliseconds kLoginTimeout{100 * kSlowdown};

std::string ping_of(std::size_t bytes) {
  return command_message("admin", Document{{"ping", 1}, {"comment", std::string(bytes, 'x')}});
}

bool is_answered(const Server& server, std::string_view message) {
  const RawConnection connection(server);
  connection.send(message);
  return connection.try_receive().has_value();
}

TEST_CASE("before login, messages are small", "[auth][limits]") {
  const KeyFile key;
  Single single(key.programs());
  const Server& server = single.server();
  CHECK(is_answered(server, ping_of(16'000)));
  CHECK_FALSE(is_answered(server, ping_of(17'000)));
  const auto compressed = [](std::size_t bytes) {
    return wire::compress_message(ping_of(bytes), wire::Compressor::kZlib);
  };
  CHECK(is_answered(server, compressed(16'000).view()));
  CHECK_FALSE(is_answered(server, compressed(1'000'000).view()));
  const Document multiplex{{"_multiplex", 1}};
  CHECK_FALSE(is_answered(
      server, command_message("admin", multiplex, wire::kMoreToCome) + ping_of(17'000)));

  Client owner = server.client();
  create_user(owner, "writer", R"(["readWriteAnyDatabase"])");
  const Document large{{"text", std::string(1'000'000, 'x')}};
  log_in(server, "writer").collection("limits", kCollection).insert_one(large);
}

TEST_CASE("before login, time is short", "[auth][limits]") {
  const KeyFile key;
  Single single(key.programs());
  const Server& server = single.server();
  Client owner = server.client();
  const std::int64_t connections = status_number(owner, "connections.totalCreated");
  owner.admin(Document{{"setParameter", 1}, {"loginTimeoutMillis", kLoginTimeout.count()}});
  CHECK_FALSE(is_answered(server, ""));
  CHECK_FALSE(is_answered(server, ping_of(0).substr(0, 20)));

  // As a driver's monitor is.
  const RawConnection quiet(server);
  quiet.run("admin", Document{{"hello", 1}});
  std::this_thread::sleep_for(3 * kLoginTimeout);
  quiet.run("admin", Document{{"hello", 1}});
  CHECK_FALSE(quiet.try_receive());
  // The owner has been silent for longer, on the same connection.
  CHECK(status_number(owner, "connections.totalCreated") == connections + 3);
}

}  // namespace
}  // namespace ostraca::test
