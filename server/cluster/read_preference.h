#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <vector>

#include "proto/document.h"
#include "server/net/task.h"

namespace ostraca::cluster {

// Which members may serve a read. It refers to the bytes that it was parsed from.
struct ReadPreference {
  enum class Mode { kPrimary, kPrimaryPreferred, kSecondary, kSecondaryPreferred, kNearest };

  Mode mode = Mode::kPrimary;
  DocumentView tag_sets;  // An array. The first set that some member has decides.
  std::optional<std::chrono::seconds> max_staleness;
  bool hedged = false;  // Two members are asked, and the first answer counts.

  // From a $readPreference; an empty one means the primary. Throws Error.
  static ReadPreference parse(DocumentView document);
  std::string_view mode_name() const;
};

// The longest that a monitor goes without news from a healthy member.
inline constexpr std::chrono::seconds kMonitorInterval{5};

// What a member last said of itself.
struct MemberState {
  enum class Role { kUnusable, kPrimary, kSecondary };

  Role role = Role::kUnusable;
  Document tags;
  net::Duration round_trip{};
  net::Deadline heard_at;
  Date last_write;
};

// The positions of the members that suit equally well, by the drivers' rules of server selection.
// At most one member is a primary.
std::vector<std::size_t> suitable_members(std::span<const MemberState* const> members,
                                          const ReadPreference& preference);

}  // namespace ostraca::cluster
