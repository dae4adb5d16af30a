#pragma once

#include <sys/socket.h>

#include <vector>

#include "server/net/socket.h"

namespace ostraca::net {

// What either end of a Unix domain socket is called.
inline constexpr std::string_view kUnixSocketName = "anonymous unix socket";

// An address as the kernel takes it.
struct Endpoint {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  int family() const { return storage.ss_family; }
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  Address to_address() const;
};

// At least one, with IPv4 first. Throws Error(failure) for an unknown host.
std::vector<Endpoint> resolve(const Address& address, ErrorCode failure);

}  // namespace ostraca::net
