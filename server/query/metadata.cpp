#include "server/query/metadata.h"

#include <optional>

#include "proto/error.h"

namespace ostraca::query {
namespace {

struct Kind {
  Meta meta;
  std::string_view name;
  bool sorts = false;
  int code_if_absent = 0;  // Zero if it then reads as missing.
};

constexpr int kNotAvailable = 40218;

constexpr Kind kKinds[] = {
    {Meta::kTextScore, "textScore", true, kNotAvailable},
    {Meta::kGeoNearDistance, "geoNearDistance", true, kNotAvailable},
    {Meta::kGeoNearPoint, "geoNearPoint", false, kNotAvailable},
    {Meta::kRecordId, "recordId"},
    {Meta::kIndexKey, "indexKey"},
    {Meta::kSortKey, "sortKey", false, static_cast<int>(ErrorCode::kBadValue)},
    {Meta::kRandVal, "randVal", true},
    {Meta::kSearchScore, "searchScore", true, kNotAvailable},
    {Meta::kSearchHighlights, "searchHighlights"},
    {Meta::kSearchScoreDetails, "searchScoreDetails"},
    {Meta::kSearchSequenceToken, "searchSequenceToken"},
    {Meta::kVectorSearchScore, "vectorSearchScore", true, kNotAvailable},
    {Meta::kScore, "score", true, kNotAvailable},
    {Meta::kScoreDetails, "scoreDetails", false, kNotAvailable},
};

const Kind* find_kind(Value name) {
  for (const Kind& kind : kKinds) {
    if (name.identical(kind.name)) return &kind;
  }
  return nullptr;
}

}  // namespace

std::string_view name_of(Meta meta) { return kKinds[static_cast<std::size_t>(meta)].name; }

std::string path_of(Meta meta) { return fmt::format("{}.{}", kMetadataField, name_of(meta)); }

DocumentView nearest_first() {
  static const Document sort{{path_of(Meta::kGeoNearDistance), 1}};
  return sort;
}

Meta parse_meta(Value name) {
  if (!name.is_string()) fail(ErrorCode{17307}, "$meta takes a string");
  const Kind* kind = find_kind(name);
  if (kind == nullptr) fail(ErrorCode{17308}, "There is no metadata '{}'", name.as_string());
  return kind->meta;
}

std::string parse_meta_sort(DocumentView direction, MetadataSet& reads) {
  if (direction.front().name != "$meta") {
    fail(ErrorCode{17312}, "$meta is the only expression that a sort may have");
  }
  if (direction.count() > 1) fail(ErrorCode::kFailedToParse, "A $meta sort takes no other field");
  const Kind* kind = find_kind(direction.front().value);
  if (kind == nullptr || !kind->sorts) fail(ErrorCode{31138}, "One cannot sort by this $meta");
  reads |= set_of(kind->meta);
  return path_of(kind->meta);
}

std::optional<Error> lack_of_metadata(MetadataSet reads, MetadataSet supplied) {
  for (const Kind& kind : kKinds) {
    if (kind.code_if_absent == 0 || !has(reads & ~supplied, kind.meta)) continue;
    return Error(ErrorCode{kind.code_if_absent},
                 fmt::format("The query reads the metadata {}, which nothing supplies", kind.name));
  }
  return std::nullopt;
}

void require_metadata(MetadataSet reads, MetadataSet supplied) {
  if (const std::optional<Error> lack = lack_of_metadata(reads, supplied)) throw Error(*lack);
}

DocumentView metadata_of(DocumentView document) {
  const Value hidden = has_metadata(document) ? document.front().value : Value();
  return hidden.is_document() ? hidden.as_document() : DocumentView();
}

void add_without_metadata(DocumentView document, Builder& out) {
  std::string_view elements = document.bytes().substr(4, document.byte_size() - 5);
  if (has_metadata(document)) elements.remove_prefix(document.begin().raw().size());
  out.add_raw(elements);
}

void add_with_metadata(DocumentView document, DocumentView metadata, Builder& out) {
  out.open_document(kMetadataField).add_all(metadata);
  for (const auto& [name, value] : metadata_of(document)) {
    if (!metadata.has(name)) out.add(name, value);
  }
  add_without_metadata(document, out.close());
}

}  // namespace ostraca::query
