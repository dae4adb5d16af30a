#pragma once

#include <optional>
#include <string_view>

namespace ostraca::auth {

// A way to log in.
enum class Mechanism { kX509, kScramSha1, kScramSha256 };

// In the order of Mechanism.
inline constexpr std::string_view kMechanismNames[] = {"MONGODB-X509", "SCRAM-SHA-1",
                                                       "SCRAM-SHA-256"};
inline constexpr Mechanism kScramMechanisms[] = {Mechanism::kScramSha1, Mechanism::kScramSha256};

constexpr std::string_view name_of(Mechanism mechanism) {
  return kMechanismNames[static_cast<std::size_t>(mechanism)];
}

// For a set of them.
constexpr unsigned bit_of(Mechanism mechanism) { return 1U << static_cast<unsigned>(mechanism); }

constexpr std::optional<Mechanism> find_mechanism(std::string_view name) {
  for (std::size_t index = 0; index < std::size(kMechanismNames); ++index) {
    if (kMechanismNames[index] == name) return static_cast<Mechanism>(index);
  }
  return std::nullopt;
}

}  // namespace ostraca::auth
