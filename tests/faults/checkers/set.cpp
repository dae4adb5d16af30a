#include "tests/faults/checkers/set.h"

#include <algorithm>
#include <set>

namespace ostraca::test {
namespace {

using Read = SetHistory::Read;

void check_contents(const SetHistory& history, const Read& read, Anomalies& anomalies) {
  std::map<std::int64_t, std::int64_t> holders;
  std::optional<std::int64_t> previous;
  for (const std::int64_t id : read.elements) {
    const auto found = history.elements.find(id);
    if (std::exchange(previous, id) == id) {
      anomalies.add("duplicate", "the read {} saw {} twice", describe(read.attempt), id);
    } else if (found == history.elements.end() ||
               !found->second.add.may_precede(read.attempt.end)) {
      anomalies.add("phantom", "the read {} saw {}, which was refused or never added",
                    describe(read.attempt), id);
    } else if (const auto key = found->second.unique_key;
               key && !holders.emplace(*key, id).second) {
      anomalies.add("not unique", "{} and {} share the key {}", holders[*key], id, *key);
    }
  }
}

// `reads` are in the order of their starts.
void check_element(std::int64_t id, const SetHistory::Element& element,
                   const std::vector<Read>& reads, Anomalies& anomalies) {
  Tick added = element.add.acknowledged();
  Tick removed = element.remove.acknowledged();
  for (const auto& [attempt, elements] : reads) {
    if (std::ranges::binary_search(elements, id)) {
      added = std::min(added, attempt.end);
      if (attempt.start < removed) continue;
      return anomalies.add("revived", "the read {} saw {}, which was gone by {}", describe(attempt),
                           id, removed);
    }
    if (attempt.start < added) continue;
    if (!element.remove.may_precede(attempt.end)) {
      const bool returns = std::ranges::binary_search(reads.back().elements, id);
      return anomalies.add(returns ? "stale read" : "lost", "the read {} missed {}, added {}",
                           describe(attempt), id, describe(element.add));
    }
    removed = std::min(removed, attempt.end);
  }
}

// How many of the ticks lie before each tick.
Watermark running_count(std::vector<Tick> ticks) {
  std::ranges::sort(ticks);
  std::vector<std::pair<Tick, std::int64_t>> counts;
  for (const Tick tick : ticks) counts.emplace_back(tick, counts.size() + 1);
  return Watermark(std::move(counts));
}

}  // namespace

Anomalies check_set(const SetHistory& history) {
  Anomalies anomalies;
  std::vector<Read> reads = history.reads;
  std::ranges::sort(reads, {}, [](const Read& read) { return read.attempt.start; });
  for (Read& read : reads) {
    std::ranges::sort(read.elements);
    check_contents(history, read, anomalies);
  }
  for (const auto& [id, element] : history.elements) check_element(id, element, reads, anomalies);
  return anomalies;
}

Anomalies check_counter(const std::vector<CounterOperation>& history) {
  std::vector<Tick> starts;
  std::vector<Tick> acknowledgements;
  std::vector<std::pair<Tick, std::int64_t>> values;
  for (const auto& [attempt, increments, value] : history) {
    if (increments && !attempt.failed()) starts.push_back(attempt.start);
    if (increments) acknowledgements.push_back(attempt.acknowledged());
    if (value) values.emplace_back(attempt.end, *value);
  }
  const Watermark begun = running_count(std::move(starts));
  const Watermark acknowledged = running_count(std::move(acknowledgements));
  const Watermark seen(std::move(values));

  Anomalies anomalies;
  std::set<std::int64_t> made;
  for (const auto& [attempt, increments, value] : history) {
    if (!value) continue;
    const std::int64_t least =
        std::max(acknowledged.before(attempt.start), seen.before(attempt.start)) + increments;
    const std::int64_t most = begun.before(attempt.end);
    if (*value < least || *value > most) {
      anomalies.add(*value < least ? "increment lost" : "increment repeated",
                    "{} gave {}, outside {} to {}", describe(attempt), *value, least, most);
    }
    if (increments && !made.insert(*value).second) {
      anomalies.add("increment lost", "two increments gave {}", *value);
    }
  }
  return anomalies;
}

}  // namespace ostraca::test
