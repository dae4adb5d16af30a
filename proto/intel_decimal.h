#pragma once

// The configuration must come before the functions.
// clang-format off
#include <bid_conf.h>
#include <bid_functions.h>
// clang-format on

#include "proto/scalars.h"

// For the few .cpp files that call Intel's decimal library directly.
namespace ostraca::decimal {

inline BID_UINT128 to_bid(Decimal number) { return {{number.low, number.high}}; }
inline Decimal from_bid(BID_UINT128 number) { return {number.w[0], number.w[1]}; }

}  // namespace ostraca::decimal
