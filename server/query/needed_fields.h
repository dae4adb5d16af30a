#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "proto/document.h"

namespace ostraca::query {

using MetadataSet = std::uint32_t;  // A bit for each Meta of metadata.h.

// Neighbouring elements of an array, as a $slice names them.
struct ArrayWindow {
  std::int64_t start = 0;  // From the end if negative.
  std::int64_t count = 0;  // Zero asks for the array's length alone.
};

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
    limits_.clear();
  }
  // As add(), but if the field is an array, then only these of its elements.
  void add_elements(std::string_view dotted_path, ArrayWindow window);
  // What has been added needs no element of any array at or below this path.
  void leave_out(std::string_view dotted_path);

  bool needs_everything() const { return everything_; }
  bool needs_nothing() const { return !everything_ && paths_.empty(); }
  MetadataSet metadata() const { return metadata_; }  // It is no part of "everything".
  // None lies within another. Empty if everything is needed.
  std::span<const std::string> paths() const { return paths_; }
  // Whether this field, a part of it or a field that holds it is needed.
  bool overlaps(std::string_view dotted_path) const;

  // These two are for an array that is reached through embedded documents alone. Nothing else takes
  // account of windows, or of what has been left out.
  bool needs_elements(std::string_view dotted_path) const;
  // Empty if all its elements are needed.
  std::optional<std::span<const ArrayWindow>> windows(std::string_view dotted_path) const;

  // Copies the top-level fields that are needed wholly or in part.
  void copy_needed(DocumentView document, Builder& out) const;

 private:
  // Less is needed at this path than the others say.
  struct Limit {
    std::string path;
    std::vector<ArrayWindow> windows;  // None if it is left out, with all that is below it.
  };

  std::vector<std::string> paths_;
  std::vector<Limit> limits_;
  bool everything_ = false;
  MetadataSet metadata_ = 0;
};

}  // namespace ostraca::query
