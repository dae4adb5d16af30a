#include "server/commands/staging.h"

#include "proto/error.h"
#include "proto/hex.h"

namespace ostraca {

StagingRequest StagingRequest::decode(const Arguments& args) {
  const std::int64_t step = args.integer("step");
  if (step < 0 || step > static_cast<int>(Step::kAbandon)) {
    fail(ErrorCode::kBadValue, "{} has no step {}", kName, step);
  }
  return {args.collection(), args.uuid("uuid"), static_cast<Step>(step),
          args.document_or_empty("timeseries")};
}

Document StagingRequest::encode() const {
  return {{kName, target.collection()},
          {"uuid", uuid},
          {"step", static_cast<int>(step)},
          {"timeseries", time_series},
          {"$db", target.database()}};
}

Namespace staging_name(std::string_view database, Uuid uuid) {
  return {database, "tmp.agg_out." + to_hex(Value(uuid).bytes())};
}

void fail_sharded_target(const Namespace& target) {
  fail(ErrorCode{28769}, "$out cannot replace {}, which is sharded or has been moved",
       target.full());
}

}  // namespace ostraca
