#pragma once

#include <cstddef>
#include <string>
#include <variant>

#include "server/http/message.h"
#include "server/net/socket.h"

// HTTP/1.1 as bytes. Boost.Beast stays in codec.cpp.
namespace ostraca::http {

// Of the request line and the headers together. No request has a body.
inline constexpr std::size_t kMaxRequestBytes = 16 << 10;

class RequestReader {
 public:
  explicit RequestReader(net::Socket& socket) : socket_(socket) {}

  // Waits for the first byte of a request. False once the peer has closed.
  bool await(net::Deadline deadline);
  // The request, or the refusal after which the connection must end. Throws as the socket does.
  std::variant<Request, Response> read(net::Deadline deadline);
  // Reads to the peer's close. Closing with bytes unread could destroy a response on its way.
  void drain(net::Deadline deadline);

 private:
  bool receive(net::Deadline deadline);

  net::Socket& socket_;
  std::string unread_;
};

// With the headers that keep a browser from misusing any response.
std::string encode(const Response& response, const Request& request);

}  // namespace ostraca::http
