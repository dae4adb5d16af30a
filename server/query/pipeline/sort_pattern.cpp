#include "server/query/pipeline/sort_pattern.h"

#include <algorithm>

#include "server/query/expression/names.h"
#include "server/query/memory_budget.h"
#include "server/query/metadata.h"
#include "server/query/pipeline/stage_source.h"

namespace ostraca::query {
namespace {

bool is_descending(Value direction) {
  if (!direction.is_number()) fail(ErrorCode{15974}, "The direction of a sort must be a number");
  if (direction.to_long() != 1 && direction.to_long() != -1) {
    fail(ErrorCode{15975}, "$sort key ordering must be 1 (for ascending) or -1 (for descending)");
  }
  return direction.to_long() < 0;
}

class SortSource final : public BlockingSource {
 public:
  SortSource(std::shared_ptr<const SortPattern> pattern, std::optional<std::int64_t> limit,
             Opening opening)
      : BlockingSource("SORT", opening),
        pattern_(std::move(pattern)),
        limit_(limit),
        needed_(opening.needed),
        memory_("Sort", opening.environment.memory_budget_bytes) {}

 private:
  struct Entry {
    std::uint64_t key_prefix;  // Decides most comparisons without a cache miss.
    std::uint64_t arrival;
    Row row;

    bool operator<(const Entry& other) const {
      if (key_prefix != other.key_prefix) return key_prefix < other.key_prefix;
      const int order = row.sort_key.compare(other.row.sort_key);
      return order != 0 ? order < 0 : arrival < other.arrival;
    }
  };

  static std::size_t cost(const Row& row) {
    return sizeof(Entry) + row.document.byte_size() + row.sort_key.size();
  }
  static Row copy(const Row& row, Arena& arena) {
    return {arena.copy_document(row.document), arena.copy_bytes(row.sort_key)};
  }

  void absorb(std::span<const Row> rows) override {
    for (const Row& row : rows) {
      key_.clear();
      if (pattern_ != nullptr) {
        pattern_->append_key(key_, row.document);
      } else {
        ostraca::append_key(key_, static_cast<std::int64_t>(random_bits()));
      }
      if (cutoff_.empty() || key_ < cutoff_) add(row.document);
    }
  }

  void add(DocumentView document) {
    if (!needed_.needs_everything()) {
      trimmed_.reset();
      needed_.copy_needed(document, trimmed_);
      document = trimmed_.finish_view();
    }
    char prefix[sizeof(std::uint64_t)] = {};
    key_.copy(prefix, sizeof prefix);
    const Row row{document, key_};
    memory_.charge(cost(row));
    entries_.push_back({big_endian(load<std::uint64_t>(prefix)), arrivals_++, copy(row, arena_)});
    // Going over the limit by half spreads the cost of dropping over many rows.
    if (limit_ && std::ssize(entries_) - *limit_ > *limit_ / 2) drop_beyond_limit();
  }

  void drop_beyond_limit() {
    const auto last = entries_.begin() + (*limit_ - 1);
    std::nth_element(entries_.begin(), last, entries_.end());
    for (auto dropped = last + 1; dropped != entries_.end(); ++dropped) {
      memory_.release(cost(dropped->row));
    }
    entries_.erase(last + 1, entries_.end());
    for (Entry& entry : entries_) entry.row = copy(entry.row, spare_arena_);
    std::swap(arena_, spare_arena_);
    spare_arena_.clear();
    cutoff_ = entries_.back().row.sort_key;
  }

  void finish() override {
    std::sort(entries_.begin(), entries_.end());
    if (limit_ && std::ssize(entries_) > *limit_) entries_.resize(*limit_);
  }

  bool emit(Batch& batch) override {
    while (position_ < entries_.size() && !batch.full()) {
      batch.rows.push_back(entries_[position_++].row);
    }
    return position_ < entries_.size();
  }

  void describe(Builder& out, Verbosity) const override {
    if (pattern_ != nullptr) out.add("sortPattern", pattern_->spec());
    out.add("memLimit", Value::narrowest(std::int64_t(environment().memory_budget_bytes)));
    if (limit_) out.add("limitAmount", Value::narrowest(*limit_));
  }

  std::shared_ptr<const SortPattern> pattern_;
  std::optional<std::int64_t> limit_;
  NeededFields needed_;
  MemoryBudget memory_;
  std::vector<Entry> entries_;
  Arena arena_;
  Arena spare_arena_;
  Builder trimmed_;
  std::string key_;
  std::string_view cutoff_;  // Once known, a key from which on no row can be within the limit.
  std::uint64_t arrivals_ = 0;
  std::size_t position_ = 0;
};

}  // namespace

SortPattern::SortPattern(DocumentView spec, const Collator* collator)
    : spec_(spec), collator_(collator) {
  if (spec.empty()) fail(ErrorCode{15976}, "A sort must have at least one key");
  for (const auto& [name, direction] : spec) {
    if (size() == kMaxKeyFields) fail(ErrorCode{13103}, "too many compound keys");
    if (direction.is_document()) {
      descending_ |= std::uint32_t{1} << size();
      paths_.emplace_back(parse_meta_sort(direction.as_document(), metadata_));
      continue;
    }
    if (is_descending(direction)) descending_ |= std::uint32_t{1} << size();
    FieldPath path = parse_field_path(name);
    if (std::find(paths_.begin(), paths_.end(), path) != paths_.end()) {
      fail(ErrorCode{7472500}, "A sort may not have the key '{}' twice", name);
    }
    paths_.push_back(std::move(path));
  }
}

void SortPattern::append_key(std::string& key, DocumentView document) const {
  const std::size_t start = key.size();
  const auto keep_least = [&](std::span<const Value> values) {
    const std::size_t end = key.size();
    for (std::size_t field = 0; field < values.size(); ++field) {
      const Value value = values[field].is_missing() ? Value::null() : values[field];
      ostraca::append_key(key, value, direction(field), collator_);
    }
    if (end == start) return;
    if (key.compare(end, key.npos, key, start, end - start) < 0) {
      key.erase(start, end - start);
    } else {
      key.resize(end);
    }
  };
  try {
    for_each_key(document, paths_, keep_least);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kCannotIndexParallelArrays) throw;
    fail(ErrorCode::kBadValue, "cannot sort with keys that are parallel arrays");
  }
}

void SortPattern::add_needed_fields(NeededFields& needed) const {
  needed.add_metadata(metadata_);
  for (const FieldPath& path : paths_)
    needed.add(path.has_position() ? path.front() : path.dotted());
}

std::unique_ptr<Source> make_sort_source(std::unique_ptr<Source> input,
                                         std::shared_ptr<const SortPattern> pattern,
                                         std::optional<std::int64_t> limit,
                                         const Environment& environment, NeededFields needed) {
  return std::make_unique<SortSource>(std::move(pattern), limit,
                                      Opening{std::move(input), environment, needed});
}

}  // namespace ostraca::query
