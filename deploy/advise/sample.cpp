#include "deploy/advise/sample.h"

#include <algorithm>
#include <functional>

#include "proto/key.h"

namespace ostraca::deploy::advise {
namespace {

constexpr std::size_t kMaxDepth = 5;
constexpr std::size_t kMaxFields = 500;

std::size_t hash_of(Value value) {
  const std::hash<std::string_view> hash;
  return value.bytes().empty() ? hash(encode_key(value)) : hash(value.bytes());
}

bool is_named_like_id(std::string_view name) {
  return name == "id" || name.ends_with("_id") || name.ends_with("Id") || name.ends_with("ID");
}

bool is_measure(const Element& field) {
  if (is_named_like_id(field.name)) return false;
  if (field.value.is_document()) return std::ranges::all_of(field.value.as_document(), is_measure);
  return field.value.is_number() || field.value.is_null();
}

bool is_date(const Element& field) { return field.value.type() == Type::kDate; }

bool is_reading(Value element) {
  if (!element.is_document()) return false;
  const DocumentView fields = element.as_document();
  return std::ranges::count_if(fields, is_date) == 1 &&
         std::ranges::count_if(fields, is_measure) + 1 == static_cast<int>(fields.count());
}

void add_array(FieldSummary& summary, DocumentView elements) {
  std::int64_t length = 0;
  Value last;
  for (const Element& element : elements) {
    ++length;
    last = element.value;
  }
  summary.shortest = std::min(summary.shortest, length);
  if (length <= summary.longest) return;
  summary.longest = length;
  summary.holds_numbers = last.is_number();
  summary.holds_readings = is_reading(last);
}

void add_value(FieldSummary& summary, const Element& field) {
  const Value value = field.value;
  ++summary.present;
  ++summary.types[value.type()];
  summary.hashes.insert(hash_of(value));
  if (const auto bytes = static_cast<std::int64_t>(value.encoded_size());
      bytes > summary.most_bytes) {
    summary.most_bytes = bytes;
    summary.largest_type = value.type();
  }
  summary.is_measure = summary.is_measure && is_measure(field);
  if (value.is_array()) add_array(summary, value.as_document());
  if (!is_date(field)) return;
  summary.earliest = std::min(summary.earliest, value.as_date());
  summary.latest = std::max(summary.latest, value.as_date());
}

std::size_t hash_labels(DocumentView document) {
  std::size_t hash = 0;
  for (const Element& field : document) {
    if (field.name == "_id" || is_date(field) || is_measure(field)) continue;
    hash += hash_of(field.value) * (hash_of(field.name) | 1);
  }
  return hash;
}

}  // namespace

std::string dotted(const Path& path) {
  std::string text;
  for (std::size_t i = 0; i < path.size(); ++i) text += (i == 0 ? "" : ".") + path[i];
  return text;
}

bool is_plain_name(std::string_view name) {
  return !name.empty() && name.front() != '$' && name.find('.') == std::string_view::npos;
}

void Sample::add(DocumentView document) {
  if (!ids_.insert(hash_of(document.has("_id") ? document["_id"] : document)).second) return;
  largest_bytes_ = std::max(largest_bytes_, static_cast<std::int64_t>(document.byte_size()));
  label_sets_.insert(hash_labels(document));
  Path path;
  add_fields(document, path);
}

void Sample::add_fields(DocumentView document, Path& path) {
  for (const Element& field : document) {
    path.emplace_back(field.name);
    // The keys of a document that is used as a map must not crowd out the top level.
    const std::size_t room = path.size() == 1 ? 2 * kMaxFields : kMaxFields;
    if (fields_.size() < room || fields_.contains(path)) {
      add_value(fields_[path], field);
      if (field.value.is_document() && path.size() < kMaxDepth) {
        add_fields(field.value.as_document(), path);
      }
    }
    path.pop_back();
  }
}

const FieldSummary* Sample::find(std::string_view dotted_path) const {
  Path path(1);
  for (const char c : dotted_path) {
    if (c == '.') {
      path.emplace_back();
    } else {
      path.back() += c;
    }
  }
  const auto found = fields_.find(path);
  return found == fields_.end() ? nullptr : &found->second;
}

bool Sample::always_has(std::string_view dotted_path) const {
  const FieldSummary* field = find(dotted_path);
  return field != nullptr && field->present == size();
}

std::string_view Sample::array_on(std::string_view dotted_path) const {
  for (std::size_t end = 0; end != std::string_view::npos;) {
    end = dotted_path.find('.', end + 1);
    const FieldSummary* field = find(dotted_path.substr(0, end));
    if (field != nullptr && field->types.contains(Type::kArray)) return dotted_path.substr(0, end);
  }
  return {};
}

}  // namespace ostraca::deploy::advise
