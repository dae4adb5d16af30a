#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <string_view>

#include "proto/bytes.h"
#include "shard/replication/state_machine.h"

namespace ostraca::replication {

// Names a data folder, not a host. A wiped member comes back under a new id, so the votes and
// acknowledgements that it has forgotten are never taken for its own.
enum class ServerId : std::uint64_t {};
inline constexpr ServerId kNobody{0};

// A duration, or a time on the monotonic clock.
using Millis = std::int64_t;
inline constexpr Millis kNoTime = std::numeric_limits<Millis>::max();

// The term of the empty log. No leader ever has it.
inline constexpr Term kFirstTerm = 1;

struct Vote {
  Term term = kFirstTerm;
  ServerId candidate = kNobody;

  bool operator==(const Vote&) const = default;
};

enum class EntryKind : std::uint8_t { kData, kMembership };

// Copies share the bytes.
struct Entry {
  // What an entry is charged beyond its payload, so that limits in bytes also bound counts.
  static constexpr std::size_t kOverheadBytes = 64;

  Index index = 0;
  Term term = 0;
  EntryKind kind = EntryKind::kData;
  std::string_view payload;
  std::shared_ptr<const Buffer> owner;

  static Entry make(EntryKind kind, Buffer bytes) {
    auto owner = std::make_shared<const Buffer>(std::move(bytes));
    const std::string_view payload = owner->view();
    return {.kind = kind, .payload = payload, .owner = std::move(owner)};
  }
  std::size_t weight() const { return payload.size() + kOverheadBytes; }
};

}  // namespace ostraca::replication
