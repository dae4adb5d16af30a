#include "tests/load/verdict.h"

#include <algorithm>
#include <cstdio>
#include <string>

#include "tests/load/gauges.h"

namespace ostraca::test {
namespace {

std::string format_figure(double figure) {
  return fmt::format("{:.{}f}", figure, figure < 10 ? 2 : 0);
}

void print_line(std::string_view what, std::string_view figures) {
  fmt::print("  {:<46}{}\n", what, figures);
  std::fflush(stdout);
}

std::string format_periods(std::span<const double> figures) {
  std::string text;
  for (const double figure : figures) text += fmt::format("{:>7}", format_figure(figure));
  return text;
}

double median(std::span<const double> figures) {
  return quantile({figures.begin(), figures.end()}, 0.5);
}
double early_median(std::span<const double> times) { return median(times.first(times.size() / 2)); }
double late_best(std::span<const double> times) {
  return std::ranges::min(times.last(times.size() / 3));
}

}  // namespace

void Verdict::show(std::string_view what, std::span<const double> figures) {
  print_line(what, format_periods(figures));
}

void Verdict::judge(std::string_view what, std::span<const double> shown, double figure,
                    double limit) {
  const bool is_within = figure <= limit;
  print_line(what, fmt::format("{}   limit {}{}", format_periods(shown), format_figure(limit),
                               is_within ? "" : "   FAILED"));
  if (!is_within) passed_ = false;
}

void Verdict::expect(std::string_view what, std::int64_t found, std::int64_t expected) {
  if (found == expected) return;
  print_line(what, fmt::format("{} instead of {}   FAILED", found, expected));
  passed_ = false;
}

void Verdict::at_most(std::string_view what, double figure, double limit) {
  judge(what, {&figure, 1}, figure, limit);
}

void Verdict::size_levels_off(std::string_view what, std::span<const double> peaks,
                              Tolerance tolerance) {
  const double late = median(peaks.last(peaks.size() / 3));
  const double limit = tolerance.above(std::ranges::max(peaks.first(peaks.size() / 2)));
  judge(what, peaks, late, limit);
}

void Verdict::time_levels_off(std::string_view what, std::span<const double> times,
                              Tolerance tolerance) {
  judge(what, times, late_best(times), tolerance.above(early_median(times)));
}

double slowdown(std::span<const double> times) {
  return std::max(1.0, late_best(times) / early_median(times));
}

}  // namespace ostraca::test
