#include "server/query/needed_fields.h"

#include <algorithm>

#include "server/query/field_path.h"
#include "server/query/metadata.h"

namespace ostraca::query {
namespace {

// Past this, looking through the list would cost more than it saves.
constexpr std::size_t kMaxNeededPaths = 64;

// Rules out most pairs without a call to memcmp, which would be made for every field of every
// document. Names tend to share their beginnings, as in "field1" and "field2".
bool may_overlap(std::string_view left, std::string_view right) {
  if (left.size() > right.size()) std::swap(left, right);
  if (left.size() < right.size() && right[left.size()] != '.') return false;
  return left.empty() || left.back() == right[left.size() - 1];
}

}  // namespace

void NeededFields::add(std::string_view dotted_path) {
  std::erase_if(limits_,
                [&](const Limit& limit) { return paths_overlap(limit.path, dotted_path); });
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

void NeededFields::add_elements(std::string_view dotted_path, ArrayWindow window) {
  const auto earlier = windows(dotted_path);
  if (!earlier && needs_elements(dotted_path)) return add(dotted_path);
  Limit limit{std::string(dotted_path), {window}};
  if (earlier) limit.windows.insert(limit.windows.end(), earlier->begin(), earlier->end());
  add(dotted_path);
  if (std::max(limits_.size(), limit.windows.size()) >= kMaxNeededPaths) return;
  limits_.push_back(std::move(limit));
}

void NeededFields::leave_out(std::string_view dotted_path) {
  std::erase_if(limits_, [&](const Limit& limit) { return is_within(limit.path, dotted_path); });
  if (limits_.size() < kMaxNeededPaths) limits_.push_back({std::string(dotted_path)});
}

bool NeededFields::needs_elements(std::string_view dotted_path) const {
  return overlaps(dotted_path) && std::ranges::none_of(limits_, [dotted_path](const Limit& limit) {
           return limit.windows.empty() && is_within(dotted_path, limit.path);
         });
}

std::optional<std::span<const ArrayWindow>> NeededFields::windows(
    std::string_view dotted_path) const {
  const auto limit = std::ranges::find(limits_, dotted_path, &Limit::path);
  if (limit == limits_.end() || limit->windows.empty()) return std::nullopt;
  return limit->windows;
}

void NeededFields::add_metadata(MetadataSet read) {
  metadata_ |= read;
  if (read != 0) add(kMetadataField);
}

bool NeededFields::overlaps(std::string_view dotted_path) const {
  for (const std::string& path : paths_) {
    if (may_overlap(path, dotted_path) && paths_overlap(path, dotted_path)) return true;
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
