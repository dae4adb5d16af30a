#include "shard/index/entries.h"

#include <algorithm>

#include "proto/json.h"
#include "server/query/collation.h"
#include "server/query/match/filter.h"
#include "shard/catalog/index_kind.h"
#include "shard/index/key_notes.h"

namespace ostraca::shard {
namespace {

constexpr ErrorCode kArrayInHashedIndex{16766};

Value stored_value(const Index& index, std::size_t field, Value value) {
  if (value.is_missing()) value = Value::null();
  return index.fields[field].hashed ? hash_key(value, index.collator) : value;
}

void append_fields(std::string& key, const Index& index, std::span<const Value> values) {
  const std::uint32_t table = big_endian(static_cast<std::uint32_t>(index.table));
  key.append(reinterpret_cast<const char*>(&table), sizeof table);
  for (std::size_t i = 0; i < values.size(); ++i) {
    append_key(key, stored_value(index, i, values[i]), index.fields[i].direction,
               index.collator_of(i));
  }
}

// The usual document has one key, which is found without for_each_key()'s search through arrays.
bool find_plain_values(const Index& index, DocumentView document, std::span<Value> values) {
  bool plain = true;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const query::FieldPath& path = index.paths[i];
    values[i] = path.lookup(document);
    plain &= !values[i].is_array() && (!values[i].is_missing() || path.is_top_level());
  }
  return plain;
}

void refuse_hashed_arrays(const Index& index, std::uint32_t multikey_fields) {
  if (multikey_fields == 0 || std::ranges::none_of(index.fields, &IndexField::hashed)) return;
  fail(kArrayInHashedIndex, "hashed indexes do not support array values; found one at path: {}",
       index.paths[std::countr_zero(multikey_fields)].dotted());
}

}  // namespace

std::int64_t hash_key(Value value, const Collator* collator) {
  if (collator == nullptr || !query::may_hold_text(value)) return hash_for_index(value);
  return hash_for_index(encode_key(value, collator));
}

void IndexKeys::compute(const Index& index, const RecordId& id, DocumentView document) {
  bytes_.clear();
  ends_.clear();
  keys_.clear();
  value_.clear();
  multikey_fields_ = 0;
  if (index.partial_filter && !index.partial_filter->matches(document)) return;
  add_keys(index, id, document);
  if (index.unique) append_record_id(value_, id);

  std::size_t start = 0;
  for (const std::size_t end : ends_) {
    keys_.emplace_back(bytes_.data() + start, end - start);
    start = end;
  }
  if (keys_.size() > 1) {
    std::ranges::sort(keys_);
    keys_.erase(std::unique(keys_.begin(), keys_.end()), keys_.end());
  }
}

void IndexKeys::add_keys(const Index& index, const RecordId& id, DocumentView document) {
  const auto add_key = [&](std::span<const Value> values) { add(index, id, values); };
  if (index.key_maker) {
    multikey_fields_ = index.key_maker->for_each_key(document, add_key);
    return;
  }
  values_.resize(index.paths.size());
  if (find_plain_values(index, document, values_)) {
    add(index, id, values_);
  } else {
    multikey_fields_ = query::for_each_key(document, index.paths, add_key);
    refuse_hashed_arrays(index, multikey_fields_);
  }
  // So that a change to an array leaves the entries of its other elements alone.
  for (std::uint32_t rest = multikey_fields_; rest != 0; rest &= rest - 1) {
    values_[std::countr_zero(rest)] = Value::null();
  }
  append_key_notes(value_, index, document, values_);
}

void IndexKeys::add(const Index& index, const RecordId& id, std::span<const Value> values) {
  if (index.sparse && std::ranges::all_of(values, &Value::is_missing)) return;
  append_fields(bytes_, index, values);
  if (!index.unique) append_record_id(bytes_, id);
  // A large field is repeated for each element of an array beside it.
  if (bytes_.size() > kMaxBytes) {
    fail(ErrorCode::kExceededMemoryLimit, "a document's keys in index {} take more than {} bytes",
         index.name, kMaxBytes);
  }
  ends_.push_back(bytes_.size());
}

bool IndexKeys::contains(std::string_view key) const {
  return std::ranges::binary_search(keys_, key);
}

Document key_values(const Index& index, DocumentView document, std::string_view key) {
  Document key_value;
  std::string candidate;
  const auto try_key = [&](std::span<const Value> values) {
    if (!key_value.empty()) return;
    candidate.clear();
    append_fields(candidate, index, values);
    if (!key.empty() && !key.starts_with(candidate)) return;
    Builder fields;
    for (std::size_t i = 0; i < values.size(); ++i) {
      fields.add(index.paths[i].dotted(), stored_value(index, i, values[i]));
    }
    key_value = fields.finish();
  };
  if (index.key_maker) {
    index.key_maker->for_each_key(document, try_key);
  } else {
    query::for_each_key(document, index.paths, try_key);
  }
  return key_value;
}

Error duplicate_key_error(const Namespace& name, const Index& index, DocumentView document,
                          std::string_view key) {
  const Document key_value = key_values(index, document, key);
  // Applications parse this message.
  return {ErrorCode::kDuplicateKey,
          fmt::format("E11000 duplicate key error collection: {} index: {} dup key: {}",
                      name.full(), index.name, describe(key_value)),
          Document{{"keyPattern", index.key_pattern()},
                   {"keyValue", key_value},
                   {"collation", index.spec["collation"]}}};
}

}  // namespace ostraca::shard
