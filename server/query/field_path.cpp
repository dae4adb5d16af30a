#include "server/query/field_path.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "proto/error.h"
#include "proto/limits.h"

namespace ostraca::query {
namespace {

constexpr ErrorCode kAmbiguousArrayField{16746};

// A number can be read as a position and as a field name, so "0.0.0..." doubles the work with each
// level of a crafted document. No document holds this many arrays.
constexpr int kMaxPositionalSteps = 1 << 22;

// One call of FieldPath::any_value(). `depth` counts the components used up, and `outer` is the
// position in the first array that was searched.
class ValueSearch {
 public:
  ValueSearch(const FieldPath& path, LeafArray leaf, FieldPath::Visitor visit)
      : path_(path), leaf_(leaf), visit_(visit) {}

  bool search(Value value, std::size_t depth, int outer) {
    while (depth < path_.size() && value.is_document()) value = value.as_document()[path_[depth++]];
    const bool at_end = depth == path_.size();
    if (!value.is_array()) return visit_(at_end ? value : Value(), outer);
    return at_end ? search_leaf(value, outer) : search_array(value.as_document(), depth, outer);
  }

 private:
  bool search_leaf(Value array, int outer) {
    if (leaf_ != LeafArray::kWhole) {
      int position = 0;
      for (const Element& element : array.as_document()) {
        if (visit_(element.value, outer == kNoPosition ? position : outer)) return true;
        ++position;
      }
    }
    return leaf_ != LeafArray::kElements && visit_(array, outer);
  }

  bool search_array(DocumentView array, std::size_t depth, int outer) {
    const int wanted = path_.position(depth);
    const bool by_name = wanted == kNoPosition || leaf_ != LeafArray::kElements;
    int position = 0;
    for (const Element& element : array) {
      if (by_name && element.value.is_document() &&
          search(element.value, depth, outer == kNoPosition ? position : outer)) {
        return true;
      }
      if (position == wanted && search_by_position(element.value, depth + 1, outer)) return true;
      ++position;
    }
    return false;
  }

  bool search_by_position(Value element, std::size_t depth, int outer) {
    if (++positional_steps_ > kMaxPositionalSteps) {
      fail(ErrorCode::kOverflow, "The path '{}' can be read in too many ways", path_.dotted());
    }
    if (leaf_ == LeafArray::kElements) return search(element, depth, outer);
    if (depth == path_.size()) return visit_(element, outer);
    return (element.is_document() || element.is_array()) && search(element, depth, outer);
  }

  const FieldPath& path_;
  LeafArray leaf_;
  FieldPath::Visitor visit_;
  int positional_steps_ = 0;
};

// One call of for_each_key(). Each path has a value and the number of components used to reach it.
// Sets of paths are bit masks.
class KeySearch {
 public:
  KeySearch(std::span<const FieldPath> paths, FunctionRef<void(std::span<const Value>)> visit)
      : paths_(paths), visit_(visit) {}

  std::uint32_t run(DocumentView document) {
    std::fill_n(values_.begin(), paths_.size(), Value(document));
    expand(static_cast<std::uint32_t>((std::uint64_t{1} << paths_.size()) - 1));
    return multikey_;
  }

 private:
  static std::size_t first_of(std::uint32_t paths) { return std::countr_zero(paths); }
  bool at_end(std::size_t index) const { return depths_[index] == paths_[index].size(); }

  void expand(std::uint32_t unfinished) {
    std::uint32_t waiting = 0;
    for (; unfinished != 0; unfinished &= unfinished - 1) {
      const std::size_t index = first_of(unfinished);
      if (!advance_to_array(index)) continue;
      if (waiting != 0) require_same_array(first_of(waiting), index);
      waiting |= 1U << index;
    }
    if (waiting == 0) {
      visit_({values_.data(), paths_.size()});
      return;
    }
    multikey_ |= waiting;
    const DocumentView array = values_[first_of(waiting)].as_document();
    if (array.empty()) enter_element(Value::undefined(), waiting);
    const auto depths = depths_;
    for (const Element& element : array) {
      depths_ = depths;
      enter_element(element.value, waiting);
    }
  }

  void enter_element(Value element, std::uint32_t waiting) {
    std::uint32_t unfinished = 0;
    for (; waiting != 0; waiting &= waiting - 1) {
      const std::size_t index = first_of(waiting);
      values_[index] = at_end(index) || element.is_document() ? element : Value();
      if (!at_end(index)) unfinished |= 1U << index;
    }
    expand(unfinished);
  }

