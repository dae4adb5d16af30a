#include "shard/commands/storable.h"

#include <iterator>

#include "proto/error.h"
#include "proto/validate.h"
#include "shard/catalog/owning.h"

namespace ostraca::shard {
namespace {

// Only a whole DBRef may have names that start with '$': $ref, $id and perhaps $db, in that order.
void check_id_fields(DocumentView fields) {
  std::string_view previous;
  for (auto at = fields.begin(); at != fields.end(); ++at) {
    const auto [name, value] = *at;
    const bool is_reference =
        (name == "$ref" && value.is_string() && std::ranges::next(at)->name == "$id") ||
        (name == "$id" && previous == "$ref") ||
        (name == "$db" && value.is_string() && previous == "$id");
    if (name.starts_with('$') && !is_reference) {
      fail(ErrorCode::kDollarPrefixedFieldName, "_id fields may not start with '$', as {} does",
           name);
    }
    if (value.is_document() || value.is_array()) check_id_fields(value.as_document());
    previous = name;
  }
}

void check_id(Value id) {
  if (id.is_array() || id.type() == Type::kRegex || id.type() == Type::kUndefined) {
    fail(ErrorCode::kInvalidIdField, "The '_id' value cannot be of type {}", type_name(id.type()));
  }
  if (id.is_document()) check_id_fields(id.as_document());
}

bool is_empty_timestamp(Value value) {
  return value.type() == Type::kTimestamp && value.as_timestamp() == ClusterTime{};
}

}  // namespace

DocumentView prepare_new_document(DocumentView document, ClusterClock* clock, Document& rebuilt) {
  Value id;
  bool needs_time = false;
  for (const auto& [name, value] : document) {
    if (name != "_id") {
      needs_time = needs_time || (clock != nullptr && is_empty_timestamp(value));
    } else if (id.is_missing()) {
      id = value;
    } else {
      fail(ErrorCode::kBadValue, "can't have multiple _id fields in one document");
    }
  }
  check_id(id);
  if (needs_time || document.front().name != "_id") {
    Builder out;
    out.reserve(document.byte_size() + 2 * sizeof(ObjectId));
    out.add("_id", id.is_missing() ? Value(ObjectId::generate()) : id);
    for (const auto& [name, value] : document) {
      if (name == "_id") continue;
      out.add(name, needs_time && is_empty_timestamp(value) ? Value(clock->tick()) : value);
    }
    rebuilt = out.finish();
    document = rebuilt;
  }
  check_size_and_nesting(document);
  return document;
}

void check_size_and_nesting(DocumentView document, std::size_t omitted_bytes) {
  if (const std::size_t bytes = document.byte_size() + omitted_bytes; bytes > kMaxDocumentBytes) {
    fail(ErrorCode::kBSONObjectTooLarge, "A document of {} bytes is over the limit of {}", bytes,
         kMaxDocumentBytes);
  }
  if (nests_deeper_than(document, kMaxStoredNesting)) {
    fail(ErrorCode::kOverflow, "A stored document may have at most {} levels of nesting",
         kMaxStoredNesting);
  }
}

void require_owned(const CatalogEntry& entry, DocumentView document) {
  if (is_owned(entry, document)) return;
  unsupported("writing a document to a shard that does not own its shard key");
}

}  // namespace ostraca::shard
