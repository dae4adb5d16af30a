// Loads that must not exhaust a server; see tests/load/README.md.
#include <getopt.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>

#include "tests/load/soak.h"
#include "tests/load/trial.h"

namespace ostraca::test {
namespace {

constexpr std::string_view kUsage = R"(usage: ostraca-load [--small] [CASE[/SHAPE]...]
       ostraca-load soak [--minutes N]
  --small      Each case at a size that takes a second or two, and then a brief soak
  --minutes N  The soak's length (30)
Cases, of which all run by default:
)";

constexpr Seconds kBriefSoak{4};
constexpr Seconds kFullSoak = std::chrono::minutes(30);
constexpr std::string_view kShapeNames[] = {"alone", "routed", "replicated"};

struct Case {
  std::string_view name;
  Shape shape;
  void (*run)(Trial&);
  int memory_mebibytes = kMemoryMebibytes;

  std::string full_name() const {
    return fmt::format("{}/{}", name, kShapeNames[static_cast<std::size_t>(shape)]);
  }
};

using enum Shape;

constexpr Case kCases[] = {
    {"connections", kAlone, many_connections},
    {"connections", kRouted, many_connections},
    {"blocked-writers", kRouted, blocked_writers},
    {"deaf-sockets", kAlone, deaf_sockets},
    {"deaf-sockets", kRouted, deaf_sockets},
    {"idle-cursors", kAlone, idle_cursors},
    {"idle-cursors", kRouted, idle_cursors},
    {"write-flood", kAlone, write_flood, 2 * kMemoryMebibytes},
    {"write-flood", kRouted, write_flood, 2 * kMemoryMebibytes},
    {"write-flood", kReplicated, write_flood, 2 * kMemoryMebibytes},
    {"collections", kAlone, many_collections},
    {"collections", kRouted, many_collections},
    {"queue", kAlone, endless_queue},
    {"large-data", kAlone, large_data},
    {"series", kAlone, many_series},
};

int print_usage(int status) {
  fmt::print("{}", kUsage);
  for (const Case& one : kCases) fmt::print("  {}\n", one.full_name());
  return status;
}

bool report(std::string_view name, FunctionRef<bool()> run) {
  fmt::print("{}\n", name);
  std::fflush(stdout);
  bool passed = false;
  const double seconds = seconds_taken([&] {
    try {
      passed = run();
    } catch (const std::exception& error) {
      fmt::print("  {}\n", error.what());
    }
  });
  fmt::print("{} {} in {:.1f} s\n\n", name, passed ? "passed" : "FAILED", seconds);
  std::fflush(stdout);
  return passed;
}

bool run_case(const Case& one, bool is_small) {
  return report(one.full_name(), [&] {
    Trial trial(one.shape, one.memory_mebibytes, is_small);
    one.run(trial);
    return trial.passed();
  });
}

bool run_soak(Seconds length) {
  return report("soak", [length] { return soak(length); });
}

void allow_many_sockets() {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
}

int run(int argc, char** argv) {
  constexpr option kOptions[] = {{"small", no_argument, nullptr, 's'},
                                 {"minutes", required_argument, nullptr, 'm'},
                                 {"help", no_argument, nullptr, 'h'},
                                 {}};
  bool is_small = false;
  std::optional<Seconds> length;
  for (int letter = 0; (letter = getopt_long(argc, argv, "", kOptions, nullptr)) != -1;) {
    switch (letter) {
      case 's': is_small = true; break;
      case 'm': length = std::strtod(optarg, nullptr) * std::chrono::minutes(1); break;
      default: return print_usage(letter == 'h' ? EXIT_SUCCESS : EXIT_FAILURE);
    }
  }
  if (length && *length <= Seconds()) return print_usage(EXIT_FAILURE);
  const std::vector<std::string_view> names(argv + optind, argv + argc);
  const auto is_named = [](const Case& one, std::string_view name) {
    return name == one.name || name == one.full_name();
  };
  for (const std::string_view name : names) {
    const auto has_it = [&](const Case& one) { return is_named(one, name); };
    if (name != "soak" && std::ranges::none_of(kCases, has_it)) return print_usage(EXIT_FAILURE);
  }

  allow_many_sockets();
  bool passed = true;
  for (const Case& one : kCases) {
    const auto is_its = [&](std::string_view name) { return is_named(one, name); };
    if (names.empty() || std::ranges::any_of(names, is_its)) passed &= run_case(one, is_small);
  }
  if (std::ranges::count(names, "soak") > 0 || (names.empty() && is_small)) {
    passed &= run_soak(length.value_or(is_small ? kBriefSoak : kFullSoak));
  }
  return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace
}  // namespace ostraca::test

int main(int argc, char** argv) { return ostraca::test::run(argc, argv); }
