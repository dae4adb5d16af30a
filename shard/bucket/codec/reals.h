#pragma once

#include <span>

#include "shard/bucket/codec/stream.h"

// Most doubles began as short decimals, or lie a rounding error from one. Each is stored as an
// integer over the column's power of ten, and a correction to the bits of that quotient. The
// correction is mostly 0, is 1 for 45.211999999999996, and is large for a NaN or -0, so there are
// no exceptions to keep apart. Other columns are stored as the integers that their bits spell.
namespace ostraca::shard::codec {

// There is at least one number.
void put_reals(std::span<const double> numbers, Buffer& out);
void get_reals(Reader& in, std::span<double> numbers);

// One number, in few bytes if it has few decimal or binary digits.
void put_real(double number, Buffer& out);
double get_real(Reader& in);

}  // namespace ostraca::shard::codec
