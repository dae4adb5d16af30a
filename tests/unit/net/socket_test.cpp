#include <atomic>
#include <catch2/catch_test_macros.hpp>

#include "proto/limits.h"
#include "server/net/peer.h"
#include "server/net/stream.h"
#include "tests/unit/error_of.h"
#include "tests/unit/run_on.h"

namespace ostraca::test {
namespace {

using namespace std::chrono_literals;
using namespace net;

// More than the kernel buffers for one connection.
constexpr std::size_t kLargeBytes = std::size_t{12} << 20;

Deadline patiently() { return Clock::now() + 60s; }

// Two connected sockets. Made in a fiber.
struct Pair {
  Listener listener{{"127.0.0.1", 0}};
  Socket near = Socket::connect({"localhost", listener.port()}, patiently());
  Socket far = listener.accept();
};

std::string frame_of(std::size_t size) {
  std::string frame(size, static_cast<char>(size));
  store(frame.data(), static_cast<std::uint32_t>(size));
  return frame;
}

// Answers {echo: value}, each request in its own fiber. "hold" makes one wait for release(),
// "refuse" makes it fail, and "hangUp" ends the connection.
class EchoServer {
 public:
  EchoServer() {
    tasks_.spawn(loop_, [this] {
      while (true) {
        auto socket = std::make_shared<Socket>(listener_.accept());
        ++connections_;
        tasks_.spawn(loop_, [this, socket] { error_of([&] { serve(*socket); }); });
      }
    });
  }

  Address address() const { return {"127.0.0.1", listener_.port()}; }
  int connections() const { return connections_; }
  void release() { released_.set(); }

 private:
  void serve(Socket& socket) {
    FrameReader reader(socket, kMaxMessageBytes);
    BatchWriter writer(socket);
    TaskGroup requests;
    wire::Message message;
    for (auto frame = reader.next(); !frame.empty(); frame = reader.next()) {
      wire::parse(frame, message);
      if (message.body.has("hangUp")) return;
      if ((message.flags & wire::kMoreToCome) != 0) continue;
      requests.spawn(loop_, [this, &writer, id = message.header.request_id,
                             body = Document(message.body)] { answer(body, id, writer); });
    }
  }

  void answer(DocumentView request, std::int32_t id, BatchWriter& writer) {
    if (request.has("hold")) released_.wait();
    const Document reply{{"echo", request["echo"]}, {"ok", !request.has("refuse")}};
    wire::append_message(writer.output(), 0, id, {.body = reply});
    if (request.has("then")) writer.output().append(request["then"].as_string());
  }

  Loop loop_{"server"};
  Listener listener_{{"127.0.0.1", 0}};
  std::atomic<int> connections_ = 0;
  Event released_;
  TaskGroup tasks_;
};

struct PeerTest {
  ~PeerTest() { close_peer_connections(); }

  Call start(const Document& command) { return {server.address(), {.body = command}}; }

