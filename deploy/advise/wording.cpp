#include "deploy/advise/wording.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace ostraca::deploy::advise {
namespace {

constexpr std::pair<std::int64_t, std::string_view> kSizes[] = {
    {1 << 30, "GB"}, {1 << 20, "MB"}, {1 << 10, "KB"}};
constexpr std::pair<std::int64_t, std::string_view> kDurations[] = {
    {86'400'000, "day"}, {3'600'000, "hour"}, {60'000, "minute"}, {1000, "second"}};

}  // namespace

std::string grouped(double number) {
  std::string digits = fmt::format("{:.0f}", std::max(number, 0.0));
  for (auto at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(at, ",");
  return digits;
}

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", grouped(static_cast<double>(count)), noun, count == 1 ? "" : "s");
}

std::string percent(double part, double whole) {
  return fmt::format("{:.0f}%", 100 * part / whole);
}

std::string size_text(std::int64_t bytes) {
  for (const auto& [size, unit] : kSizes) {
    if (bytes < size) continue;
    return fmt::format("{:.1f} {}", static_cast<double>(bytes) / static_cast<double>(size), unit);
  }
  return counted(bytes, "byte");
}

std::string duration_text(std::int64_t millis) {
  for (const auto& [length, unit] : kDurations) {
    if (millis >= 2 * length || millis == length) return counted(millis / length, unit);
  }
  return grouped(static_cast<double>(millis)) + " ms";
}

std::string effort_text(const Effort& effort) {
  return fmt::format("{} examined {} documents or keys to return {}, in {}.",
                     counted(effort.whole_runs(), "profiled run"), grouped(effort.examined),
                     grouped(effort.returned),
                     duration_text(static_cast<std::int64_t>(effort.millis)));
}

}  // namespace ostraca::deploy::advise
