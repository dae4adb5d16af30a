#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/process/options.h"

namespace ostraca::http {

// Stops DNS rebinding: a page whose owner points its name at this server still sends that name as
// the Host. So only the names that the operator knows this server by are served. An IP address
// cannot be rebound, and the port says nothing, since it may be mapped.
class HostCheck {
 public:
  explicit HostCheck(const Options& options);

  bool allows(std::string_view host_header) const;

 private:
  std::vector<std::string> names_;
};

}  // namespace ostraca::http
