#pragma once

#include <bitset>
#include <memory>
#include <variant>
#include <vector>

#include "server/query/field_path.h"
#include "server/query/match/value_set.h"
#include "server/query/regex.h"

// The tree behind a Filter, for the code that builds, runs or analyses one.
namespace ostraca::query {

class Expression;
class Schema;
namespace geo {
class Region;
struct Near;
}  // namespace geo
namespace text {
class Search;
}

// Conjuncts are sorted in this order, which is MongoDB's as explain shows it. It is visible: when
// several conjuncts match array elements, the last one decides what "$" means.
enum class Test : std::uint8_t {
  kAnd,              // With no children it is always true.
  kOr,               // With no children it is always false.
  kElemMatchFields,  // One child, for each element as a document.
  kElemMatchValue,   // One child, for each element itself; its paths are not used.
  kSize,
  kNot,  // One child.
  kLessOrEqual,
  kLess,
  kEqual,
  kGreater,
  kGreaterOrEqual,
  kRegex,
  kMod,
  kExists,
  kIn,  // The children are its regular expressions.
  kBitsAllSet,
  kBitsAllClear,
  kBitsAnySet,
  kBitsAnyClear,
  kType,
  kGeoWithin,
  kGeoIntersects,
  kNear,
  kExpression,  // The children are comparisons, in the total order, that it implies.
  kSampleRate,
  kSchema,
  kText,
};

struct Pattern {
  Regex source;
  CompiledRegex compiled;
};

struct Modulo {
  std::int64_t divisor = 1;
  std::int64_t remainder = 0;
};

using TypeSet = std::bitset<256>;  // By BSON type byte.
using BitPositions = std::vector<std::uint32_t>;

struct Predicate {
  Test test = Test::kAnd;
  FieldPath path;
  Value operand;
  const Collator* collator = nullptr;
  std::vector<Predicate> children;
  // The operand in the form that the test works with.
  std::variant<std::monostate, ValueSet, Pattern, Modulo, TypeSet, BitPositions,
               std::shared_ptr<const Expression>, std::shared_ptr<const Schema>,
               std::shared_ptr<const geo::Region>, std::shared_ptr<const geo::Near>,
               std::shared_ptr<const text::Search>>
      prepared;

  bool is_logical() const { return test == Test::kAnd || test == Test::kOr || test == Test::kNot; }
  bool has_path() const { return !is_logical() && test < Test::kExpression; }
  bool is_always_true() const { return test == Test::kAnd && children.empty(); }
  bool is_always_false() const { return test == Test::kOr && children.empty(); }
};

// What must all hold for a normalised predicate to, which is nothing if it is null.
inline std::span<const Predicate> conjuncts_of(const Predicate* root) {
  if (root == nullptr) return {};
  if (root->test == Test::kAnd) return root->children;
  return {root, 1};
}

// Flattens, sorts and simplifies, without changing what matches.
void normalize(Predicate& predicate);

// Whether `visit` returns true for any of the tests that the logical operators combine.
bool any_leaf(const Predicate& predicate, FunctionRef<bool(const Predicate&)> visit);

// `position`, unless null, is set if an array element is what matched.
bool matches_document(const Predicate& predicate, DocumentView document, int* position = nullptr);
// As if the first component of every path led to `value`.
bool matches_field(const Predicate& predicate, Value value);

}  // namespace ostraca::query
