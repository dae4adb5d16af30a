#include "shard/bucket/codec/stream.h"

#include "proto/error.h"

namespace ostraca::shard::codec {

void fail_damaged() { fail(ErrorCode::kUnsupportedFormat, "a time-series bucket is damaged"); }

}  // namespace ostraca::shard::codec
