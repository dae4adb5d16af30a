#include "tests/faults/checkers/changes.h"

#include <algorithm>
#include <map>
#include <set>

namespace ostraca::test {
namespace {

void check_order(const ChangeStream& stream, Anomalies& anomalies) {
  std::map<std::int64_t, std::int64_t> versions;
  const ChangeEvent* previous = nullptr;
  for (const ChangeEvent& event : stream.events) {
    if (previous != nullptr && (event.time < previous->time || event.token <= previous->token)) {
      anomalies.add("out of order", "the token {} came after {}", event.token, previous->token);
    }
    previous = &event;
    const std::int64_t before = std::exchange(versions[event.document], event.version);
    if (event.version == before + 1) continue;
    anomalies.add("wrong version", "version {} of document {} came after {}, at {}", event.version,
                  event.document, before, event.token);
  }
}

void check_delivery(std::span<const MarkedWrite> writes, const ChangeStream& stream,
                    Anomalies& anomalies) {
  std::map<std::int64_t, std::uint64_t> unclaimed;  // The time of each mark.
  for (const ChangeEvent& event : stream.events) {
    if (unclaimed.emplace(event.mark, event.time).second) continue;
    anomalies.add("duplicate", "change {} came again, at {}", event.mark, event.token);
  }
  for (const auto& [attempt, marks] : writes) {
    if (attempt.failed()) continue;
    std::multiset<std::uint64_t> times;
    for (const std::int64_t mark : marks) {
      if (const auto found = unclaimed.extract(mark)) times.insert(found.mapped());
    }
    if (stream.complete && times.size() < marks.size() && (attempt.done() || !times.empty())) {
      anomalies.add("missing", "{} of the {} changes from {} on came, of the write {}",
                    times.size(), marks.size(), marks.front(), describe(attempt));
    }
    if (!times.empty() && *times.begin() != *times.rbegin()) {
      anomalies.add("split transaction", "the changes from {} on have several times",
                    marks.front());
    }
  }
  for (const auto& [mark, time] : unclaimed) {
    anomalies.add("phantom", "change {} came, but failed or was never made", mark);
  }
}

void check_same(const ChangeStream& first, const ChangeStream& second, Anomalies& anomalies) {
  const auto [one, other] = std::ranges::mismatch(
      first.events, second.events, [](const ChangeEvent& left, const ChangeEvent& right) {
        return left.mark == right.mark && left.token == right.token;
      });
  if (one == first.events.end() || other == second.events.end()) return;
  anomalies.add("streams differ", "one has change {} at {} where another has {} at {}", one->mark,
                one->token, other->mark, other->token);
}

}  // namespace

Anomalies check_changes(std::span<const MarkedWrite> writes,
                        std::span<const ChangeStream> streams) {
  Anomalies anomalies;
  for (const ChangeStream& stream : streams) {
    check_order(stream, anomalies);
    check_delivery(writes, stream, anomalies);
    for (const ChangeStream* other = streams.data(); other != &stream; ++other) {
      check_same(*other, stream, anomalies);
    }
  }
  return anomalies;
}

}  // namespace ostraca::test
