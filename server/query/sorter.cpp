#include "server/query/sorter.h"

#include <algorithm>
#include <span>
#include <utility>

#include "proto/leading_word.h"
#include "server/query/machine.h"

namespace ostraca::query {
namespace {

using Entry = Sorter::Entry;

// Sorting more than this would hold up an event loop.
constexpr std::size_t kMaxEntriesSortedInPlace = 4096;
// Fewer are sorted faster by comparing their whole keys than by loading further words.
constexpr std::size_t kMinEntriesPerWord = 5;
constexpr std::size_t kMaxWordOffset = 64;

std::uint64_t word_at(std::string_view key, std::size_t offset) {
  return leading_word(key.substr(std::min(offset, key.size())));
}

// Sorts entries whose keys agree before `offset`, a word at a time, so that each key is read once
// for each word rather than once for each comparison. It spoils their key words.
void sort_from(std::span<Entry> entries, std::size_t offset) {
  if (entries.size() < kMinEntriesPerWord || offset > kMaxWordOffset) {
    return std::sort(entries.begin(), entries.end());
  }
  bool any_goes_on = false;
  for (Entry& entry : entries) {
    entry.key_word = word_at(entry.key(), offset);
    any_goes_on |= entry.key_size > offset;
  }
  if (!any_goes_on) {
    return std::sort(entries.begin(), entries.end(), [](const Entry& left, const Entry& right) {
      return std::pair(left.key_size, left.arrival) < std::pair(right.key_size, right.arrival);
    });
  }
  const auto by_word = [](const Entry& left, const Entry& right) {
    return left.key_word < right.key_word;
  };
  if (!std::is_sorted(entries.begin(), entries.end(), by_word)) {
    std::sort(entries.begin(), entries.end(), by_word);
  }
  for (auto first = entries.begin(); first != entries.end();) {
    const auto end = std::find_if(first, entries.end(),
                                  [&](const Entry& entry) { return by_word(*first, entry); });
    if (end - first > 1) sort_from({first, end}, offset + sizeof(std::uint64_t));
    first = end;
  }
}

Entry copy_entry(const Row& row, std::uint32_t arrival, Arena& arena) {
  char* const bytes = arena.allocate(row.sort_key.size() + row.document.byte_size());
  std::ranges::copy(row.document.bytes(), std::ranges::copy(row.sort_key, bytes).out);
  return {word_at(row.sort_key, 0), bytes, static_cast<std::uint32_t>(row.sort_key.size()),
          arrival};
}

class SortedEntries final : public Source {
 public:
  SortedEntries(std::vector<Entry> entries, Arena arena, MemoryClaim claim)
      : Source("SORTED"),
        entries_(std::move(entries)),
        arena_(std::move(arena)),
        claim_(std::move(claim)) {}

 private:
  bool fill(Batch& batch) override {
    while (position_ < entries_.size() && !batch.full()) {
      __builtin_prefetch(entries_[position_].bytes);
      batch.rows.push_back(entries_[position_++].row());
    }
    return position_ < entries_.size();
  }

  std::vector<Entry> entries_;
  Arena arena_;
  MemoryClaim claim_;
  std::size_t position_ = 0;
};

}  // namespace

Sorter::Sorter(std::string_view owner, const Environment& environment,
               std::optional<std::int64_t> limit)
    : owner_(owner),
      environment_(environment),
      claim_(environment.memory),
      limit_(limit),
      runs_(owner, environment) {}

// Entries count twice, since their vector doubles.
std::size_t Sorter::used_bytes() const {
  return arena_.used_bytes() + 2 * sizeof(Entry) * entries_.size();
}

bool Sorter::is_full() {
  const std::size_t used = used_bytes();
  return used > environment_.memory_budget_bytes ||
         !claim_.hold_or_spill(owner_, used, environment_.allows_disk);
}

void Sorter::add(const Row& row) {
  entries_.push_back(copy_entry(row, arrivals_++, arena_));
  if (limit_ && std::ssize(entries_) > *limit_) {
    // Going over the limit by a share of it spreads the cost of dropping over many rows.
    if (std::ssize(entries_) - *limit_ <= *limit_ / (is_full() ? 16 : 2)) return;
    drop_beyond_limit();
  }
  if (is_full()) spill();
}

void Sorter::sort() {
  if (entries_.size() > kMaxEntriesSortedInPlace && environment_.machine != nullptr) {
    environment_.machine->run_aside(1, [this] { sort_from(entries_, 0); });
  } else {
    sort_from(entries_, 0);
  }
  if (!limit_ || std::ssize(entries_) < *limit_) return;
  entries_.resize(static_cast<std::size_t>(*limit_));
  if (may_keep(entries_.back().key())) cutoff_ = entries_.back().key();
}

void Sorter::drop_beyond_limit() {
  sort();
  arrivals_ = 0;
  for (Entry& entry : entries_) entry = copy_entry(entry.row(), arrivals_++, spare_arena_);
  std::swap(arena_, spare_arena_);
  spare_arena_.clear();
}

void Sorter::spill() {
  sort();
  for (const Entry& entry : entries_) runs_.add(entry.row());
  runs_.end_run();
  ++spills_;
  entries_.clear();
  arena_.clear();
  claim_.release();
  arrivals_ = 0;
}

std::unique_ptr<Source> Sorter::finish() {
  if (runs_.empty()) {
    sort();
    return std::make_unique<SortedEntries>(std::move(entries_), std::move(arena_),
                                           std::move(claim_));
  }
  if (!entries_.empty()) spill();
  entries_ = std::vector<Entry>();
  arena_ = {};
  return runs_.merge();
}

}  // namespace ostraca::query
