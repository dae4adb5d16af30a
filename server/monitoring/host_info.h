#pragma once

#include "proto/document.h"

namespace ostraca {

// The reply of hostInfo. `host` is this process's "name:port".
Document describe_host(std::string_view host);

// serverStatus's "mem" and "extra_info".
Document describe_memory();
Document describe_resource_use();

}  // namespace ostraca
