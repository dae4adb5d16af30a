#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "proto/function_ref.h"

// Finds and undoes one flipped bit. `is_whole` should test a strong checksum, so that other damage
// is never made to pass. Each returns the position of the byte that it has changed, if any.
namespace ostraca::replication {

inline constexpr int kFlipLocatorBits = 24;

// A Hamming code: a flipped bit changes it by that bit's position, as far as there is room.
std::uint32_t flip_locator(std::string_view bytes);

// `locator` is that of the bytes when they were whole.
std::optional<std::size_t> undo_flip(std::span<char> bytes, std::uint32_t locator,
                                     FunctionRef<bool()> is_whole);
// Tries every bit, so it is for a few bytes.
std::optional<std::size_t> undo_any_flip(std::span<char> bytes, FunctionRef<bool()> is_whole);

}  // namespace ostraca::replication
