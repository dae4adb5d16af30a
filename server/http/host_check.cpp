#include "server/http/host_check.h"

#include <arpa/inet.h>

#include <algorithm>

#include "proto/error.h"
#include "proto/namespace.h"
#include "server/net/socket.h"

namespace ostraca::http {
namespace {

std::string canonical(std::string_view name) {
  if (name.ends_with('.')) name.remove_suffix(1);
  return fold_case(name);
}

bool is_ip_address(const std::string& host) {
  in6_addr unused{};
  return ::inet_pton(AF_INET, host.c_str(), &unused) == 1 ||
         ::inet_pton(AF_INET6, host.c_str(), &unused) == 1;
}

}  // namespace

HostCheck::HostCheck(const Options& options) : names_{"localhost", canonical(net::host_name())} {
  for (const std::string& name : options.bind_hosts) names_.push_back(canonical(name));
  for (const std::string& name : options.http_hosts) names_.push_back(canonical(name));
}

bool HostCheck::allows(std::string_view host_header) const {
  if (host_header.empty()) return true;  // A load balancer's probe; every browser sends one.
  try {
    const std::string host = net::Address::parse(host_header).host;
    return is_ip_address(host) || std::ranges::count(names_, canonical(host)) > 0;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace ostraca::http
