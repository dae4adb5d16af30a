#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "proto/arena.h"
#include "proto/function_ref.h"
#include "shard/bucket/codec/stream.h"

// Strings of bytes: each different one once, and every row's place among them. Many entries,
// such as the messages of a log, are compressed together.
namespace ostraca::shard::codec {

// There is at least one.
void put_dictionary(std::size_t count, FunctionRef<std::string_view(std::size_t)> string_at,
                    Buffer& out);

// Calls visit(entry) for each entry in order, and then gives each row's place. An entry
// refers to the reader's bytes or to the arena.
void get_dictionary(Reader& in, FunctionRef<void(std::string_view)> visit,
                    std::span<std::int64_t> places, Arena& arena);

}  // namespace ostraca::shard::codec
