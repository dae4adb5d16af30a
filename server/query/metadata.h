#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "proto/error.h"
#include "server/query/needed_fields.h"

// What $meta reads. In a query that uses any, the scan puts it into each document as a hidden
// first field, {kMetadataField: {textScore: 1.5}}, and a stage after the last reader takes it out.
// So it passes through sorts, spill files and the wire as data, and other queries carry nothing.
namespace ostraca::query {

// Not a name that an application would choose, yet a valid component of a path.
inline constexpr std::string_view kMetadataField = "\x7F$meta";

enum class Meta : std::uint8_t {
  kTextScore,
  kGeoNearDistance,
  kGeoNearPoint,
  kRecordId,
  kIndexKey,
  kSortKey,
  kRandVal,
  kSearchScore,
  kSearchHighlights,
  kSearchScoreDetails,
  kSearchSequenceToken,
  kVectorSearchScore,
  kScore,
  kScoreDetails,
};

constexpr MetadataSet set_of(Meta meta) { return MetadataSet{1} << static_cast<int>(meta); }
constexpr bool has(MetadataSet set, Meta meta) { return (set & set_of(meta)) != 0; }
std::string_view name_of(Meta meta);

Meta parse_meta(Value name);  // The operand of the expression.
// For the direction {$meta: name} of a sort: the path to sort by, in descending order.
std::string parse_meta_sort(DocumentView direction, MetadataSet& reads);
std::string path_of(Meta meta);
DocumentView nearest_first();  // The sort that a near search implies.

// A spec in which this text does not occur need not be asked what it reads.
inline bool may_read_metadata(DocumentView spec) {
  return spec.bytes().find("$meta") != std::string_view::npos;
}
// MongoDB's error, if something is read that only a stage which is absent could supply.
std::optional<Error> lack_of_metadata(MetadataSet reads, MetadataSet supplied);
void require_metadata(MetadataSet reads, MetadataSet supplied);  // Throws that.

inline bool has_metadata(DocumentView document) {
  return !document.empty() && document.data()[5] == kMetadataField.front() &&
         document.front().name == kMetadataField;
}
DocumentView metadata_of(DocumentView document);  // Empty if it has none.
// Adds the document's fields but the hidden one.
void add_without_metadata(DocumentView document, Builder& out);
// Adds the document's fields, with those of `metadata` set in the hidden one.
void add_with_metadata(DocumentView document, DocumentView metadata, Builder& out);

}  // namespace ostraca::query
