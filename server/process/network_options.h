#pragma once

#include <string_view>

#include "server/process/options.h"

// The options of TLS and of Unix domain sockets. All throw Error(InvalidOptions).
namespace ostraca {

// For the rows of the option table.
void set_tls_mode(Options& options, std::string_view value);
void set_disabled_protocols(Options& options, std::string_view value);
void set_socket_permissions(Options& options, std::string_view value);

template <auto kSide, auto kFile>
void set_tls_file(Options& options, std::string_view value) {
  options.tls.*kSide.*kFile = value;
}

template <auto kMember>
void switch_on_tls(Options& options, std::string_view) {
  options.tls.*kMember = true;
}

// Once all are read, and `parsed` is set: checks that they go together, and fills in what follows.
void finish_network_options(Options& options);

}  // namespace ostraca
