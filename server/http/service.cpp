#include "server/http/service.h"

#include <deque>
#include <map>
#include <string>

#include "server/http/codec.h"
#include "server/http/host_check.h"
#include "server/http/login.h"
#include "server/log.h"
#include "server/server.h"

namespace ostraca::http {
namespace {

constexpr int kMaxConnections = 128;
// The rest serve one request each, so that idle browsers cannot shut out a health check.
constexpr int kMaxKeptConnections = kMaxConnections / 2;
constexpr std::chrono::seconds kIdleLimit{30};
constexpr std::chrono::seconds kRequestLimit{5};
constexpr std::chrono::seconds kHandlerLimit{10};
constexpr std::chrono::seconds kResponseLimit{10};
constexpr std::chrono::seconds kLingerLimit{1};

net::Deadline after(net::Duration duration) { return net::Clock::now() + duration; }

struct Page {
  Audience audience;
  Service::Handler handler;
};

}  // namespace

// All its fibers are on one loop.
struct Service::Impl {
  void accept_from(net::Listener& listener) {
    while (true) {
      // A std::function must be copyable, and a socket is not.
      auto socket = std::make_shared<net::Socket>(listener.accept());
      if (connections >= kMaxConnections) continue;
      ++connections;
      tasks.spawn(server.background_loop(), [this, socket] {
        try {
          converse(*socket);
        } catch (const std::exception& failure) {
          log::debug("An HTTP connection ended: {}", failure.what());
        }
        --connections;
      });
    }
  }

  void converse(net::Socket& socket) {
    RequestReader reader(socket);
    for (net::Duration patience = kRequestLimit; reader.await(after(patience));
         patience = kIdleLimit) {
      std::variant<Request, Response> read = reader.read(after(kRequestLimit));
      if (const Response* refusal = std::get_if<Response>(&read)) {
        socket.write(encode(*refusal, {}), after(kResponseLimit));
        return reader.drain(after(kLingerLimit));
      }
      Request& request = std::get<Request>(read);
      request.keep_alive = request.keep_alive && connections <= kMaxKeptConnections;
      const Response response = respond(request, socket);
      socket.write(encode(response, request), after(kResponseLimit));
      if (!request.keep_alive) return;
      net::cooperate();
    }
  }

  Response respond(const Request& request, const net::Socket& socket) {
    if (!host_check.allows(request.host)) {
      return Response::text(Status::kMisdirected,
                            "This server does not go by that name; add it with --httpHosts.");
    }
    if (request.method == Request::Method::kOther) {
      return Response::text(Status::kMethodNotAllowed, "These pages are read-only.");
    }
    const auto page = pages.find(request.path);
    if (page == pages.end()) return Response::text(Status::kNotFound, "There is no such page.");
    try {
      const net::TimeLimit limit(after(kHandlerLimit), ErrorCode::kExceededTimeLimit);
      if (page->second.audience != Audience::kAnyone) {
        if (std::optional<Response> refusal = check_login(server, request, socket)) return *refusal;
      }
      return page->second.handler(request);
    } catch (const Error& error) {
      const bool is_clients_fault = error.code() == ErrorCode::kBadValue;
      return Response::text(is_clients_fault ? Status::kBadRequest : Status::kUnavailable,
                            error.what());
    } catch (const std::exception& failure) {
      log::error("The page {} failed: {}", request.path, failure.what());
      return Response::text(Status::kInternalError, "The page failed; see the server's log.");
    }
  }

  Server& server;
  const HostCheck host_check;
  std::map<std::string, Page, std::less<>> pages;
  int connections = 0;
  std::deque<net::Listener> listeners;
  net::TaskGroup tasks;
};

Service::Service(Server& server) : impl_(new Impl{server, HostCheck(server.options())}) {}
Service::~Service() = default;

void Service::add(std::string_view path, Audience audience, Handler handler) {
  INVARIANT(impl_->pages.emplace(path, Page{audience, std::move(handler)}).second);
}

void Service::start() {
  const Options& options = impl_->server.options();
  if (options.http_port == 0) return;
  for (const std::string& host : options.bind_hosts) {
    const net::Address address{host, options.http_port};
    net::Listener& listener = impl_->listeners.emplace_back(address);
    impl_->tasks.spawn(impl_->server.background_loop(),
                       [this, &listener] { impl_->accept_from(listener); });
    log::info("Serving HTTP on {}", address.to_string());
  }
}

void Service::stop() {
  impl_->tasks.stop();
  impl_->listeners.clear();
}

}  // namespace ostraca::http
