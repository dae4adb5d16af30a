#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "proto/document.h"
#include "proto/function_ref.h"

namespace ostraca::query {

// Stands for "no element of an array".
inline constexpr int kNoPosition = -1;

// The array position that a component such as "12" names, or kNoPosition ("012" names none).
int parse_position(std::string_view component);

// Whether `path` is `prefix` or lies below it: "a.b" is within "a", and "ab" is not.
inline bool is_within(std::string_view path, std::string_view prefix) {
  return path.starts_with(prefix) && (path.size() == prefix.size() || path[prefix.size()] == '.');
}
inline bool paths_overlap(std::string_view left, std::string_view right) {
  return is_within(left, right) || is_within(right, left);
}

// The fields of a DBRef, which are not operators although they start with '$'.
inline bool is_reference_field(std::string_view name) {
  return name == "$ref" || name == "$id" || name == "$db";
}

// What a visit does with an array at the end of the path.
enum class LeafArray : std::uint8_t {
  kWhole,
  kElementsThenWhole,  // But an array that was itself reached by position is only seen whole.
  kElements,           // For distinct, to which a number in an array is nothing but a position.
};

// A dotted path, split once. It owns its text; a short top-level name allocates nothing.
// Components may be empty or start with '$': each user has its own rules and codes for those.
class FieldPath {
 public:
  // Takes a value and its position in the outermost array that was searched; true ends the visit.
  using Visitor = FunctionRef<bool(Value, int)>;

  FieldPath() = default;
  // Throws Error(Overflow) for more than kMaxNesting components.
  explicit FieldPath(std::string_view dotted);

  std::string_view dotted() const { return dotted_; }
  std::size_t size() const { return tail_.size() + 1; }
  bool is_top_level() const { return tail_.empty(); }
  std::string_view operator[](std::size_t depth) const {
    return {dotted_.data() + part(depth).offset, part(depth).size};
  }
  std::string_view front() const { return (*this)[0]; }
  std::string_view back() const { return (*this)[size() - 1]; }
  // The first `count` components, and those from `depth` on.
  std::string_view prefix(std::size_t count) const;
  std::string_view suffix(std::size_t depth) const { return dotted().substr(part(depth).offset); }
  // parse_position() of a component.
  int position(std::size_t depth) const { return part(depth).position; }
  // The components before the first one that could name an array position.
  std::string_view before_position() const;
  bool has_position() const { return before_position().size() != dotted_.size(); }
  bool operator==(const FieldPath& other) const { return dotted_ == other.dotted_; }

  // The value reached through embedded documents alone; missing if an array is in the way.
  Value lookup(DocumentView document) const {
    const Value first = document[front()];
    return is_top_level() ? first : lookup_below(first);
  }

  // Calls visit(value, position) for every value that a filter or distinct sees at this path,
  // until it returns true, and says whether it did. An array on the way is searched through its
  // documents and by position; a branch that lacks the field gives a missing value.
  template <class Visit>
  bool any_value(DocumentView document, LeafArray leaf, const Visit& visit) const {
    return any_value_from(document[front()], leaf, visit);
  }
  // The same, given the value of the first component.
  template <class Visit>
  bool any_value_from(Value first, LeafArray leaf, const Visit& visit) const {
    if (is_top_level() && !first.is_array()) return visit(first, kNoPosition);
    return any_value_below(first, leaf, visit);
  }

 private:
  struct Part {
    std::uint32_t offset = 0;
    std::uint32_t size = 0;
    int position = kNoPosition;
  };

  const Part& part(std::size_t depth) const { return depth == 0 ? head_ : tail_[depth - 1]; }
  Value lookup_below(Value first) const;
  bool any_value_below(Value first, LeafArray leaf, Visitor visit) const;

  std::string dotted_;
  Part head_;
  std::vector<Part> tail_;
};

inline constexpr std::size_t kMaxKeyFields = 32;

// Calls visit(values), with one value for each path, for every key that a document has in an index
// or a sort on at most kMaxKeyFields paths; there is at least one, and there may be repeats.
// Paths through one array advance together. An absent field gives a missing value, which is to be
// encoded as null, and an empty array at the end of a path gives undefined.
// Returns a bit for each path that met an array: what match/bounds.h calls multikey.
// Throws Error(CannotIndexParallelArrays) if two paths search different arrays, and
// Error(16746) if a number names both a position and a field of an element.
std::uint32_t for_each_key(DocumentView document, std::span<const FieldPath> paths,
                           FunctionRef<void(std::span<const Value>)> visit);

}  // namespace ostraca::query
