#include "server/commands/explain_reply.h"

#include "server/net/socket.h"
#include "server/query/shape.h"
#include "server/server.h"
#include "server/version.h"

namespace ostraca {

void end_explain_reply(Builder& reply, const Context& context, const Query& query) {
  const Document server{{"host", net::host_name()},
                        {"port", std::int32_t{context.server.options().port}},
                        {"version", kCompatibleVersion}};
  const Value budget =
      Value::narrowest(static_cast<std::int64_t>(query.environment.memory_budget_bytes));
  const Document parameters{{"internalDocumentSourceGroupMaxMemoryBytes", budget},
                            {"internalQueryMaxBlockingSortMemoryUsageBytes", budget}};
  reply.add("queryShapeHash", query::command_shape_hash(query.command, query.collection()));
  reply.add("command", query.command).add("serverInfo", server).add("serverParameters", parameters);
}

}  // namespace ostraca
