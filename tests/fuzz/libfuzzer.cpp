// fuzz --target=NAME [--seeds=FOLDER] [libFuzzer's flags] [CORPUS... | FILE...]
// With no target it lists them. --seeds writes the seeds into that folder first.

#include <fmt/core.h>
#include <sys/time.h>

#include <csignal>
#include <cstdint>
#include <ctime>
#include <span>
#include <string>
#include <string_view>

#include "tests/fuzz/mutator.h"
#include "tests/support/machine.h"

extern "C" std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t max_size);

namespace ostraca::fuzz {
namespace {

constexpr std::size_t kMaxGrowthBytes = 16;
// Both count CPU time. libFuzzer's own timeout counts wall time, which a busy machine uses up.
constexpr itimerval kHang{.it_value = {.tv_sec = 20}};
// Slower inputs stay out of the corpus, where they and their offspring would take most of the time.
constexpr std::clock_t kSlowTicks = CLOCKS_PER_SEC / 100;

Target target;

const Seeds& seeds() {
  static const Seeds made = target.seeds();
  return made;
}

std::string_view find_flag(std::span<char*> arguments, std::string_view prefix) {
  for (const std::string_view argument : arguments) {
    if (argument.starts_with(prefix)) return argument.substr(prefix.size());
  }
  return {};
}

void mutate_bytes(std::string& bytes) {
  const std::size_t size = bytes.size();
  bytes.resize(size + kMaxGrowthBytes);
  bytes.resize(LLVMFuzzerMutate(bytes.data(), size, bytes.size()));
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* count, char*** values) {
  const std::span arguments(*values, *count);
  target = find_target(find_flag(arguments, "--target="));
  std::signal(SIGPROF, [](int) { expect(false, "an input ends, or can be interrupted"); });
  const std::string_view folder = find_flag(arguments, "--seeds=");
  if (folder.empty()) return 0;
  int number = 0;
  for (const std::string& seed : seeds()) {
    test::write_file(fmt::format("{}/seed-{}", folder, ++number), seed);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  ::setitimer(ITIMER_PROF, &kHang, nullptr);
  const std::clock_t start = std::clock();
  target.accepts({data, size});
  return std::clock() - start > kSlowTicks ? -1 : 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t max_size,
                                               unsigned seed) {
  if (target.input == Target::Input::kBytes) return LLVMFuzzerMutate(data, size, max_size);
  static const DocumentMutator mutator(seeds());
  const std::string result =
      mutator.mutate({data, size}, seed, [](std::string& bytes) { mutate_bytes(bytes); });
  return result.size() <= max_size ? result.copy(data, max_size) : size;
}

}  // namespace ostraca::fuzz
