#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <string_view>

namespace ostraca::test {

// How far a figure may rise and still be the same: by this factor, and then by this much.
struct Tolerance {
  double factor = 1;
  double slack = 0;

  double above(double figure) const { return figure * factor + slack; }
};

// Prints figures, and remembers whether any was past its limit. Thread-safe.
class Verdict {
 public:
  static void show(std::string_view what, double figure) { show(what, {&figure, 1}); }
  static void show(std::string_view what, std::span<const double> figures);
  void at_most(std::string_view what, double figure, double limit);
  void expect(std::string_view what, std::int64_t found,
              std::int64_t expected);  // Silent if equal.

  // These take a figure for each period of a steady load. The first few may be a warm-up.
  // For sizes, which rise and fall in cycles, and leap when other work starves a compaction: the
  // last third's median is no higher than the first half's highest.
  void size_levels_off(std::string_view what, std::span<const double> peaks, Tolerance tolerance);
  // For times, which other work on the machine can only lengthen: the last third's best is no
  // worse than is usual in the first half.
  void time_levels_off(std::string_view what, std::span<const double> times, Tolerance tolerance);

  bool passed() const { return passed_; }

 private:
  void judge(std::string_view what, std::span<const double> shown, double figure, double limit);

  std::atomic<bool> passed_ = true;
};

// By how much these times have grown, as time_levels_off() sees it. At least 1.
double slowdown(std::span<const double> times);

}  // namespace ostraca::test
