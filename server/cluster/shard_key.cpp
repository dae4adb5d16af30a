#include "server/cluster/shard_key.h"

#include <algorithm>

#include "proto/error.h"
#include "proto/json.h"
#include "proto/key.h"
#include "server/query/match/bounds.h"

namespace ostraca::cluster {
namespace {

using query::FieldPath;

// Several $in on a compound key multiply. Past this many, the later fields are not looked at.
constexpr std::size_t kMaxTargetedRanges = 10'000;

void require_valid_path(const FieldPath& path) {
  for (std::size_t depth = 0; depth < path.size(); ++depth) {
    const std::string_view part = path[depth];
    if (part.empty()) fail(ErrorCode::kBadValue, "Field {} contains empty parts", path.dotted());
    const bool in_reference = depth > 0 && (part == "$db" || part == "$id" || part == "$ref");
    if (part.starts_with('$') && !in_reference) {
      fail(ErrorCode::kBadValue, "Field {} contains parts that start with '$'", path.dotted());
    }
  }
}

Value stored_value(DocumentView document, const FieldPath& path) {
  Value value = document;
  for (std::size_t depth = 0; depth < path.size(); ++depth) {
    if (!value.is_document()) return Value::null();
    value = value.as_document()[path[depth]];
    if (value.is_array()) {
      fail(ErrorCode::kShardKeyNotFound,
           "Shard key cannot contain array values or array descendants.");
    }
  }
  return value.is_nullish() ? Value::null() : value;
}

// Missing unless a filter's equality to this value fixes the key.
Value as_key_value(Value value) {
  return value.is_array() || value.type() == Type::kUndefined ? Value() : value;
}

Value unparsed_equality(Value condition) {
  if (condition.type() == Type::kRegex) return {};
  if (condition.is_document()) {
    const Element first = condition.as_document().front();
    if (first.name == "$eq") return as_key_value(first.value);
    if (first.name.starts_with('$')) return {};
  }
  return as_key_value(condition);
}

Value flat_or_nested(DocumentView document, const FieldPath& path) {
  const Value flat = document[path.dotted()];
  return flat.is_missing() ? path.lookup(document) : flat;
}

bool is_collatable(Value value) {
  return value.is_string() || value.type() == Type::kSymbol || value.is_document();
}

bool is_global_max(DocumentView bound) {
  for (const Element& field : bound) {
    if (field.value.type() != Type::kMaxKey) return false;
  }
  return true;
}

// The keys that start with one of the prefixes.
KeyRanges ranges_below(std::vector<std::string> prefixes) {
  std::sort(prefixes.begin(), prefixes.end());
  KeyRanges ranges;
  for (const std::string& prefix : prefixes) ranges.add(KeyRange{prefix, prefix + kAfterAnyField});
  return ranges;
}

// The keys that go on from one of the prefixes with a value in `next`.
KeyRanges ranges_within(std::vector<std::string> prefixes, const query::IntervalSet& next) {
  std::sort(prefixes.begin(), prefixes.end());
  KeyRanges ranges;
  for (const std::string& prefix : prefixes) {
    for (const query::Interval& interval : next.intervals()) {
      ranges.add(KeyRange{prefix + interval.start(), prefix + interval.stop()});
    }
  }
  return ranges;
}

}  // namespace

ShardKey::ShardKey(DocumentView pattern) : pattern_(pattern) {
  if (pattern.empty()) fail(ErrorCode::kBadValue, "Shard key is empty");
  for (const auto& [name, kind] : pattern) {
    FieldPath path(name);
    require_valid_path(path);
    if (std::find(paths_.begin(), paths_.end(), path) != paths_.end()) {
      fail(ErrorCode::kBadValue, "Shard key {} repeats the field {}", describe(pattern), name);
    }
    if (kind.is_string() && kind.as_string() == "hashed" && !hashed_field_) {
      hashed_field_ = paths_.size();
    } else if (kind.to_exact_long() != 1) {
      fail(ErrorCode::kBadValue,
           "Shard key {} can contain at most one 'hashed' field, and/or multiple numerical fields "
           "set to a value of 1. Failed to parse field {}",
           describe(pattern), name);
    }
    paths_.push_back(std::move(path));
  }
  if (paths_.size() > query::kMaxKeyFields) {
    fail(ErrorCode::kBadValue, "A shard key has at most {} fields", query::kMaxKeyFields);
  }
}

Value ShardKey::stored_form(std::size_t field, Value value) const {
  return field == hashed_field_ ? Value(hash_for_index(value)) : value;
}

bool ShardKey::append_fields(std::string& key, Lookup lookup) const {
  for (std::size_t field = 0; field < paths_.size(); ++field) {
    const Value value = lookup(paths_[field]);
    if (value.is_missing()) return false;
    ostraca::append_key(key, stored_form(field, value));
  }
  return true;
}

std::optional<Document> ShardKey::make_bound(Lookup lookup) const {
  Builder bound;
  for (std::size_t field = 0; field < paths_.size(); ++field) {
    const Value value = lookup(paths_[field]);
    if (value.is_missing()) return std::nullopt;
    bound.add(paths_[field].dotted(), stored_form(field, value));
  }
  return bound.finish();
}

std::string ShardKey::key_of(DocumentView document) const {
  std::string key;
  append_key(key, document);
  return key;
}

void ShardKey::append_key(std::string& key, DocumentView document) const {
  append_fields(key, [document](const FieldPath& path) { return stored_value(document, path); });
}

Document ShardKey::uniform_bound(Value value) const {
  Builder bound;
  for (const FieldPath& path : paths_) bound.add(path.dotted(), value);
  return bound.finish();
}

Document ShardKey::global_min() const { return uniform_bound(Value::min_key()); }
Document ShardKey::global_max() const { return uniform_bound(Value::max_key()); }

std::string ShardKey::key_of_bound(DocumentView bound) const {
  std::string key;
  bool valid = bound.count() == paths_.size();
  std::size_t field = 0;
  std::size_t significant = 0;
  for (const auto& [name, value] : bound) {
    valid = valid && name == paths_[field++].dotted();
    ostraca::append_key(key, value);
    if (value.type() != Type::kMinKey) significant = key.size();
  }
  if (!valid) {
    fail(ErrorCode::kBadValue, "{} is not a bound of the shard key {}", describe(bound),
         describe(pattern_));
  }
  if (is_global_max(bound)) return std::string(kKeyLimit);
  // No key lies between a prefix and that prefix with MinKeys after it. Left on, they would send a
  // query for the prefix to the chunk below as well.
  key.resize(significant);
  return key;
}

Document ShardKey::bound_of(DocumentView document) const {
  return *make_bound([document](const FieldPath& path) { return stored_value(document, path); });
}

Document ShardKey::bound_from_find(DocumentView filter) const {
  std::optional<Document> bound = make_bound(
      [filter](const FieldPath& path) { return unparsed_equality(flat_or_nested(filter, path)); });
  if (!bound) {
    fail(ErrorCode::kShardKeyNotFound, "no shard key found in chunk query {}", describe(filter));
  }
  return std::move(*bound);
}

Document ShardKey::bound_from_middle(DocumentView middle) const {
  bool valid = true;
  for (const Element& given : middle) {
    valid = valid && std::any_of(paths_.begin(), paths_.end(), [&](const FieldPath& path) {
              return query::is_within(path.dotted(), given.name);
            });
  }
  Builder bound;
  for (const FieldPath& path : paths_) {
    const Value value = as_key_value(flat_or_nested(middle, path));
    valid = valid && !value.is_missing();
    bound.add(path.dotted(), value);
  }
  if (!valid) {
    fail(ErrorCode::kBadValue, "{} is not a valid value of the shard key {}", describe(middle),
         describe(pattern_));
  }
  return bound.finish();
}

std::optional<std::string> ShardKey::exact_key(const query::Filter& filter,
                                               const Collator* collator) const {
  std::string key;
  const bool exact = append_fields(key, [&](const FieldPath& path) {
    const Value value = filter.equality(path.dotted());
    return collator != nullptr && is_collatable(value) ? Value() : as_key_value(value);
  });
  return exact ? std::optional(std::move(key)) : std::nullopt;
}

std::optional<std::string> ShardKey::exact_key_unparsed(DocumentView filter) const {
  std::string key;
  const bool exact = append_fields(
      key, [filter](const FieldPath& path) { return unparsed_equality(filter[path.dotted()]); });
  return exact ? std::optional(std::move(key)) : std::nullopt;
}

KeyRanges ShardKey::ranges_for(const query::Filter& filter) const {
  // Field by field, {$or: [{a: 1, b: 1}, {a: 2, b: 2}]} would also reach {a: 1, b: 2}.
  const std::vector<query::Filter> alternatives =
      paths_.size() > 1 ? filter.alternatives() : std::vector<query::Filter>();
  if (alternatives.empty()) return ranges_for_fields(filter);
  KeyRanges ranges;
  for (const query::Filter& alternative : alternatives) {
    const KeyRanges reached = ranges_for_fields(alternative);
    for (const KeyRange& range : reached.ranges()) ranges.add(range);
  }
  return ranges;
}

KeyRanges ShardKey::ranges_for_fields(const query::Filter& filter) const {
  std::vector<std::string> prefixes(1);
  for (std::size_t field = 0; field < paths_.size(); ++field) {
    const query::IntervalSet values = query::bounds_for(filter, {.path = paths_[field]}).keys;
    const std::size_t count = prefixes.size() * values.intervals().size();
    if (values.is_all() || (prefixes.size() > 1 && count > kMaxTargetedRanges)) break;
    if (!values.only_points()) {
      if (field == hashed_field_) break;
      return ranges_within(std::move(prefixes), values);
    }
    std::vector<std::string> longer;
    longer.reserve(count);
    for (const std::string& prefix : prefixes) {
      for (const query::Interval& point : values.intervals()) {
        ostraca::append_key(longer.emplace_back(prefix), stored_form(field, point.low().value));
      }
    }
    prefixes = std::move(longer);
  }
  return ranges_below(std::move(prefixes));
}

}  // namespace ostraca::cluster
