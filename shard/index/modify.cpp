#include "shard/index/modify.h"

#include <algorithm>
#include <cmath>

#include "proto/fields.h"
#include "proto/json.h"
#include "server/net/task.h"
#include "server/query/needed_fields.h"
#include "shard/index/entries.h"
#include "shard/index/spec.h"
#include "shard/index/spec_options.h"
#include "shard/index/stored_record.h"

namespace ostraca::shard {
namespace {

constexpr ErrorCode kCannotHideClusteredIndex{6011800};

constexpr std::size_t kMaxViolationBytes = std::size_t{1} << 20;

[[noreturn]] void refuse(std::string_view reason) {
  fail(ErrorCode::kInvalidOptions, "{}", reason);
}

std::optional<bool> optional_flag(const Fields& fields, std::string_view name) {
  return fields.has(name) ? std::optional(fields.flag(name)) : std::nullopt;
}

std::optional<std::int64_t> parse_seconds(const Fields& fields) {
  std::optional<std::int64_t> seconds = fields.optional_integer("expireAfterSeconds");
  if (!seconds) return std::nullopt;
  // MongoDB rounds a decimal here, and truncates a double.
  const Value given = fields["expireAfterSeconds"];
  if (given.type() == Type::kDecimal) seconds = Value(std::nearbyint(given.to_double())).to_long();
  if (*seconds < 0) refuse("expireAfterSeconds cannot be negative");
  return std::min<std::int64_t>(*seconds, INT32_MAX);
}

void set_option(Index& index, std::string_view name, Value value) {
  index = index.with_spec(with_option(index.spec, name, value));
}

// Lists the _ids of the documents that share a key, a row for each key.
Array find_duplicates(const Snapshot& snapshot, const Collection& collection, const Index& index) {
  Builder violations;
  std::string fields;
  std::vector<RecordId> sharing;
  const auto end_key = [&] {
    if (sharing.size() < 2) return;
    violations.push_document().open_array("ids");
    RecordReader reader(snapshot, collection);
    for (const RecordId& id : sharing) {
      if (violations.byte_size() > kMaxViolationBytes) break;
      if (reader.find(id)) violations.push(reader.with({})["_id"]);
    }
    violations.close().close();
  };
  const auto entry = snapshot.scan(table_prefix(index.table), table_end(index.table));
  for (; entry->valid() && violations.byte_size() <= kMaxViolationBytes; entry->next()) {
    net::cooperate();
    const std::string_view key = entry->key();
    if (without_record_id(key) != fields) {
      end_key();
      sharing.clear();
      fields = without_record_id(key);
    }
    // No more could be listed, as each takes more than a word.
    if (sharing.size() < kMaxViolationBytes / sizeof(std::uint32_t)) {
      sharing.push_back(trailing_record_id(key));
    }
  }
  if (!entry->valid()) end_key();
  return violations.finish_array();
}

// The index takes no new duplicates, so if it has none now it never will.
void require_convertible(Writer& writer, const Collection& collection, const Index& index) {
  if (!index.prepare_unique) refuse("an index is made unique only after prepareUnique is set");
  normalize_index_spec(with_option(with_option(index.spec, "prepareUnique", {}), "unique", true));
  const Array violations = find_duplicates(writer.snapshot(), collection, index);
  if (violations.view().empty()) return;
  throw Error(ErrorCode::kCannotConvertIndexToUnique,
              fmt::format("some documents share a key of index {}", index.name),
              Document{{"violations", violations}});
}

}  // namespace

IndexModification::IndexModification(DocumentView option, bool dry_run) : dry_run_(dry_run) {
  const Fields fields(option, "collMod.index");
  fields.allow_only({"name", "keyPattern", "expireAfterSeconds", "hidden", "unique",
                     "prepareUnique", "forceNonUnique"});
  name_ = fields.optional("name", Type::kString);
  key_pattern_ = fields.optional("keyPattern", Type::kDocument);
  seconds_ = parse_seconds(fields);
  hidden_ = optional_flag(fields, "hidden");
  prepare_unique_ = optional_flag(fields, "prepareUnique");
  make_unique_ = fields.flag("unique");
  if (fields.has("forceNonUnique")) unsupported("the index option forceNonUnique of collMod");
  if (name_.is_missing() == key_pattern_.is_missing()) {
    refuse("collMod needs either the name or the keyPattern of the index");
  }
  if (fields.has("unique") && !make_unique_) {
    fail(ErrorCode::kBadValue, "an index cannot be made non-unique");
  }
  if (!seconds_ && !hidden_ && !prepare_unique_ && !make_unique_) {
    refuse("collMod needs one of expireAfterSeconds, hidden, unique and prepareUnique");
  }
  if (dry_run && !make_unique_) refuse("a dry run is only for making an index unique");
}

Document IndexModification::apply(Writer& writer, const CatalogEntry& entry,
                                  Collection& collection) const {
  Index& index = select(collection);
  if (collection.series && (seconds_ || prepare_unique_ || make_unique_)) {
    refuse("an index of a time-series collection can only be hidden or shown");
  }
  const bool converts = make_unique_ && !index.unique && !index.is_converted();
  if (converts) require_convertible(writer, collection, index);
  if (dry_run_) return {};
  Builder reply;
  if (seconds_) change_expiry(index, reply);
  if (hidden_) change_visibility(entry, collection, index, reply);
  if (prepare_unique_) change_preparation(entry, index, reply);
  if (converts) {
    set_option(index, "prepareUnique", {});
    set_option(index, "unique", true);
    reply.add("unique_new", true);
  }
  return reply.finish();
}

Index& IndexModification::select(Collection& collection) const {
  const Value selector = name_.is_missing() ? key_pattern_ : name_;
  const auto selected = [selector, &collection](const Index& index) {
    return index.ready && !(collection.series && index.is_id()) &&
           (equal(selector, index.name) || equal(selector, index.key_pattern()));
  };
  if (std::ranges::count_if(collection.indexes, selected) > 1) {
    fail(ErrorCode::kAmbiguousIndexKeyPattern, "several indexes have the key {}; give a name",
         describe(selector));
  }
  const auto found = std::ranges::find_if(collection.indexes, selected);
  if (found != collection.indexes.end()) return *found;
  fail(ErrorCode::kIndexNotFound, "{} has no index {:.200}", collection.name.full(),
       describe(selector));
}

void IndexModification::change_expiry(Index& index, Builder& reply) const {
  if (index.clustered) {
    fail(ErrorCode::kIndexNotFound, "a clustered index expires by its collection's own option");
  }
  if (index.is_id()) refuse("the _id index cannot be a TTL index");
  if (index.paths.size() > 1) refuse("a TTL index must have a single field");
  if (index.expire_after_seconds) reply.add("expireAfterSeconds_old", *index.expire_after_seconds);
  reply.add("expireAfterSeconds_new", *seconds_);
  set_option(index, "expireAfterSeconds", *seconds_);
}

void IndexModification::change_visibility(const CatalogEntry& entry, Collection& collection,
                                          Index& index, Builder& reply) const {
  if (index.is_id())
    fail(index.clustered ? kCannotHideClusteredIndex : ErrorCode::kBadValue,
         "the _id index cannot be hidden");
  if (index.hidden == *hidden_) return;
  if (*hidden_) require_hideable(collection.name);
  reply.add("hidden_old", index.hidden).add("hidden_new", *hidden_);
  set_option(index, "hidden", *hidden_);
  if (entry.sharded() && !find_shard_key_index(collection, entry.placement->key->pattern())) {
    refuse("the last index that supports the shard key cannot be hidden");
  }
}

void IndexModification::change_preparation(const CatalogEntry& entry, Index& index,
                                           Builder& reply) const {
  if (index.unique || index.is_converted() || index.prepare_unique == *prepare_unique_) return;
  if (seconds_ || hidden_ || make_unique_) refuse("prepareUnique must be changed by itself");
  reply.add("prepareUnique_old", index.prepare_unique).add("prepareUnique_new", *prepare_unique_);
  set_option(index, "prepareUnique", *prepare_unique_);
  if (entry.sharded()) require_enforceable(index, entry.placement->key->pattern());
}

}  // namespace ostraca::shard
