#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/query/expression/calendar.h"

// Dates to and from text, with MongoDB's format specifiers.
namespace ostraca::query {

inline constexpr std::string_view kIsoFormat = "%Y-%m-%dT%H:%M:%S.%LZ";
inline constexpr std::string_view kIsoLocalFormat = "%Y-%m-%dT%H:%M:%S.%L";

void require_output_format(std::string_view format);
std::string format_date(Date date, std::string_view format, const Zone& zone);
std::string format_timestamp(ClusterTime time);

void require_input_format(std::string_view format);
// Without a format it reads ISO 8601, and dates such as "June 15, 2018 3:30 pm" and "6/15/2018".
// Throws Error(ConversionFailure).
Date parse_date(std::string_view text, std::optional<std::string_view> format, const Zone& zone);

}  // namespace ostraca::query