  EchoServer server;
  Loop loop{"client"};
};

TEST_CASE("addresses are parsed") {
  CHECK(Address::parse("db") == Address{"db", 27017});
  CHECK(Address::parse("[::1]:5") == Address{"::1", 5});
  CHECK(Address::parse("[::1]:5").to_string() == "[::1]:5");
  for (const char* text : {"", ":1", "a:", "a:0", "a:65536", "a:1x", "::1", "[::1", "[::1]5"}) {
    CHECK(error_of([&] { Address::parse(text); }) == ErrorCode::kFailedToParse);
  }
}

TEST_CASE("a port is listened on once") {
  const Listener first(Address{"127.0.0.1", 0});
  CHECK(error_of([&] { const Listener second(Address{"127.0.0.1", first.port()}); }) ==
        ErrorCode::kSocketException);
}

TEST_CASE("frames of any size arrive whole, however they are cut") {
  Loop loop("test");
  run_on(loop, [] {
    constexpr std::size_t kSizes[] = {4, 5, 2047, 2048, 2049, 70'000, kLargeBytes, 9, 300'000, 4};
    Pair pair;
    run_concurrently(2, [&](std::size_t side) {
      if (side == 0) {
        for (const char& byte : frame_of(10)) {
          pair.near.write({&byte, 1});
          yield();
        }
        BatchWriter writer(pair.near);
        for (const std::size_t size : kSizes) writer.output().append(frame_of(size));
        writer.wait_for_room(0);
        pair.near.shut_down();
        return;
      }
      FrameReader reader(pair.far, kLargeBytes);
      CHECK(reader.next() == frame_of(10));
      for (const std::size_t size : kSizes) CHECK((reader.next() == frame_of(size)));
      CHECK(reader.next().empty());
    });
  });
}

TEST_CASE("an impossible frame size is refused at once") {
  Loop loop("test");
  run_on(loop, [] {
    for (const std::uint32_t size : {3, 101}) {
      Pair pair;
      pair.near.write({reinterpret_cast<const char*>(&size), sizeof size});
      CHECK(error_of([&] { FrameReader(pair.far, 100).next(); }) == ErrorCode::kProtocolError);
    }
  });
}

TEST_CASE("a read that times out disturbs neither a write nor the next read") {
  Loop loop("test");
  run_on(loop, [] {
    Pair pair;
    FrameReader reader(pair.near, 100);
    run_concurrently(2, [&](std::size_t side) {
      if (side == 0) return pair.near.write(frame_of(kLargeBytes));
      CHECK(error_of([&] { reader.next(Clock::now() + 5ms); }) == ErrorCode::kNetworkTimeout);
      CHECK(FrameReader(pair.far, kLargeBytes).next().size() == kLargeBytes);
    });
    pair.far.write(frame_of(8));
    CHECK(reader.next() == frame_of(8));
  });
}

TEST_CASE("shutting a socket down fails its reader and its writer") {
  Loop loop("test");
  run_on(loop, [] {
    Pair pair;
    BatchWriter writer(pair.near);
    const std::function<void()> waits[] = {
        [&] { FrameReader(pair.near, 100).next(); },
        [&] {
          writer.output().append(frame_of(kLargeBytes));
          writer.wait_for_room(0);
        },
        [&] {
          sleep_for(5ms);
          pair.near.shut_down();
          pair.near.write("late");
        },
    };
    run_concurrently(std::size(waits), [&](std::size_t index) {
      CHECK(error_of(waits[index]) == ErrorCode::kHostUnreachable);
    });
  });
}

TEST_CASE("a detached socket joins another loop") {
  Loop first("first");
  Loop second("second");
  std::unique_ptr<Pair> pair;
  run_on(first, [&] {
    pair = std::make_unique<Pair>();
    pair->near.detach();
  });
  run_on(second, [&] {
    pair->far.write(frame_of(8));
    CHECK(FrameReader(pair->near, 100).next() == frame_of(8));
  });
}

TEST_CASE_METHOD(PeerTest, "calls share a connection for each size and are answered in any order") {
  run_on(loop, [&] {
    Call held = start({{"echo", "held"}, {"hold", true}});
    start({{"echo", "abandoned"}});
    run_concurrently(100, [&](std::size_t index) {
      const std::string text(index % 50 == 7 ? kLargeBytes : index, 'x');
      const Document reply = call(server.address(), Document{{"echo", text}}, patiently());
      CHECK(reply["echo"].identical(text));
    });
    CHECK_FALSE(held.ready(Clock::now() + 1ms));
    server.release();
    CHECK(held.wait()["echo"].identical("held"));
    CHECK(server.connections() == 2);
  });
}

TEST_CASE_METHOD(PeerTest, "a call's own failure leaves the connection open") {
  run_on(loop, [&] {
    const auto error_of_call = [&](const Document& command, Deadline deadline) {
      return error_of([&] { call(server.address(), command, deadline); });
    };
    CHECK(error_of_call({{"refuse", true}}, kNever) == ErrorCode::kUnknownError);
    CHECK(error_of_call({{"hold", true}}, Clock::now() + 5ms) == ErrorCode::kNetworkTimeout);
    CHECK(error_of_call({{"echo", std::string(kMaxMessageBytes, 'x')}}, kNever) ==
          ErrorCode::kBSONObjectTooLarge);
    CHECK(error_of_call({{"echo", 1}}, kNever) == ErrorCode::kOk);
    CHECK(error_of_call({{"echo", std::string(kLargeBytes, 'x')}}, kNever) == ErrorCode::kOk);
    CHECK(server.connections() == 2);
  });
}

TEST_CASE_METHOD(PeerTest, "a lost connection fails its calls, and the next call makes another") {
  const std::function<void()> losses[] = {
      [&] { start({{"hangUp", true}}); },
      [&] { disconnect(server.address()); },
      [&] { run_blocking([&] { disconnect(server.address()); }); },
      [] { run_blocking([] { close_peer_connections(); }); },
  };
  run_on(loop, [&] {
    for (const auto& lose : losses) {
      Call held = start({{"hold", true}});
      start({{"echo", 1}}).wait();
      lose();
      CHECK(error_of([&] { held.wait(patiently()); }) == ErrorCode::kHostUnreachable);
      CHECK(held.may_have_arrived());
    }
    CHECK(server.connections() == std::ssize(losses));
  });
}

TEST_CASE_METHOD(PeerTest, "a call that could not connect cannot have arrived") {
  const Address closed{"127.0.0.1", Listener(Address{"127.0.0.1", 0}).port()};
  run_on(loop, [&] {
    Call refused(closed, {});
    CHECK(error_of([&] { refused.wait(); }) == ErrorCode::kHostUnreachable);
    CHECK_FALSE(refused.may_have_arrived());
  });
}

TEST_CASE_METHOD(PeerTest, "opening a stream reads nothing beyond the reply") {
  run_on(loop, [&] {
    Socket socket = open_stream(server.address(), Document{{"then", frame_of(8)}}, patiently());
    CHECK(FrameReader(socket, 100).next(patiently()) == frame_of(8));
    CHECK(error_of([&] { open_stream(server.address(), Document{{"refuse", true}}, kNever); }) ==
          ErrorCode::kUnknownError);
  });
}

}  // namespace
}  // namespace ostraca::test
