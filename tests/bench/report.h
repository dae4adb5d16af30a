#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tests/bench/row.h"

namespace ostraca::test {

// How one system did in one shape.
struct Results {
  std::string system;
  bool is_ostraca = false;
  bool debug_build = false;
  bool sharded = false;
  std::map<const Row*, Measurement> measured;
  std::map<const Row*, std::string> failures;
  std::optional<std::int64_t> elections;
};

// At least three significant digits, with commas between thousands.
std::string format_number(double number);
std::string format_time(std::optional<double> seconds);
std::string format_value(const Row& row, const Measurement& measured);

// Prints one shape as Markdown. Ostraca's ratio is against the best peer in each row.
void print_report(const std::vector<const Row*>& rows, const std::vector<Results>& systems);

// Prints one system's server CPU for each operation, by the number of shards.
void print_scale_out(std::string_view load, const std::vector<const Row*>& rows,
                     const std::map<int, Results>& by_shards);

}  // namespace ostraca::test
