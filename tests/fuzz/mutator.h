#pragma once

#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "proto/function_ref.h"
#include "tests/fuzz/target.h"

namespace ostraca::fuzz {

// Changes bytes in place, with no regard to what they mean.
using ByteMutator = FunctionRef<void(std::string&)>;
// One such change, for programs without libFuzzer.
void scramble(std::string& bytes, std::mt19937_64& random);

// An element of a document, at any depth.
struct Part {
  std::string_view parent;  // The name of the nearest field that holds it.
  Element element;
  bool is_in_array = false;
};

// Changes a document as a tree, so that the result is valid BSON and often a valid request. The
// operators, options and values that it knows are those of the seeds.
class DocumentMutator {
 public:
  explicit DocumentMutator(Seeds seeds);

  // Depends only on its arguments. Gives `input` back if it finds no change that fits.
  std::string mutate(std::string_view input, std::uint64_t seed, ByteMutator mutate_bytes) const;

 private:
  class Mutation;
  using Index = std::map<std::string_view, std::vector<Part>>;

  Seeds seeds_;
  std::vector<Part> parts_;
  std::vector<std::string_view> operators_;  // Each once, so that rare ones get their turn.
  Index by_name_;
  Index by_parent_;
};

}  // namespace ostraca::fuzz
