#include "server/http/codec.h"

#include <array>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <iterator>
#include <utility>

#include "proto/error.h"

namespace ostraca::http {
namespace {

namespace beast = boost::beast::http;
using Parser = beast::request_parser<beast::empty_body>;

constexpr std::size_t kReadBytes = 4096;

// A page may load this server's own files and nothing else, and no text can become markup.
constexpr std::string_view kFixedHeaders =
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'\r\n"
    "X-Content-Type-Options: nosniff\r\n"
    "Cross-Origin-Resource-Policy: same-origin\r\n"
    "Referrer-Policy: no-referrer\r\n"
    "Cache-Control: no-store\r\n";

// What the standard demands of these statuses.
constexpr std::pair<Status, std::string_view> kStatusHeaders[] = {
    {Status::kUnauthorized, "WWW-Authenticate: Basic realm=\"Ostraca\", charset=\"UTF-8\"\r\n"},
    {Status::kMethodNotAllowed, "Allow: GET, HEAD\r\n"},
};

Request::Method method_of(beast::verb verb) {
  if (verb == beast::verb::get) return Request::Method::kGet;
  return verb == beast::verb::head ? Request::Method::kHead : Request::Method::kOther;
}

std::variant<Request, Response> to_request(const Parser& parser) {
  constexpr unsigned kHttp11 = 11;
  const auto& message = parser.get();
  if (!parser.is_done()) return Response::text(Status::kContentTooLarge, "No request has a body.");
  const std::string host(message[beast::field::host]);
  if (message.count(beast::field::host) > 1 || (host.empty() && message.version() >= kHttp11)) {
    return Response::text(Status::kBadRequest, "A request needs one Host header.");
  }
  const std::string target(message.target());
  const std::size_t mark = target.find('?');
  return Request{.method = method_of(message.method()),
                 .path = target.substr(0, mark),
                 .query = mark == std::string::npos ? "" : target.substr(mark + 1),
                 .host = host,
                 .authorization = std::string(message[beast::field::authorization]),
                 .keep_alive = message.version() >= kHttp11 && message.keep_alive()};
}

}  // namespace

bool RequestReader::await(net::Deadline deadline) { return !unread_.empty() || receive(deadline); }

std::variant<Request, Response> RequestReader::read(net::Deadline deadline) {
  Parser parser;
  parser.header_limit(kMaxRequestBytes);
  parser.body_limit(boost::none);
  // The parser's own limit starts afresh each time that it has taken some lines.
  for (std::size_t taken = 0;;) {
    boost::beast::error_code error;
    const std::size_t count = parser.put(boost::asio::buffer(unread_), error);
    unread_.erase(0, count);
    taken += count;
    const bool incomplete = error == beast::error::need_more;
    if (error == beast::error::header_limit ||
        taken + (incomplete ? unread_.size() : 0) > kMaxRequestBytes) {
      return Response::text(Status::kHeaderTooLarge, "The request is too long.");
    }
    if (error && !incomplete) return Response::text(Status::kBadRequest, "This is not HTTP/1.1.");
    if (parser.is_header_done()) return to_request(parser);
    if (!receive(deadline)) fail(ErrorCode::kHostUnreachable, "the request was cut short");
  }
}

void RequestReader::drain(net::Deadline deadline) {
  while (net::Clock::now() < deadline && receive(deadline)) unread_.clear();
}

bool RequestReader::receive(net::Deadline deadline) {
  std::array<char, kReadBytes> bytes;
  const std::size_t count = socket_.read_some(bytes, deadline);
  unread_.append(bytes.data(), count);
  return count > 0;
}

std::string encode(const Response& response, const Request& request) {
  const auto code = static_cast<unsigned>(response.status);
  std::string bytes =
      fmt::format("HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\n{}", code,
                  std::string(beast::obsolete_reason(beast::int_to_status(code))),
                  response.content_type, response.body.size(), kFixedHeaders);
  for (const auto& [status, header] : kStatusHeaders) {
    if (status == response.status) bytes += header;
  }
  bytes += request.keep_alive ? "\r\n" : "Connection: close\r\n\r\n";
  if (request.method != Request::Method::kHead) bytes += response.body;
  return bytes;
}

}  // namespace ostraca::http
