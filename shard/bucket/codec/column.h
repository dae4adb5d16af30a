#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "shard/bucket/bucket.h"

// The values that one path has in a bucket's rows, without gaps, and their summary.
namespace ostraca::shard::codec {

// There is at least one value, and none is missing.
void put_column(std::span<const Value> values, Buffer& out);
void get_column(std::string_view bytes, std::size_t count, Column& out);
std::optional<query::NumberRun> get_summary(std::string_view bytes, std::size_t count);

}  // namespace ostraca::shard::codec
