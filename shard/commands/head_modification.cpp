// The part of Modification that deals with segmented documents.
#include <algorithm>

#include "server/query/metadata.h"
#include "server/query/pipeline/set_field.h"
#include "server/query/update/edits.h"
#include "shard/catalog/validation.h"
#include "shard/commands/modification.h"
#include "shard/commands/routing.h"
#include "shard/commands/storable.h"
#include "shard/index/dependence.h"
#include "shard/index/documents.h"
#include "shard/index/record_writing.h"
#include "shard/migration/load.h"

namespace ostraca::shard {
namespace {

using Returning = WriteRequest::Returning;

// An excerpt repeats values that the write set has already, and must not make it too large.
constexpr std::size_t kMaxExcerptBytes = std::size_t{1} << 20;

bool is_in_shard_key(const CatalogEntry& entry, const LongArray& array) {
  return entry.sharded() &&
         std::ranges::any_of(entry.placement->key->paths(), [&](const query::FieldPath& path) {
           return query::paths_overlap(path.dotted(), array.path);
         });
}

// The _id and the shard key, nested as in the document.
void add_key_fields(const CatalogEntry& entry, DocumentView document, Builder& out) {
  out.add("_id", document["_id"]);
  if (!entry.sharded()) return;
  for (const query::FieldPath& path : entry.placement->key->paths()) {
    const Value value = path.lookup(document);
    if (value.is_missing() || path.front() == "_id") continue;
    const Document earlier = out.finish();
    out.reset();
    query::copy_with_field(earlier, path, value, out);
  }
}

}  // namespace

DocumentView Modification::read_searched(StoredRecord& record, const Ownership& ownership) const {
  query::NeededFields needed;
  filter_.add_needed_fields(needed);
  ownership.add_needed_fields(needed);
  if (sort_) sort_->add_needed_fields(needed);
  return record.with(needed);
}

bool Modification::sorts_as(const Target& target, DocumentView candidate) const {
  if (!target.is_segmented()) return target.searched.bytes() == candidate.bytes();
  std::string key;
  std::string candidate_key;
  sort_->append_key(key, target.searched);
  sort_->append_key(candidate_key, candidate);
  return key == candidate_key;
}

std::optional<bool> Modification::change_head(const CatalogEntry& entry, Target& target,
                                              std::optional<Document>& returned) {
  const Collection& collection = *entry.collection;
  const Head& head = target.record.head();
  if (!update_ || collection.keeps_images()) return std::nullopt;
  std::vector<query::OmittedArray> omitted;
  for (const LongArray& array : head.arrays) {
    if (update_->reads_array(array.path) || collection.views_read(array.path) ||
        is_in_shard_key(entry, array)) {
      return std::nullopt;
    }
    omitted.push_back({array.path, array.size()});
  }

  require_staying(writer_, command_.context, entry, head.skeleton);
  const auto [after, changed] = apply_update(head.skeleton, target.position, omitted);
  check_size_and_nesting(after, head.array_bytes());
  const UpdatedHead updated(head, after);
  const auto may_change = [this](const query::FieldPath& path) {
    return update_->may_change(path);
  };
  if (updated.has_outgrown() || query::edited_bytes(edits_.view(), after) > kMaxExcerptBytes ||
      (changed && edits_.empty()) || changes_shard_key(entry, head.skeleton, after) ||
      !indexes_can_follow(collection, target.id, head, updated.head(), may_change) ||
      (changed && !is_surely_valid(collection, target.record, updated.head()))) {
    return std::nullopt;
  }

  note_touch(entry, head.skeleton);
  if (const Returning returning = command_.request.returning; returning != Returning::kNothing) {
    returned = project(target.record, returning == Returning::kOldDocument ? head : updated.head());
  }
  if (!changed) return false;
  replace_document(writer_, name_, target.id, target.record, updated, may_change);
  log_excerpt(entry, after);
  return true;
}

Document Modification::project(StoredRecord& record, const Head& head) const {
  query::NeededFields needed = query::NeededFields::everything();
  if (projection_) projection_->trace_needs(needed);
  // Scores and distances are worked out again.
  if (query::may_read_metadata(command_.request.projection)) filter_.add_needed_fields(needed);
  return project(record.assemble(head, &needed));
}

bool Modification::is_surely_valid(const Collection& collection, StoredRecord& record,
                                   const Head& updated) const {
  if (!collection.validation || command_.request.bypass_validation) return true;
  return collection.validation->surely_accepts(
      [&](const query::NeededFields& needed) { return record.assemble(updated, &needed); });
}

bool Modification::suits_excerpt(const CatalogEntry& entry, DocumentView after) const {
  if (edits_.empty() || entry.collection->keeps_images()) return false;
  const std::size_t most = std::min(kMaxExcerptBytes, after.byte_size() / 2);
  return query::edited_bytes(edits_.view(), after) <= most;
}

void Modification::log_excerpt(const CatalogEntry& entry, DocumentView after) {
  Builder excerpt;
  add_key_fields(entry, after, excerpt);
  query::excerpt_edits(edits_, after, excerpt);
  writer_.events().add_update(entry, excerpt.finish_view(), {}, edits_.view());
}

}  // namespace ostraca::shard
