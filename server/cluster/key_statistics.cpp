#include "server/cluster/key_statistics.h"

#include <algorithm>
#include <numeric>

namespace ostraca::cluster {
namespace {

constexpr std::size_t kBytesPerValue = 160;
constexpr std::size_t kBytesPerDocument = 48;  // With what correlation() needs.

// Spearman's coefficient of a sequence of different numbers and their positions.
double rank_correlation(const std::vector<std::int64_t>& records) {
  if (records.size() < 2) return 0;
  std::vector<std::size_t> positions(records.size());
  std::iota(positions.begin(), positions.end(), 0);
  std::ranges::sort(positions, {}, [&](std::size_t position) { return records[position]; });
  double squares = 0;
  for (std::size_t rank = 0; rank < positions.size(); ++rank) {
    const double distance = static_cast<double>(rank) - static_cast<double>(positions[rank]);
    squares += distance * distance;
  }
  const auto count = static_cast<double>(records.size());
  return 1 - 6 * squares / (count * (count * count - 1));
}

}  // namespace

void KeyStatistics::add(std::string key, DocumentView value, std::optional<Place> place) {
  const auto [entry, is_new] = values_.try_emplace(std::move(key));
  Tally& tally = entry->second;
  if (is_new) {
    tally.value = Document(value);
    used_bytes_ += kBytesPerValue + entry->first.size() + value.byte_size();
  }
  ++tally.count;
  if (place) tally.places.push_back(*place);
  ++size_;
  used_bytes_ += kBytesPerDocument;
}

std::vector<KeyStatistics::Frequency> KeyStatistics::most_common(std::size_t count) const {
  std::vector<Frequency> common;
  for (const auto& [key, tally] : values_) {
    const auto place =
        std::ranges::upper_bound(common, tally.count, std::greater(), &Frequency::count);
    common.insert(place, {tally.value, tally.count});
    if (common.size() > count) common.pop_back();
  }
  return common;
}

std::optional<double> KeyStatistics::correlation() const {
  std::map<std::uint32_t, std::vector<std::int64_t>> records_by_key;  // For each shard.
  std::vector<Place> places;
  for (const auto& [key, tally] : values_) {
    places = tally.places;
    std::ranges::sort(places);
    for (const Place& place : places) records_by_key[place.shard].push_back(place.record);
  }
  if (records_by_key.empty()) return std::nullopt;
  if (values_.size() == 1) return 0;
  double weighted = 0;
  for (const auto& [shard, records] : records_by_key) {
    weighted += rank_correlation(records) * static_cast<double>(records.size());
  }
  return weighted / static_cast<double>(size_);
}

}  // namespace ostraca::cluster
