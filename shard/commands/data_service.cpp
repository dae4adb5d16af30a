#include "shard/commands/data_service.h"

#include "server/commands/view_reading.h"
#include "shard/commands/reads.h"
#include "shard/commands/writes.h"

namespace ostraca::shard {

void LocalData::open(Context& context, Query& query) {
  open_through_view(context, query, [&](Query& read) { shard::open(engine_, context, read); });
}

Document LocalData::explain(Context& context, const Arguments& args, Query& query,
                            query::Verbosity verbosity) {
  return shard::explain(engine_, context, args, query, verbosity);
}

WriteResult LocalData::write(Context& context, const Arguments&, const WriteRequest& request) {
  return shard::write(engine_, context, request);
}

}  // namespace ostraca::shard
