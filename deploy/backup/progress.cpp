#include "deploy/backup/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

namespace ostraca::deploy {
namespace {

constexpr std::chrono::milliseconds kBarInterval{100};
constexpr std::chrono::seconds kLineInterval{5};
constexpr int kBarColumns = 20;

}  // namespace

std::string describe_bytes(std::int64_t bytes) {
  if (bytes < 1000) return fmt::format("{} B", bytes);
  auto scaled = static_cast<double>(bytes) / 1000;
  std::string_view prefixes = "kMGTP";
  for (; scaled >= 1000 && prefixes.size() > 1; prefixes.remove_prefix(1)) scaled /= 1000;
  return fmt::format("{:.1f} {}B", scaled, prefixes.front());
}

std::string count_of(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

Tally Tally::of(std::span<const DocumentView> documents) {
  Tally tally{.documents = std::ssize(documents)};
  for (const DocumentView document : documents) tally.bytes += std::ssize(document.bytes());
  return tally;
}

std::string Tally::to_string() const {
  return fmt::format("{}, {}", count_of(documents, "document"), describe_bytes(bytes));
}

Progress::Progress(std::string_view label, std::int64_t total_documents)
    : label_(label),
      total_documents_(total_documents),
      on_terminal_(::isatty(STDOUT_FILENO) == 1) {}

Progress::~Progress() {
  if (line_is_open_) std::putchar('\n');
}

void Progress::add(Tally more) {
  done_ += more;
  if (net::Clock::now() - last_shown_ < (on_terminal_ ? kBarInterval : kLineInterval)) return;
  const std::int64_t percent = done_.documents * 100 / std::max<std::int64_t>(total_documents_, 1);
  show(static_cast<int>(std::min<std::int64_t>(percent, 99)));
}

void Progress::finish() {
  show(100);
  if (std::exchange(line_is_open_, false)) std::putchar('\n');
}

void Progress::show(int percent) {
  last_shown_ = net::Clock::now();
  const std::chrono::duration<double> elapsed = last_shown_ - began_;
  const std::string state =
      fmt::format("{:3}%  {}, {:.1f} s", percent, done_.to_string(), elapsed.count());
  if (!on_terminal_) return fmt::print("  {:<9} {}\n", label_, state);
  const std::string filled(static_cast<std::size_t>(percent * kBarColumns / 100), '#');
  fmt::print("\r  {:<9} [{:.<{}}] {}\033[K", label_, filled, kBarColumns, state);
  std::fflush(stdout);
  line_is_open_ = true;
}

}  // namespace ostraca::deploy
