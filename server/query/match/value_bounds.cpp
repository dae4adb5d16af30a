#include "server/query/match/value_bounds.h"

#include <algorithm>
#include <limits>

#include "proto/invariant.h"
#include "server/query/collation.h"

namespace ostraca::query {
namespace {

using namespace std::string_view_literals;
using End = Interval::End;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The values of one rank. Where there is no greatest, they reach up to the next row's least.
struct Bracket {
  Value least;
  Value greatest;
};

constexpr Bracket kBrackets[] = {
    {Value::min_key(), Value::min_key()},
    {Value::undefined(), Value::undefined()},
    {Value::null(), Value::null()},
    {std::numeric_limits<double>::quiet_NaN(), kInfinity},
    {""},
    {Value(Type::kDocument, "\5\0\0\0\0"sv)},
    {Value(Type::kArray, "\5\0\0\0\0"sv)},
    {Value(Type::kBinary, ""sv)},
    {Value(Type::kObjectId, "\0\0\0\0\0\0\0\0\0\0\0\0"sv),
     Value(Type::kObjectId, "\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF"sv)},
    {false, true},
    {Date{std::numeric_limits<std::int64_t>::min()},
     Date{std::numeric_limits<std::int64_t>::max()}},
    {ClusterTime{}, ClusterTime::max()},
    {Value(Type::kRegex, "\0\0"sv)},
    {Value(Type::kDbPointer, "\1\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"sv)},
    {Value(Type::kCode, ""sv)},
    {Value(Type::kCodeWithScope, "\16\0\0\0\1\0\0\0\0\5\0\0\0\0"sv)},
    {Value::max_key(), Value::max_key()},
};

struct Ends {
  End low;
  End high;
};

constexpr Ends kEveryValue = {{Value::min_key()}, {Value::max_key()}};

Ends ends_of_rank(Type type) {
  const int rank = type_rank(type);
  const Bracket* row = std::find_if(
      std::begin(kBrackets), std::end(kBrackets),
      [rank](const Bracket& bracket) { return type_rank(bracket.least.type()) == rank; });
  INVARIANT(row != std::end(kBrackets));
  if (row->greatest.is_missing()) return {{row->least}, {row[1].least, false}};
  return {{row->least}, {row->greatest}};
}

Interval interval_of_rank(Type type, const Collator* collator) {
  const Ends ends = ends_of_rank(type);
  return {ends.low, ends.high, collator};
}

// What a filter can find above or below this operand.
Ends comparable_with(Value operand) {
  if (operand.type() == Type::kMinKey || operand.type() == Type::kMaxKey) return kEveryValue;
  if (!operand.is_number()) return ends_of_rank(operand.type());
  if (operand.is_nan()) return {{operand}, {operand}};
  return {{-kInfinity}, {kInfinity}};
}

// Keys made with one collator say nothing about how strings compare under another.
bool keys_can_decide(Value operand, const Predicate& predicate, const Collator* key_collator) {
  return predicate.collator == key_collator || !may_hold_text(operand);
}

Bounds bounds_of_comparison(const Predicate& predicate, Ends ends, const Collator* collator) {
  const Value operand = predicate.operand;
  if (!keys_can_decide(operand, predicate, collator)) return unbounded();
  switch (predicate.test) {
    case Test::kLess: ends.high = {operand, false}; break;
    case Test::kLessOrEqual: ends.high = {operand}; break;
    case Test::kGreater: ends.low = {operand, false}; break;
    case Test::kGreaterOrEqual: ends.low = {operand}; break;
    default: ends = {{operand}, {operand}};
  }
  std::vector<Interval> intervals;
  intervals.emplace_back(ends.low, ends.high, collator);
  return {IntervalSet(std::move(intervals)), true};
}

void drop_last_character(std::string& text) {
  while (!text.empty()) {
    const bool continues = (text.back() & 0xC0) == 0x80;
    text.pop_back();
    if (!continues) return;
  }
}

// Text that every matching string starts with, and whether that is all the pattern asks.
struct Prefix {
  std::string text;
  bool sufficient = false;
};

Prefix literal_prefix(Regex regex) {
  constexpr std::string_view kSpecial = "\\^$.[]()?*+{}";
  constexpr std::string_view kEscapable = "\\^$.[]()?*+{}/-_ ,:;@#%&=!~'\"<>";
  const auto has = [](std::string_view text, std::string_view any) {
    return text.find_first_of(any) != std::string_view::npos;
  };
  std::string_view rest = regex.pattern;
  if (has(regex.flags, "ix") || has(rest, "|")) return {};
  if (rest.starts_with("\\A")) {
    rest.remove_prefix(2);
  } else if (rest.starts_with('^') && !has(regex.flags, "m")) {
    rest.remove_prefix(1);
  } else {
    return {};
  }
  Prefix prefix;
  while (!rest.empty()) {
    if (rest[0] == '\\' && has(rest.substr(1, 1), kEscapable)) {
      rest.remove_prefix(1);
    } else if (has(rest.substr(0, 1), kSpecial)) {
      break;
    }
    prefix.text.push_back(rest[0]);
    rest.remove_prefix(1);
  }
  // A quantifier may make the last character optional, even from behind a comment or \Q\E.
  if (has(rest.substr(0, 1), "?*{") || rest.starts_with("(?#") || rest.starts_with("\\Q") ||
      rest.starts_with("\\E")) {
    drop_last_character(prefix.text);
  }
  prefix.sufficient = rest.empty() || rest == ".*";
  return prefix;
}

// Returns whether the intervals are exact.
bool add_regex_intervals(Regex regex, const Collator* collator, std::vector<Interval>& intervals) {
  const std::string stored = std::string(regex.pattern) + '\0' + std::string(regex.flags) + '\0';
  intervals.push_back(Interval::point(Value(Type::kRegex, stored)));
  const Prefix prefix = collator == nullptr ? literal_prefix(regex) : Prefix();
  // Explain shows the upper end, so it has to stay valid UTF-8.
  std::string above = prefix.text;
  while (!above.empty() && (above.back() == '\x7F' || above.back() == '\xBF')) {
    drop_last_character(above);
  }
  End high = ends_of_rank(Type::kString).high;
  if (!above.empty()) {
    ++above.back();
    high = {above, false};
  }
  intervals.emplace_back(End{prefix.text}, high, collator);
  return prefix.sufficient && above.size() == prefix.text.size();
}

Bounds bounds_of_regex(const Predicate& predicate, const Collator* collator) {
  std::vector<Interval> intervals;
  const bool exact =
      add_regex_intervals(std::get<Pattern>(predicate.prepared).source, collator, intervals);
  return {IntervalSet(std::move(intervals)), exact};
}

Bounds bounds_of_in(const Predicate& predicate, const Collator* collator) {
  const std::span<const Value> values = std::get<ValueSet>(predicate.prepared).values();
  std::vector<Interval> intervals;
  intervals.reserve(values.size());
  for (const Value value : values) {
    if (!keys_can_decide(value, predicate, collator)) return unbounded();
    intervals.push_back(Interval::point(value, collator));
  }
  bool exact = true;
  for (const Predicate& regex : predicate.children) {
    exact &= add_regex_intervals(std::get<Pattern>(regex.prepared).source, collator, intervals);
  }
  return {IntervalSet(std::move(intervals)), exact};
}

Bounds bounds_of_types(const TypeSet& types, const Collator* collator) {
  std::vector<Interval> intervals;
  for (std::size_t byte = 0; byte < types.size(); ++byte) {
    if (types[byte]) intervals.push_back(interval_of_rank(static_cast<Type>(byte), collator));
  }
  return {IntervalSet(std::move(intervals)), false};
}

}  // namespace

Bounds bounds_of_values(const Predicate& predicate, const Collator* key_collator) {
  switch (predicate.test) {
    case Test::kEqual: return bounds_of_comparison(predicate, kEveryValue, key_collator);
    case Test::kLess:
    case Test::kLessOrEqual:
    case Test::kGreater:
    case Test::kGreaterOrEqual:
      return bounds_of_comparison(predicate, comparable_with(predicate.operand), key_collator);
    case Test::kIn: return bounds_of_in(predicate, key_collator);
    case Test::kRegex: return bounds_of_regex(predicate, key_collator);
    case Test::kType: return bounds_of_types(std::get<TypeSet>(predicate.prepared), key_collator);
    case Test::kMod: return {IntervalSet({interval_of_rank(Type::kDouble, nullptr)}), false};
    default: return unbounded();
  }
}

Bounds bounds_of_implied_comparison(const Predicate& comparison, const Collator* key_collator) {
  return {bounds_of_comparison(comparison, kEveryValue, key_collator).keys, false};
}

}  // namespace ostraca::query
