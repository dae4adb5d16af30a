#include "server/cluster/chunk_map.h"

#include <algorithm>
#include <iterator>

#include "proto/error.h"

namespace ostraca::cluster {
namespace {

// Pages are cut to this many spans once they have twice as many.
constexpr std::ptrdiff_t kPageSpans = 128;

}  // namespace

ChunkMap::ChunkMap(const std::vector<std::string>& shards, const ChunkMap& previous,
                   std::span<const Chunk> changes)
    : slots_(previous.slots_), pages_(previous.pages_) {
  if (pages_.empty()) {
    slots_.push_back({.spans = 1});  // No shard has the empty name.
    pages_.push_back(std::make_shared<Page>(1));
  }
  for (const auto& [range, shard] : changes) {
    if (range.empty()) fail(ErrorCode::kProtocolError, "The catalog holds an empty chunk");
    lay(range, slot_of(shard));
  }
  for (Slot& slot : slots_) {
    if (slot.spans == 0) continue;
    const auto found = std::ranges::find(shards, slot.shard);
    if (found == shards.end()) {
      fail(ErrorCode::kProtocolError, "The catalog leaves some shard keys with no known owner");
    }
    slot.owner = static_cast<std::size_t>(found - shards.begin());
    ++owner_count_;
  }
}

std::size_t ChunkMap::slot_of(const std::string& shard) {
  auto found = std::ranges::find(slots_, shard, &Slot::shard);
  if (found == slots_.end()) found = slots_.insert(found, {shard});
  return static_cast<std::size_t>(found - slots_.begin());
}

void ChunkMap::lay(const KeyRange& range, std::size_t slot) {
  const Place low = find(range.min);
  const Place high = find(range.max);
  const std::size_t next_slot = at(high).slot;
  // The span below the range may be the last of the page before.
  const std::size_t page = low.span == 0 && low.page > 0 ? low.page - 1 : low.page;
  Page& spans = gather(page, high.page);

  const auto first = std::ranges::lower_bound(spans, range.min, {}, &Span::min);
  const auto beyond = std::ranges::upper_bound(spans, range.max, {}, &Span::min);
  for (const Span& covered : std::span(first, beyond)) --slots_[covered.slot].spans;
  auto place = spans.erase(first, beyond);
  const auto insert = [&](const std::string& min, std::size_t owner) {
    place = spans.insert(place, {min, owner});
    ++slots_[owner].spans;
  };
  if (range.max != kKeyLimit && next_slot != slot) insert(range.max, next_slot);
  if (place == spans.begin() || std::prev(place)->slot != slot) insert(range.min, slot);
  divide(page);
}

// Makes these pages one, which no other map shares.
ChunkMap::Page& ChunkMap::gather(std::size_t first, std::size_t last) {
  const auto page = pages_.begin() + static_cast<std::ptrdiff_t>(first);
  const auto beyond = pages_.begin() + static_cast<std::ptrdiff_t>(last) + 1;
  // The predecessor outlives the constructor, so a page with one user was made here.
  if (page->use_count() > 1) *page = std::make_shared<Page>(**page);
  Page& spans = **page;
  for (const auto& next : std::span(page + 1, beyond)) {
    spans.insert(spans.end(), next->begin(), next->end());
  }
  pages_.erase(page + 1, beyond);
  return spans;
}

void ChunkMap::divide(std::size_t page) {
  Page& spans = *pages_[page];
  while (std::ssize(spans) >= 2 * kPageSpans) {
    const auto tail = spans.end() - kPageSpans;
    pages_.insert(
        pages_.begin() + static_cast<std::ptrdiff_t>(page) + 1,
        std::make_shared<Page>(std::move_iterator(tail), std::move_iterator(spans.end())));
    spans.erase(tail, spans.end());
  }
}

ChunkMap::Place ChunkMap::find(std::string_view key) const {
  // The first span of all begins at the least key, and a page's first has been compared already.
  const auto next_page =
      std::partition_point(pages_.begin() + 1, pages_.end(),
                           [key](const auto& page) { return page->front().min <= key; });
  const Page& spans = **std::prev(next_page);
  const auto next_span = std::partition_point(spans.begin() + 1, spans.end(),
                                              [key](const Span& span) { return span.min <= key; });
  return {static_cast<std::size_t>(next_page - pages_.begin()) - 1,
          static_cast<std::size_t>(next_span - spans.begin()) - 1};
}

bool ChunkMap::advance(Place& place) const {
  if (++place.span == pages_[place.page]->size()) place = {place.page + 1, 0};
  return place.page < pages_.size();
}

std::vector<std::size_t> ChunkMap::owners_of(const KeyRanges& keys) const {
  std::vector<std::size_t> owners;
  owners.reserve(owner_count_);
  for (const KeyRange& range : keys.ranges()) {
    Place place = find(range.min);
    do {
      const std::size_t owner = slots_[at(place).slot].owner;
      const auto next = std::ranges::lower_bound(owners, owner);
      if (next == owners.end() || *next != owner) owners.insert(next, owner);
      if (owners.size() == owner_count_) return owners;
    } while (advance(place) && at(place).min < range.max);
  }
  return owners;
}

KeyRanges ChunkMap::owned_by(std::size_t owner) const {
  KeyRanges owned;
  Place place;
  for (bool more = true; more;) {
    const Span& span = at(place);
    more = advance(place);
    if (slots_[span.slot].owner != owner) continue;
    owned.add(KeyRange{span.min, more ? at(place).min : std::string(kKeyLimit)});
  }
  return owned;
}

}  // namespace ostraca::cluster