  // Follows a path to its value, or to an array whose elements each give keys: then true.
  bool advance_to_array(std::size_t index) {
    const FieldPath& path = paths_[index];
    Value& value = values_[index];
    while (!at_end(index)) {
      if (value.is_document()) {
        value = value.as_document()[path[depths_[index]++]];
        continue;
      }
      if (!value.is_array()) {
        value = Value();
        return false;
      }
      const Value element = element_named(value.as_document(), path, depths_[index]);
      if (element.is_missing()) return true;
      multikey_ |= 1U << index;
      value = element;
      ++depths_[index];
      if (at_end(index)) return false;
    }
    return value.is_array();
  }

  static Value element_named(DocumentView array, const FieldPath& path, std::size_t depth) {
    if (path.position(depth) == kNoPosition) return {};
    const Value named = array[path[depth]];
    if (named.is_missing()) return {};
    for (const Element& element : array) {
      if (element.value.is_document() && element.value.as_document().has(path[depth])) {
        fail(kAmbiguousArrayField,
             "Ambiguous field name found in array: '{}' in '{}' is both a position and a field",
             path[depth], path.dotted());
      }
    }
    return named;
  }

  void require_same_array(std::size_t left, std::size_t right) const {
    if (values_[left].bytes().data() == values_[right].bytes().data()) return;
    fail(ErrorCode::kCannotIndexParallelArrays, "cannot index parallel arrays [{}] [{}]",
         paths_[right][depths_[right] - 1], paths_[left][depths_[left] - 1]);
  }

  std::span<const FieldPath> paths_;
  FunctionRef<void(std::span<const Value>)> visit_;
  std::array<Value, kMaxKeyFields> values_;
  std::array<std::uint8_t, kMaxKeyFields> depths_{};
  std::uint32_t multikey_ = 0;

  static_assert(kMaxNesting <= UINT8_MAX);
};

}  // namespace

int parse_position(std::string_view component) {
  if (component.empty() || component[0] < '0' || component[0] > '9') return kNoPosition;
  if (component[0] == '0' && component.size() > 1) return kNoPosition;
  int position = 0;
  const char* end = component.data() + component.size();
  const auto [stop, error] = std::from_chars(component.data(), end, position);
  return error == std::errc() && stop == end ? position : kNoPosition;
}

FieldPath::FieldPath(std::string_view dotted) : dotted_(dotted) {
  const auto part_at = [dotted](std::size_t offset) {
    const std::string_view name = dotted.substr(offset, dotted.find('.', offset) - offset);
    return Part{static_cast<std::uint32_t>(offset), static_cast<std::uint32_t>(name.size()),
                parse_position(name)};
  };
  head_ = part_at(0);
  for (std::size_t end = head_.size; end < dotted.size(); end += tail_.back().size + 1) {
    if (size() == kMaxNesting) {
      fail(ErrorCode::kOverflow, "A field path may have at most {} components", kMaxNesting);
    }
    tail_.push_back(part_at(end + 1));
  }
}

std::string_view FieldPath::prefix(std::size_t count) const {
  if (count == 0) return {};
  return dotted().substr(0, part(count - 1).offset + part(count - 1).size);
}

std::string_view FieldPath::before_position() const {
  for (const Part& below : tail_) {
    if (below.position != kNoPosition) return dotted().substr(0, below.offset - 1);
  }
  return dotted();
}

Value FieldPath::lookup_below(Value first) const {
  Value value = first;
  for (std::size_t depth = 1; depth < size(); ++depth) {
    if (!value.is_document()) return {};
    value = value.as_document()[(*this)[depth]];
  }
  return value;
}

bool FieldPath::any_value_below(Value first, LeafArray leaf, Visitor visit) const {
  return ValueSearch(*this, leaf, visit).search(first, 1, kNoPosition);
}

std::uint32_t for_each_key(DocumentView document, std::span<const FieldPath> paths,
                           FunctionRef<void(std::span<const Value>)> visit) {
  INVARIANT(paths.size() <= kMaxKeyFields);
  // Most keys are a few top-level fields that hold no array, and need no search.
  constexpr std::size_t kFewFields = 4;
  std::array<Value, kFewFields> values;
  std::size_t plain = 0;
  for (; paths.size() <= kFewFields && plain < paths.size(); ++plain) {
    if (!paths[plain].is_top_level()) break;
    values[plain] = document[paths[plain].front()];
    if (values[plain].is_array()) break;
  }
  if (plain < paths.size()) return KeySearch(paths, visit).run(document);
  visit({values.data(), plain});
  return 0;
}

}  // namespace ostraca::query
