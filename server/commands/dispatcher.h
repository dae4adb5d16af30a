#pragma once

#include "proto/wire.h"
#include "server/commands/context.h"

namespace ostraca {

// A reply is its body followed by the trailer's fields: "ok" and the times.
struct Reply {
  Document body;
  Document trailer;

  Document joined() const;
};

// Checks a command against its row, runs it, and turns whatever it throws into the reply.
Reply dispatch(Context& context, const wire::Message& request);

// For a request that could not be parsed.
Reply refuse(Context& context, const Error& error);

}  // namespace ostraca
