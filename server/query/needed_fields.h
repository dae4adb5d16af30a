#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "proto/document.h"

namespace ostraca::query {

using MetadataSet = std::uint32_t;  // A bit for each Meta of metadata.h.

// The parts of a document that some work reads: at first, none. Giving it more is always correct.
class NeededFields {
 public:
  static NeededFields everything() {
    NeededFields needed;
    needed.add_everything();
    return needed;
  }

  void add(std::string_view dotted_path);  // The field, and all that is below it.
  void add(const NeededFields& other);
  void add_metadata(MetadataSet read);
  void add_everything() {
    everything_ = true;
    paths_.clear();
  }

  bool needs_everything() const { return everything_; }
  bool needs_nothing() const { return !everything_ && paths_.empty(); }
  MetadataSet metadata() const { return metadata_; }  // It is no part of "everything".
  // None lies within another. Empty if everything is needed.
  std::span<const std::string> paths() const { return paths_; }
  // Whether this field, a part of it or a field that holds it is needed.
  bool overlaps(std::string_view dotted_path) const;

  // Copies the top-level fields that are needed wholly or in part.
  void copy_needed(DocumentView document, Builder& out) const;

 private:
  std::vector<std::string> paths_;
  bool everything_ = false;
  MetadataSet metadata_ = 0;
};

}  // namespace ostraca::query
