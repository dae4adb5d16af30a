#include "server/query/pipeline/sort_pattern.h"

#include <algorithm>
#include <cmath>

#include "proto/error.h"
#include "server/query/expression/names.h"
#include "server/query/metadata.h"
#include "server/query/pipeline/stage_source.h"
#include "server/query/sorter.h"

namespace ostraca::query {
namespace {

bool is_descending(Value direction) {
  if (!direction.is_number()) fail(ErrorCode{15974}, "The direction of a sort must be a number");
  // A double is truncated, but a decimal is rounded.
  if (direction.type() == Type::kDecimal) direction = std::nearbyint(direction.to_double());
  const std::int64_t order = direction.to_long();
  if (order != 1 && order != -1) {
    fail(ErrorCode{15975}, "$sort key ordering must be 1 (for ascending) or -1 (for descending)");
  }
  return order < 0;
}

class SortSource final : public BlockingSource {
 public:
  SortSource(std::shared_ptr<const SortPattern> pattern, std::optional<std::int64_t> limit,
             Opening opening)
      : BlockingSource("SORT", opening),
        pattern_(std::move(pattern)),
        limit_(limit),
        needed_(opening.needed),
        sorter_("Sort", opening.environment, limit) {}

 private:
  void absorb(std::span<const Row> rows) override {
    for (const Row& row : rows) {
      key_.clear();
      if (pattern_ != nullptr) {
        pattern_->append_key(key_, row.document);
      } else {
        ostraca::append_key(key_, static_cast<std::int64_t>(random_bits()));
      }
      if (sorter_.may_keep(key_)) sorter_.add({trim(row.document), key_});
    }
  }

  DocumentView trim(DocumentView document) {
    if (needed_.needs_everything()) return document;
    trimmed_.reset();
    needed_.copy_needed(document, trimmed_);
    return trimmed_.finish_view();
  }

  void finish() override { sorted_ = sorter_.finish(); }

  bool emit(Batch& batch) override {
    const bool more = sorted_->next(batch);
    if (!limit_ || returned() + std::ssize(batch.rows) < *limit_) return more;
    batch.rows.resize(static_cast<std::size_t>(*limit_ - returned()));
    return false;
  }

  void describe(Builder& out, Verbosity verbosity) const override {
    if (pattern_ != nullptr) out.add("sortPattern", pattern_->spec());
    out.add("memLimit", Value::narrowest(std::int64_t(environment().memory_budget_bytes)));
    if (limit_) out.add("limitAmount", Value::narrowest(*limit_));
    if (verbosity == Verbosity::kQueryPlanner) return;
    out.add("usedDisk", sorter_.spills() > 0).add("spills", Value::narrowest(sorter_.spills()));
  }

  std::shared_ptr<const SortPattern> pattern_;
  std::optional<std::int64_t> limit_;
  NeededFields needed_;
  Sorter sorter_;
  std::unique_ptr<Source> sorted_;
  Builder trimmed_;
  std::string key_;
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

bool is_natural_order(DocumentView sort, Value hint) {
  const Value direction = sort["$natural"];
  if (direction.is_missing()) return false;
  if (sort.count() != 1 || !(equal(direction, 1) || equal(direction, -1))) {
    fail(ErrorCode::kBadValue, "A $natural sort must be 1 or -1, and have no other field");
  }
  const bool has_hint = hint.is_string() || (hint.is_document() && !hint.as_document().empty());
  if (has_hint && !equal(hint, sort)) {
    fail(ErrorCode::kBadValue, "A $natural sort takes no hint but the same one");
  }
  return true;
}

std::unique_ptr<Source> make_sort_source(std::unique_ptr<Source> input,
                                         std::shared_ptr<const SortPattern> pattern,
                                         std::optional<std::int64_t> limit,
                                         const Environment& environment, NeededFields needed) {
  return std::make_unique<SortSource>(std::move(pattern), limit,
                                      Opening{std::move(input), environment, needed});
}

}  // namespace ostraca::query
