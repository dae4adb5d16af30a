#pragma once

#include "server/commands/query.h"

namespace ostraca {

// Adds the fields that end every reply to explain, from a shard or a router.
void end_explain_reply(Builder& reply, const Context& context, const Query& query);

}  // namespace ostraca
