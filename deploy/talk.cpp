#include "deploy/talk.h"

#include <exception>

#include "proto/error.h"
#include "server/net/peer.h"
#include "server/net/sync.h"

namespace ostraca::deploy {
namespace {

constexpr std::chrono::seconds kHelloLimit{2};

}  // namespace

void run_in_fiber(FunctionRef<void()> work) {
  std::exception_ptr failure;
  net::Event done;
  net::Loop loop("deploy");
  net::TaskGroup tasks;
  tasks.spawn(loop, [&] {
    try {
      work();
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    done.set();
  });
  done.wait();
  tasks.stop();
  net::close_peer_connections();
  if (failure) std::rethrow_exception(failure);
}

std::optional<Document> try_hello(const Node& node) {
  try {
    return net::call(node.address, Document{{"hello", 1}, {"$db", "admin"}},
                     net::Clock::now() + kHelloLimit);
  } catch (const Error& error) {
    if (!is_retryable(error.code())) throw;
    return std::nullopt;
  }
}

}  // namespace ostraca::deploy
