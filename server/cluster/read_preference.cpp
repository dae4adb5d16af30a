#include "server/cluster/read_preference.h"

#include <algorithm>

#include "proto/compare.h"
#include "proto/error.h"
#include "proto/fields.h"

namespace ostraca::cluster {
namespace {

using Members = std::span<const MemberState* const>;
using Positions = std::vector<std::size_t>;
using Role = MemberState::Role;
using std::chrono::milliseconds;
using std::chrono::seconds;

// In the order of ReadPreference::Mode.
constexpr std::string_view kModeNames[] = {"primary", "primaryPreferred", "secondary",
                                           "secondaryPreferred", "nearest"};

constexpr seconds kLeastMaxStaleness{90};
constexpr seconds kGreatestMaxStaleness{INT32_MAX};
// Members this much slower than the nearest still count as near.
constexpr milliseconds kLatencyWindow{15};

std::optional<seconds> parse_max_staleness(const Fields& fields) {
  const seconds limit(fields.optional_count("maxStalenessSeconds").value_or(0));
  if (limit == seconds::zero()) return std::nullopt;
  if (limit < kLeastMaxStaleness || limit > kGreatestMaxStaleness) {
    fail(ErrorCode::kMaxStalenessOutOfRange, "maxStalenessSeconds must be from {} to {}",
         kLeastMaxStaleness.count(), kGreatestMaxStaleness.count());
  }
  return limit;
}

bool parse_hedge(const Fields& fields) {
  return fields.has("hedge") && Fields(fields.document("hedge"), "hedge").flag("enabled", true);
}

Positions with_role(Members members, Role role) {
  Positions found;
  for (std::size_t i = 0; i < members.size(); ++i) {
    if (members[i]->role == role) found.push_back(i);
  }
  return found;
}

// Against the primary, or with none, against the secondary that is furthest ahead.
milliseconds staleness(Members members, const MemberState& secondary) {
  milliseconds lag(0);
  for (const MemberState* other : members) {
    const milliseconds behind(other->last_write.millis - secondary.last_write.millis);
    if (other->role == Role::kPrimary) {
      const auto heard_later = duration_cast<milliseconds>(secondary.heard_at - other->heard_at);
      return behind + heard_later + kMonitorInterval;
    }
    if (other->role == Role::kSecondary) lag = std::max(lag, behind);
  }
  return lag + kMonitorInterval;
}

bool has_tags(const MemberState& member, DocumentView wanted) {
  for (const auto& [name, value] : wanted) {
    if (!equal(member.tags[name], value)) return false;
  }
  return true;
}

Positions with_tags(Members members, Positions candidates, DocumentView tag_sets) {
  if (tag_sets.empty()) return candidates;
  Positions tagged;
  for (const Element& wanted : tag_sets) {
    for (const std::size_t i : candidates) {
      if (has_tags(*members[i], wanted.value.as_document())) tagged.push_back(i);
    }
    if (!tagged.empty()) break;
  }
  return tagged;
}

Positions narrow(Members members, Positions candidates, const ReadPreference& preference) {
  std::erase_if(candidates, [&](std::size_t i) {
    return preference.max_staleness && members[i]->role == Role::kSecondary &&
           staleness(members, *members[i]) > *preference.max_staleness;
  });
  candidates = with_tags(members, std::move(candidates), preference.tag_sets);
  net::Duration nearest = net::Duration::max();
  for (const std::size_t i : candidates) nearest = std::min(nearest, members[i]->round_trip);
  std::erase_if(candidates,
                [&](std::size_t i) { return members[i]->round_trip - nearest > kLatencyWindow; });
  return candidates;
}

}  // namespace

ReadPreference ReadPreference::parse(DocumentView document) {
  if (document.empty()) return {};
  const Fields fields(document, "$readPreference");
  const std::string_view name = fields.string("mode");
  const auto* const found = std::find(std::begin(kModeNames), std::end(kModeNames), name);
  if (found == std::end(kModeNames)) {
    fail(ErrorCode::kFailedToParse, "Could not parse $readPreference mode '{}'", name);
  }
  const ReadPreference preference{.mode = static_cast<Mode>(found - kModeNames),
                                  .tag_sets = fields.array_or_empty("tags"),
                                  .max_staleness = parse_max_staleness(fields),
                                  .hedged = parse_hedge(fields)};
  bool selective = preference.max_staleness.has_value();
  for (const DocumentView tags : fields.documents("tags")) selective = selective || !tags.empty();
  if (selective && preference.mode == Mode::kPrimary) {
    fail(ErrorCode::kBadValue, "The read preference primary takes no tags or maxStalenessSeconds");
  }
  if (preference.hedged && preference.mode == Mode::kPrimary) {
    fail(ErrorCode::kInvalidOptions, "A read of the primary cannot be hedged");
  }
  return preference;
}

std::string_view ReadPreference::mode_name() const {
  return kModeNames[static_cast<std::size_t>(mode)];
}

std::vector<std::size_t> suitable_members(Members members, const ReadPreference& preference) {
  using enum ReadPreference::Mode;
  Positions primary = with_role(members, Role::kPrimary);
  if (preference.mode == kPrimary || (preference.mode == kPrimaryPreferred && !primary.empty())) {
    return primary;
  }
  Positions candidates = with_role(members, Role::kSecondary);
  if (preference.mode == kNearest) {
    candidates.insert(candidates.end(), primary.begin(), primary.end());
  }
  candidates = narrow(members, std::move(candidates), preference);
  if (candidates.empty() && preference.mode == kSecondaryPreferred) return primary;
  return candidates;
}

}  // namespace ostraca::cluster
