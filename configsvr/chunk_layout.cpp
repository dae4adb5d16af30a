#include "configsvr/chunk_layout.h"

#include <algorithm>
#include <map>

#include "configsvr/shard_collection.h"
#include "proto/json.h"

namespace ostraca::configsvr {
namespace {

using cluster::ShardKey;
using Rule = LayoutRequest::Rule;
using Cuts = std::map<std::string, Document>;  // Bounds, by their keys.

// Each cut is at its share of the samples, or at the next different key if that one is taken.
void cut_at_samples(const ShardKey& key, const std::vector<Document>& samples, std::int64_t chunks,
                    Cuts& cuts) {
  std::vector<std::pair<std::string, const Document*>> sorted;
  for (const Document& bound : samples) {
    if (bound.byte_size() <= kMaxBoundBytes) sorted.emplace_back(key.key_of_bound(bound), &bound);
  }
  std::ranges::sort(sorted);
  const std::int64_t pieces = chunks - std::ssize(cuts) + 2;
  const auto try_cut = [&](std::size_t at) {
    return cuts.emplace(sorted[at].first, *sorted[at].second).second;
  };
  std::size_t next = 0;
  for (std::int64_t piece = 1; piece < pieces; ++piece) {
    next = std::max<std::size_t>(next, sorted.size() * piece / pieces);
    while (next < sorted.size() && (sorted[next].first == sorted.front().first || !try_cut(next)))
      ++next;
  }
  // A frequent key near the end has used up several shares.
  for (std::size_t at = sorted.size(); at > 0 && std::ssize(cuts) <= chunks;) try_cut(--at);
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
    for (std::int64_t i = 1; i < request.chunks; ++i) cut(initial_bound(key, i, request.chunks));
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
