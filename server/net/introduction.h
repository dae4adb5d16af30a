#pragma once

#include <functional>
#include <string_view>

#include "proto/document.h"
#include "proto/function_ref.h"

namespace ostraca::net {

// Runs a command, which has no $db, on a new connection. Returns the reply, or throws its error.
using Exchange = FunctionRef<Document(std::string_view database, DocumentView command)>;

// Has every later connection to another node begin with `introduce`, which logs in. If it throws,
// so does the call that needed the connection. For the whole process; null ends it. Any thread.
void set_introduction(std::function<void(Exchange)> introduce);

}  // namespace ostraca::net
