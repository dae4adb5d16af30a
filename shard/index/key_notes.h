#pragma once

#include <span>
#include <string>

#include "shard/catalog/index.h"

// Equal values have equal keys, so a key alone does not give back the document's fields. An entry's
// value starts with notes on what the key lost: a byte for each field, less any trailing zeros.
// Most entries need none: strings, ints, fractions, dates and ids decode as they were.
namespace ostraca::shard {

// `values` are the document's at the index's paths. Notes on a multikey field mean nothing.
void append_key_notes(std::string& notes, const Index& index, DocumentView document,
                      std::span<const Value> values);

// Rebuilds the part of a document that some fields of an index hold, with the document's own types
// and order of fields.
class KeyDecoder {
 public:
  // `wanted` has a bit for each field. None is multikey, hashed or derived, or lies within another.
  KeyDecoder(const Index& index, std::uint32_t wanted) : index_(index), wanted_(wanted) {}

  // Fails if only the record has some value exactly. The result lasts until the next call.
  std::optional<DocumentView> decode(std::string_view key, std::string_view value);

 private:
  struct Part {
    std::size_t place;
    const query::FieldPath* path;
    Value value;
  };

  const Index& index_;
  std::uint32_t wanted_;
  std::string bytes_;
  std::vector<Part> parts_;
  Builder document_;
};

}  // namespace ostraca::shard
