#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tests/cluster/fixtures.h"

// A server's parameters and counters.
namespace ostraca::test {

inline void set_parameter(const Server& server, std::string_view name, std::int64_t value) {
  server.client().admin(Document{{"setParameter", 1}, {name, value}});
}

// At a dotted path of serverStatus. A boolean gives 0 or 1.
inline std::int64_t status_number(Client& client, std::string_view path) {
  const Document status = client.admin(Document{{"serverStatus", 1}});
  DocumentView section = status;
  for (std::size_t dot = 0; (dot = path.find('.')) != path.npos; path.remove_prefix(dot + 1)) {
    section = section[path.substr(0, dot)].as_document();
  }
  return section[path].is_number() ? section[path].to_long()
                                   : std::int64_t{section[path].as_bool()};
}

}  // namespace ostraca::test
