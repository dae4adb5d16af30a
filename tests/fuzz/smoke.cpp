// The driver of builds without libFuzzer.
//   fuzz                   runs each target on its seeds, and on the same mutations every time
//   fuzz TARGET FILE...    prints those inputs if they are documents, and runs the target on them

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <optional>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "proto/json.h"
#include "proto/validate.h"
#include "tests/fuzz/mutator.h"
#include "tests/support/machine.h"

namespace ostraca::fuzz {
namespace {

constexpr int kMutations = 3000;
constexpr int kMutationsOfOneSeed = 3;

void smoke(const Target& target) {
  fmt::print("{}: ", target.name);
  std::fflush(stdout);
  const Seeds seeds = target.seeds();
  const auto accepted = std::ranges::count_if(
      seeds, [&target](const std::string& seed) { return target.accepts(seed); });
  expect(accepted > std::ssize(seeds) / 2, "most seeds get past the parser");

  std::optional<DocumentMutator> mutator;
  if (target.input == Target::Input::kDocument) mutator.emplace(seeds);
  std::mt19937_64 random(1);
  const auto mutate_bytes = [&random](std::string& bytes) { scramble(bytes, random); };
  int mutants_accepted = 0;
  std::string input;
  for (int round = 0; round < kMutations; ++round) {
    if (round % kMutationsOfOneSeed == 0) input = seeds[random() % seeds.size()];
    if (mutator) {
      input = mutator->mutate(input, random(), mutate_bytes);
    } else {
      mutate_bytes(input);
    }
    mutants_accepted += target.accepts(input) ? 1 : 0;
  }
  fmt::print("accepted {} of {} seeds and {} of {} mutations\n", accepted, seeds.size(),
             mutants_accepted, kMutations);
}

void replay(const Target& target, const std::string& path) {
  const std::string input = test::read_file(path);
  if (target.input == Target::Input::kDocument) {
    fmt::print(stderr, "{}\n", to_json(validate_document(input)));
  }
  fmt::print("{}: {}\n", path, target.accepts(input) ? "accepted" : "refused");
}

}  // namespace
}  // namespace ostraca::fuzz

int main(int count, char** arguments) {
  using namespace ostraca::fuzz;
  if (count == 1) std::ranges::for_each(all_targets(), smoke);
  for (int file = 2; file < count; ++file) replay(find_target(arguments[1]), arguments[file]);
}
