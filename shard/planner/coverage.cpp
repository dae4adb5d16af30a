#include <algorithm>

#include "server/query/match/predicate.h"
#include "server/query/pipeline/sort_pattern.h"
#include "shard/planner/candidate.h"

namespace ostraca::shard {
namespace {

using query::Filter;
using query::NeededFields;

bool is_decodable(const Index& index, std::size_t field) {
  return !index.key_maker && !index.fields[field].hashed && !index.is_multikey(field);
}

// A bit for each field that holds something needed; nothing if the keys lack some of it. Of two
// fields that hold a path the outer is taken, so that none lies within another.
std::optional<std::uint32_t> fields_holding(const Index& index, const NeededFields& needed) {
  if (needed.needs_everything()) return std::nullopt;
  std::uint32_t fields = 0;
  for (const std::string& path : needed.paths()) {
    std::optional<std::size_t> outer;
    for (std::size_t field = 0; field < index.fields.size(); ++field) {
      if (!is_decodable(index, field) || !query::is_within(path, index.paths[field].dotted()))
        continue;
      if (!outer || index.paths[field].size() < index.paths[*outer].size()) outer = field;
    }
    if (!outer) return std::nullopt;
    fields |= std::uint32_t{1} << *outer;
  }
  return fields;
}

// Such a filter gives the same answer if it is asked twice, which $sampleRate and $expr may not.
bool is_repeatable(const Filter& filter) {
  const auto lacks_path = [](const query::Predicate& test) { return !test.has_path(); };
  return filter.empty() || !query::any_leaf(*filter.root(), lacks_path);
}

bool decode_in_each(Plan& plan, const NeededFields& needed) {
  bool all = true;
  for (IndexAccess& access : plan.indexes) {
    access.decoded_fields = fields_holding(*access.index, needed);
    all = all && access.decoded_fields.has_value();
  }
  return all;
}

bool cover(Plan& plan, const RecordSearch& search) {
  if (search.needed == nullptr || search.needed->needs_everything()) return false;
  if (plan.indexes.size() > 1 && !is_repeatable(plan.residual)) return false;
  NeededFields needed = *search.needed;
  plan.residual.add_needed_fields(needed);
  search.ownership.add_needed_fields(needed);
  if (search.sort != nullptr) search.sort->add_needed_fields(needed);
  return decode_in_each(plan, needed);
}

void filter_keys(IndexAccess& access, const Filter& residual) {
  if (access.is_one_key() || !is_repeatable(residual)) return;
  const std::vector<Filter> conjuncts = residual.conjuncts();
  if (conjuncts.size() > query::kMaxKeyFields) return;
  for (const Filter& conjunct : conjuncts) {
    NeededFields needed;
    conjunct.add_needed_fields(needed);
    if (const std::optional<std::uint32_t> fields = fields_holding(*access.index, needed)) {
      access.decoded_fields = access.decoded_fields.value_or(0) | *fields;
      access.key_filter = query::conjunction(access.key_filter, conjunct);
    }
  }
}

// How many leading fields it takes to hold all of the paths, or zero.
std::size_t count_distinct_fields(const Index& index, const RecordSearch& search) {
  if (index.collator != search.collator) return 0;
  std::size_t count = 0;
  for (const std::string_view path : search.distinct_paths) {
    const auto field = static_cast<std::size_t>(
        std::ranges::find(index.paths, path, &query::FieldPath::dotted) - index.paths.begin());
    if (field == index.paths.size() || !is_decodable(index, field)) return 0;
    count = std::max(count, field + 1);
  }
  return count;
}

}  // namespace

void arrange_coverage(Plan& plan, const RecordSearch& search) {
  if (plan.kind != Plan::Kind::kIndexes) return;
  plan.covered = cover(plan, search);
  if (!plan.covered) {
    for (IndexAccess& access : plan.indexes) {
      access.decoded_fields.reset();
      access.key_filter = {};
    }
    if (plan.merge_order != nullptr) {
      NeededFields order;
      plan.merge_order->add_needed_fields(order);
      decode_in_each(plan, order);
    } else if (plan.indexes.size() == 1 && !plan.residual.empty()) {
      filter_keys(plan.indexes.front(), plan.residual);
    }
  }
  // The scan must know that a record it gives is one that the query will see.
  const bool decides = (plan.covered || plan.residual.empty()) && !search.ownership.filters();
  if (decides && plan.sorted && plan.indexes.size() == 1) {
    plan.indexes.front().distinct_fields =
        count_distinct_fields(*plan.indexes.front().index, search);
  }
}

}  // namespace ostraca::shard
