#include "tests/faults/checkers/agreement.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "proto/compare.h"
#include "proto/json.h"

namespace ostraca::test {
namespace {

bool less(Value left, Value right) { return compare(left, right) < 0; }

bool is_all(Value bound, Type type) {
  for (const Element& field : bound.as_document()) {
    if (field.value.type() != type) return false;
  }
  return true;
}

void check_tiling(const std::vector<DocumentView>& chunks, Anomalies& anomalies) {
  if (chunks.empty() || !is_all(chunks.front()["min"], Type::kMinKey) ||
      !is_all(chunks.back()["max"], Type::kMaxKey)) {
    anomalies.add("gap", "the chunks do not reach both ends of the key space");
  }
  for (std::size_t i = 1; i < chunks.size(); ++i) {
    const Value end = chunks[i - 1]["max"];
    const Value start = chunks[i]["min"];
    if (equal(end, start)) continue;
    anomalies.add(less(end, start) ? "gap" : "overlap", "a chunk ends at {}, the next starts at {}",
                  describe(end), describe(start));
  }
}

}  // namespace

Anomalies check_copies(const Copy& one, const Copy& other) {
  std::map<std::string_view, int> surplus;
  for (const Document& row : one.rows) ++surplus[row.bytes()];
  for (const Document& row : other.rows) --surplus[row.bytes()];
  Anomalies anomalies;
  for (const auto& [row, count] : surplus) {
    if (count == 0) continue;
    anomalies.add(fmt::format("only in {}", count > 0 ? one.source : other.source), "{}, not in {}",
                  to_json(DocumentView(row.data())), count > 0 ? other.source : one.source);
  }
  return anomalies;
}

Anomalies check_distinct(const Copy& copy) {
  Anomalies anomalies;
  std::set<Value, decltype(&less)> ids(less);
  for (const Document& row : copy.rows) {
    if (ids.insert(row["_id"]).second) continue;
    anomalies.add("duplicate", "{} has the _id {} twice", copy.source, describe(row["_id"]));
  }
  return anomalies;
}

Anomalies check_placement(std::span<const Document> chunks,
                          const std::map<std::string, std::vector<Document>>& stored) {
  const auto min_of = [](DocumentView chunk) { return chunk["min"]; };
  std::vector<DocumentView> sorted(chunks.begin(), chunks.end());
  std::ranges::sort(sorted, less, min_of);
  Anomalies anomalies;
  check_tiling(sorted, anomalies);
  if (!anomalies.empty()) return anomalies;
  for (const auto& [shard, keys] : stored) {
    for (const Value key : keys) {
      const DocumentView chunk = *std::prev(std::ranges::upper_bound(sorted, key, less, min_of));
      if (chunk["shard"].as_string() == shard) continue;
      anomalies.add("orphan", "{} stores {}, which belongs to {}", shard, describe(key),
                    chunk["shard"].as_string());
    }
  }
  return anomalies;
}

}  // namespace ostraca::test
