#include <arpa/inet.h>
#include <netdb.h>
#include <unistd.h>

#include <charconv>
#include <climits>

#include "proto/error.h"
#include "server/net/endpoint.h"

namespace ostraca::net {
namespace {

constexpr std::uint16_t kDefaultPort = 27017;

[[noreturn]] void fail_address(std::string_view text, std::string_view problem) {
  fail(ErrorCode::kFailedToParse, "the address '{}' {}", text, problem);
}

// Returns getaddrinfo's status.
int look_up(const Address& address, int flags, std::vector<Endpoint>& found) {
  const addrinfo hints{.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  const int status =
      getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &list);
  if (status != 0) return status;
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(list, freeaddrinfo);
  for (const int family : {AF_INET, AF_INET6}) {
    for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
      if (entry->ai_family != family) continue;
      Endpoint& endpoint = found.emplace_back(Endpoint{.size = entry->ai_addrlen});
      std::memcpy(&endpoint.storage, entry->ai_addr, entry->ai_addrlen);
    }
  }
  return found.empty() ? EAI_NONAME : 0;
}

}  // namespace

Address Address::parse(std::string_view text) {
  std::string_view host = text.substr(0, text.find(':'));
  std::string_view rest = text.substr(host.size());
  if (text.starts_with('[')) {
    const std::size_t bracket = text.find(']');
    if (bracket == std::string_view::npos) fail_address(text, "lacks a closing bracket");
    host = text.substr(1, bracket - 1);
    rest = text.substr(bracket + 1);
  }
  if (host.empty() || host.find('\0') != std::string_view::npos) fail_address(text, "has no host");
  Address address{std::string(host), kDefaultPort};
  if (rest.empty()) return address;
  const char* end = rest.data() + rest.size();
  const auto [stop, problem] = std::from_chars(rest.data() + 1, end, address.port);
  if (rest.front() != ':' || problem != std::errc() || stop != end || address.port == 0) {
    fail_address(text, "needs a port from 1 to 65535");
  }
  return address;
}

std::string Address::to_string() const {
  if (host.find(':') != std::string::npos) return fmt::format("[{}]:{}", host, port);
  return fmt::format("{}:{}", host, port);
}

std::string host_name() {
  char name[HOST_NAME_MAX + 1] = {};
  return gethostname(name, HOST_NAME_MAX) == 0 ? name : "localhost";
}

Address Endpoint::to_address() const {
  char host[INET6_ADDRSTRLEN] = {};
  const char* bytes = reinterpret_cast<const char*>(&storage);
  if (storage.ss_family == AF_INET6) {
    const auto v6 = load<sockaddr_in6>(bytes);
    return {inet_ntop(AF_INET6, &v6.sin6_addr, host, sizeof host), ntohs(v6.sin6_port)};
  }
  const auto v4 = load<sockaddr_in>(bytes);
  return {inet_ntop(AF_INET, &v4.sin_addr, host, sizeof host), ntohs(v4.sin_port)};
}

std::vector<Endpoint> resolve(const Address& address, ErrorCode failure) {
  std::vector<Endpoint> found;
  if (address.host == "localhost") {
    look_up({"127.0.0.1", address.port}, AI_NUMERICHOST, found);
    look_up({"::1", address.port}, AI_NUMERICHOST, found);
    return found;
  }
  int status = look_up(address, AI_NUMERICHOST, found);
  if (status != 0) run_blocking([&] { status = look_up(address, 0, found); });
  if (status != 0) fail(failure, "cannot resolve {}: {}", address.host, gai_strerror(status));
  return found;
}

}  // namespace ostraca::net
