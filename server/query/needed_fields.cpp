#include "server/query/needed_fields.h"

#include <algorithm>

#include "server/query/field_path.h"
#include "server/query/metadata.h"

namespace ostraca::query {
namespace {

// Past this, looking through the list would cost more than it saves.
constexpr std::size_t kMaxNeededPaths = 64;

// One of 64 bits. A document may have thousands of names, so only three bytes of each are read.
std::uint64_t bit_of(std::string_view name) {
  if (name.empty()) return 1;
  const auto byte = [name](std::size_t at) { return static_cast<std::uint8_t>(name[at]); };
  const std::size_t last = name.size() - 1;
  const std::size_t hash = last + byte(last) + 10UL * byte(last * 2 / 3) + 37UL * byte(last / 3);
  return std::uint64_t{1} << hash % 64;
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
    if (paths_overlap(path, dotted_path)) return true;
  }
  return everything_;
}

void NeededFields::copy_needed(DocumentView document, Builder& out) const {
  if (needs_nothing()) return;
  std::uint64_t names = everything_ ? ~std::uint64_t{0} : 0;
  for (const std::string_view path : paths_) names |= bit_of(path.substr(0, path.find('.')));
  for (auto field = document.begin(); field != document.end(); ++field) {
    if ((names & bit_of(field->name)) != 0 && overlaps(field->name)) out.add_raw(field.raw());
  }
}

}  // namespace ostraca::query
