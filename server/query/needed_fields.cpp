#include "server/query/needed_fields.h"

#include "server/query/field_path.h"
#include "server/query/metadata.h"

namespace ostraca::query {
namespace {

// Past this, looking through the list would cost more than it saves.
constexpr std::size_t kMaxNeededPaths = 64;

}  // namespace

void NeededFields::add(std::string_view dotted_path) {
  if (everything_) return;
  for (const std::string& path : paths_) {
    if (is_within(dotted_path, path)) return;
  }
  std::erase_if(paths_, [&](const std::string& path) { return is_within(path, dotted_path); });
  paths_.emplace_back(dotted_path);
  if (paths_.size() > kMaxNeededPaths) add_everything();
}

void NeededFields::add(const NeededFields& other) {
  metadata_ |= other.metadata_;
  if (other.everything_) add_everything();
  for (const std::string& path : other.paths_) add(path);
}

void NeededFields::add_metadata(MetadataSet read) {
  metadata_ |= read;
  if (read != 0) add(kMetadataField);
}

bool NeededFields::overlaps(std::string_view dotted_path) const {
  for (const std::string& path : paths_) {
    // Most differ in their first byte, which saves a call for every field of every document.
    const bool may_overlap = dotted_path.empty() || path.empty() || path[0] == dotted_path[0];
    if (may_overlap && paths_overlap(path, dotted_path)) return true;
  }
  return everything_;
}

void NeededFields::copy_needed(DocumentView document, Builder& out) const {
  if (needs_nothing()) return;
  for (auto field = document.begin(); field != document.end(); ++field) {
    if (overlaps(field->name)) out.add_raw(field.raw());
  }
}

}  // namespace ostraca::query
