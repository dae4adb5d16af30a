#include "tests/cluster/view_dice.h"

#include <fmt/core.h>

#include <cmath>

#include "proto/json.h"

namespace ostraca::test {
namespace {

constexpr std::string_view kChanging[] = {"k", "g", "x", "y", "d", "list"};
constexpr std::string_view kKeys[] = {"1",
                                      "1.0",
                                      R"({"$numberLong": "1"})",
                                      R"({"$numberDecimal": "1.00"})",
                                      "2",
                                      "2.5",
                                      R"("a")",
                                      R"("A")",
                                      R"("b")",
                                      "null",
                                      R"({"$numberDouble": "NaN"})",
                                      "[1, 2]",
                                      R"(["a"])",
                                      "[]",
                                      R"({"z": 1})",
                                      R"({"z": 1.0})"};
constexpr std::string_view kTies[] = {"3",
                                      "3.0",
                                      R"({"$numberLong": "3"})",
                                      R"({"$numberDecimal": "3.0"})",
                                      "0.0",
                                      "-0.0",
                                      R"("q")",
                                      R"("Q")",
                                      "null",
                                      R"({"$numberDouble": "NaN"})",
                                      "7"};
constexpr std::string_view kEdges[] = {R"({"$numberDouble": "NaN"})",
                                       R"({"$numberDouble": "Infinity"})",
                                       R"({"$numberDouble": "-Infinity"})",
                                       R"({"$numberDecimal": "NaN"})",
                                       R"({"$numberDecimal": "-Infinity"})",
                                       R"({"$numberDecimal": "1E+40"})",
                                       R"({"$numberLong": "9223372036854775807"})",
                                       R"({"$numberLong": "-9223372036854775808"})",
                                       "2147483647",
                                       "1.7e308",
                                       "-1.7e308",
                                       "5e-324",
                                       R"("text")",
                                       "null",
                                       "[4]"};
constexpr std::string_view kLeadingStages[] = {
    R"({"$match": {"g": {"$ne": 2}}})",
    R"({"$match": {"$or": [{"k": "a"}, {"x": {"$gt": 0}}]}})",
    R"({"$match": {"list": {"$gte": 1}}})",
    R"({"$set": {"g": {"$mod": ["$u", 3]}}})",
    R"({"$set": {"x": {"$divide": ["$u", "$d"]}}})",
    R"({"$addFields": {"y": {"$ifNull": ["$y", "$g"]}}})",
    R"({"$project": {"u": 1, "g": 1, "k": 1, "list": 1, "x": "$y"}})",
    R"({"$unset": "y"})",
    R"({"$unwind": "$list"})",
    R"({"$unwind": {"path": "$list", "includeArrayIndex": "g", "preserveNullAndEmptyArrays": true}})"};
constexpr std::string_view kGroupKeys[] = {"null",
                                           R"("$g")",
                                           R"("$k")",
                                           R"("$list")",
                                           R"({"a": "$k"})",
                                           R"({"a": "$g", "b": "$k"})",
                                           R"({"a": "$k", "b": "$g"})",
                                           R"({"a": "$m", "b": {"$year": "$t"}})"};
constexpr std::string_view kInputs[] = {R"("$x")", R"("$x")", R"("$y")", R"("$list")", R"("$u")"};
constexpr std::string_view kSummed[] = {R"("$x")", R"("$x")", R"("$y")", "1", "0.1"};
constexpr std::string_view kSums[] = {"$sum", "$avg"};
constexpr std::string_view kExtremes[] = {"$min", "$max"};
constexpr std::string_view kEnds[] = {"$top", "$bottom"};
constexpr std::string_view kOrders[] = {R"("x": 1)", R"("y": -1)", R"("g": 1, "y": 1)",
                                        R"("t": -1)"};
constexpr std::string_view kLaterStages[] = {
    R"({"$match": {"sumOfOnes": {"$gt": 1}}})", R"({"$sort": {"sumOfOnes": -1}})",
    R"({"$set": {"sumTwice": {"$multiply": ["$sumOfOnes", 2]}}})", R"({"$set": {"key": "$_id"}})",
    R"({"$set": {"key": "$_id.a"}})"};
constexpr std::string_view kGroupPaths[] = {"_id", "_id.a", "_id.a", "_id.b", "key", "key.a"};

}  // namespace

std::string ViewDice::pick(std::span<const std::string_view> choices) {
  return std::string(choices[random_() % choices.size()]);
}

std::string ViewDice::number() {
  const int small = below(2001) - 1000;
  switch (below(20)) {
    case 0: return pick(kEdges);
    case 1: return fmt::format(R"({{"$numberDecimal": "{}E-{}"}})", small, below(4));
    case 2: return fmt::format(R"({{"$numberLong": "{}"}})", small);
    case 3:
    case 4:
    case 5: return fmt::format("{:e}", std::ldexp(small / 7.0, below(400) - 200));
    default: return below(2) == 0 ? fmt::format("{}", small) : fmt::format("{:.2f}", small / 100.0);
  }
}

std::string ViewDice::field(std::string_view name) {
  if (name == "d") return below(150) == 0 ? "0" : fmt::format("{}", 1 + below(9));
  if (below(10) == 0) return "";
  if (name == "k") return pick(kKeys);
  if (name == "x") return number();
  if (name == "y") return pick(kTies);
  if (name == "g" || below(6) == 0) return fmt::format("{}", below(4));
  return below(5) == 0 ? "[]" : fmt::format("[{}, {}, {}]", below(3), below(3), pick(kTies));
}

Document ViewDice::document() {
  const int unique = ++documents_;
  std::string json = fmt::format(R"({{"_id": {}, "u": {}, "s": {}, "m": {})",
                                 below(2) == 0 ? unique : -unique, unique, below(50), below(3));
  for (const std::string_view name : kChanging) {
    const std::string value = field(name);
    if (!value.empty()) json += fmt::format(R"(, "{}": {})", name, value);
  }
  // In no order, so that most measurements are late.
  constexpr std::int64_t kYearMillis = 31'557'600'000;
  const Date time{100 * kYearMillis + below(20) * kYearMillis / 8};
  return Builder().add_all(parse_json(json + "}")).add("t", time).finish();
}

Document ViewDice::some_documents() {
  const int first = below(documents_ + 1);
  if (below(8) == 0) return {{"d", 0}};
  return {{"u", Document{{"$gte", first}, {"$lte", first + below(12)}}}};
}

Document ViewDice::update() {
  const std::string name = pick(kChanging);
  const std::string value = field(name);
  if (value.empty()) return {{"$unset", Document{{name, 1}}}};
  return parse_json(fmt::format(R"({{"$set": {{"{}": {}}}}})", name, value));
}

std::string ViewDice::output(int position) {
  const int kind = below(6);
  if (kind < 2)
    return fmt::format(R"("sum{}": {{"{}": {}}})", position, pick(kSums), pick(kSummed));
  const std::string name = pick(kind < 4 ? kExtremes : kEnds);
  const std::string input = pick(kInputs);
  const int n = 1 + below(5);
  if (kind == 2) return fmt::format(R"("o{}": {{"{}": {}}})", position, name, input);
  if (kind == 3) {
    return fmt::format(R"("o{}": {{"{}N": {{"input": {}, "n": {}}}}})", position, name, input, n);
  }
  const std::string order = pick(kOrders) + (allows_ties_ ? "" : R"(, "u": 1)");
  return fmt::format(R"("o{}": {{"{}{}": {{"output": {}, "sortBy": {{{}}}{}}}}})", position, name,
                     kind == 4 ? "" : "N", input, order,
                     kind == 4 ? "" : fmt::format(R"(, "n": {})", n));
}

Array ViewDice::pipeline() {
  Builder stages;
  for (int left = below(4); left > 0; --left) stages.push(parse_json(pick(kLeadingStages)));
  std::string group =
      fmt::format(R"("_id": {}, "sumOfOnes": {{"$count": {{}}}})", pick(kGroupKeys));
  for (int position = below(6); position > 0; --position) group += ", " + output(position);
  stages.push(parse_json(fmt::format(R"({{"$group": {{{}}}}})", group)));
  for (int left = below(3); left > 0; --left) stages.push(parse_json(pick(kLaterStages)));
  return stages.finish_array();
}

Document ViewDice::some_groups() {
  const auto value = [this] { return below(2) == 0 ? pick(kKeys) : fmt::format("{}", below(4)); };
  const auto test = [&] {
    constexpr std::string_view kTests[] = {"$eq", "$eq", "$gt", "$lte", "$ne"};
    if (below(8) == 0) return std::string(R"({"$exists": false})");
    if (below(5) == 0) return fmt::format(R"({{"$in": [{}, {}]}})", value(), value());
    const std::string name = pick(kTests);
    return fmt::format(R"({{"{}": {}}})", name, value());
  };
  const std::string first = below(3) == 0 ? value() : test();
  const std::string second = test();
  switch (below(4)) {
    case 0: return parse_json(fmt::format(R"({{"_id.a": {}, "_id.b": {}}})", first, second));
    case 1: return parse_json(fmt::format(R"({{"_id": {{"a": {}, "b": {}}}}})", below(4), value()));
    default: return parse_json(fmt::format(R"({{"{}": {}}})", pick(kGroupPaths), first));
  }
}

}  // namespace ostraca::test
