#pragma once

#include <string>
#include <string_view>

#include "deploy/advise/facts.h"

// Quantities, as a report gives them.
namespace ostraca::deploy::advise {

std::string grouped(double number);                              // "12,345"
std::string counted(std::int64_t count, std::string_view noun);  // "1 run", "2 runs"
std::string percent(double part, double whole);
std::string size_text(std::int64_t bytes);
std::string duration_text(std::int64_t millis);
// "3 runs examined 6,000 documents or keys to return 30, in 12 ms."
std::string effort_text(const Effort& effort);

}  // namespace ostraca::deploy::advise
