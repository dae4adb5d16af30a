#include "configsvr/chunk_layout.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>

#include "configsvr/first_chunks.h"
#include "proto/json.h"

namespace ostraca::configsvr {
namespace {

using cluster::ShardKey;
using Rule = LayoutRequest::Rule;
using Cuts = std::map<std::string, Document>;  // Bounds, by their keys.

// The positions that share `keys` evenly among the chunks, less the nearest one to each cut that a
// rule has made.
std::multiset<std::size_t> even_positions(const std::vector<std::string>& keys, std::int64_t chunks,
                                          const Cuts& cuts) {
  std::multiset<std::size_t> positions;
  for (std::int64_t i = 1; i < chunks; ++i) positions.insert(keys.size() * i / chunks);
  for (const auto& [key, bound] : cuts) {
    if (positions.empty() || key == cluster::kLeastKey || key == cluster::kKeyLimit) continue;
    const std::size_t at = std::ranges::lower_bound(keys, key) - keys.begin();
    auto nearest = positions.lower_bound(at);
    const bool below = nearest == positions.end() ||
                       (nearest != positions.begin() && at - *std::prev(nearest) < *nearest - at);
    positions.erase(below ? std::prev(nearest) : nearest);
  }
  return positions;
}

// Each cut is at its position, or at the next different key if that one is taken.
void cut_at_samples(const ShardKey& key, const std::vector<Document>& samples, std::int64_t chunks,
                    Cuts& cuts) {
  std::vector<std::string> keys;
  std::map<std::string, DocumentView> bounds;
  for (const Document& bound : samples) {
    if (bound.byte_size() <= kMaxBoundBytes)
      bounds.emplace(keys.emplace_back(key.key_of_bound(bound)), bound);
  }
  std::ranges::sort(keys);
  const auto try_cut = [&](std::size_t at) {
    return cuts.try_emplace(keys[at], bounds.at(keys[at])).second;
  };
  std::size_t next = 0;
  for (const std::size_t position : even_positions(keys, chunks, cuts)) {
    next = std::max(next, position);
    while (next < keys.size() && (keys[next] == keys.front() || !try_cut(next))) ++next;
  }
  // A frequent key near the end has used up several positions.
  for (std::size_t at = keys.size(); at > 0 && std::ssize(cuts) <= chunks;) try_cut(--at);
}

ShardNames allowed_at(const ShardKey& key, const LayoutRequest& request, const std::string& start) {
  ShardNames allowed = request.shards;
  for (const std::vector<Rule>& rules : request.rules) {
    const auto rule = std::ranges::upper_bound(
        rules, start, {}, [&key](const Rule& listed) { return key.key_of_bound(listed.max); });
    if (rule == rules.end() || key.key_of_bound(rule->min) > start) continue;
    std::erase_if(allowed, [rule](const std::string& shard) {
      return std::ranges::count(rule->shards, shard) == 0;
    });
  }
  return allowed;
}

}  // namespace

std::vector<LaidChunk> lay_out_chunks(const ShardKey& key, LayoutRequest request) {
  Cuts cuts;
  const auto cut = [&](const Document& bound) { cuts.emplace(key.key_of_bound(bound), bound); };
  cut(key.global_min());
  cut(key.global_max());
  for (const std::vector<Rule>& rules : request.rules) {
    for (const Rule& rule : rules) {
      cut(rule.min);
      cut(rule.max);
    }
  }
  if (key.hashed_field() == 0) {
    for (std::int64_t i = 1; i < request.chunks; ++i) {
      cut(hashed_bound(key, key.global_min(), i, request.chunks));
    }
  } else {
    cut_at_samples(key, request.samples, request.chunks, cuts);
  }

  std::vector<LaidChunk> chunks;
  std::map<std::string, int> counts;
  for (auto min = cuts.begin(), max = std::next(min); max != cuts.end(); min = max++) {
    const ShardNames allowed = allowed_at(key, request, min->first);
    if (allowed.empty()) {
      fail(ErrorCode::kInvalidOptions, "no shard may have the range from {}",
           describe(min->second));
    }
    const std::string& shard = *std::ranges::min_element(
        allowed, {}, [&counts](const std::string& name) { return counts[name]; });
    ++counts[shard];
    chunks.push_back({min->second, max->second, shard});
  }
  return chunks;
}

}  // namespace ostraca::configsvr
