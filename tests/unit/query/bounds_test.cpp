#include "server/query/match/bounds.h"

#include <catch2/catch_test_macros.hpp>
#include <random>

#include "proto/error.h"
#include "proto/json.h"
#include "server/query/environment.h"
#include "server/query/match/value_set.h"
#include "server/query/update/update.h"

namespace ostraca::query {
namespace {

constexpr int kDocuments = 150;
constexpr int kFilters = 1200;
constexpr int kUpdates = 600;
constexpr std::string_view kPaths[] = {"a", "a", "a", "a.b", "a.b", "a.0", "a.0.b", "a.b.a", "b"};

// Documents and filters over so few names and values that they often meet.
class Generator {
 public:
  Document document(int depth) {
    Builder out;
    for (const std::string_view name : {"a", "b"}) {
      if (below(4) > 0) out.add(name, value(depth));
    }
    return out.finish();
  }

  Document filter(int depth) {
    Builder out;
    for (std::size_t count = 1 + below(2); count > 0; --count) {
      if (depth > 0 && below(4) == 0) {
        out.add(pick({"$and", "$or", "$nor"}), Array{filter(depth - 1), filter(depth - 1)});
      } else if (below(8) == 0) {
        out.add("$expr", comparison_expression());
      } else {
        out.add(path(), condition(depth));
      }
    }
    return out.finish();
  }

  Document update() {
    const std::string_view name = pick({"$set", "$unset", "$push", "$pull", "$max"});
    return {{name, Document{{pick({path(), "a.a", "a.3", "a.$[].a"}), value(1)}}}};
  }

 private:
  std::size_t below(std::size_t count) { return random_() % count; }
  std::string_view pick(std::initializer_list<std::string_view> choices) {
    return choices.begin()[below(choices.size())];
  }
  std::string_view path() { return kPaths[below(std::size(kPaths))]; }

  OwnedValue value(int depth) {
    const std::size_t kind = depth > 0 ? below(3) : 0;
    if (kind == 0) return OwnedValue(scalars_[below(scalars_.size())]);
    if (kind == 1) return OwnedValue(document(depth - 1));
    Builder elements;
    for (std::size_t count = below(4); count > 0; --count) elements.push(value(depth - 1));
    return OwnedValue(elements.finish_array());
  }

  Document comparison_expression() {
    const std::string field = "$" + std::string(path());
    const Document constant{{"$literal", value(1)}};
    return {{pick({"$eq", "$lt", "$lte", "$gt", "$gte"}),
             below(2) == 0 ? Array{field, constant} : Array{constant, field}}};
  }

  Document condition(int depth) {
    switch (below(depth > 0 ? 11 : 7)) {
      case 0: return {{pick({"$in", "$nin", "$all"}), Array{value(1), value(0)}}};
      case 1: return {{"$exists", below(2) == 0}};
      case 2: return {{"$type", pick({"null", "number", "string", "array", "object", "regex"})}};
      case 3: return {{"$regex", pick({"^a", "^ab?", "^ab.*", "b", "^a|b", "^", "^\u00FF"})}};
      case 4: return below(2) == 0 ? Document{{"$size", 1}} : Document{{"$mod", Array{2, 1}}};
      case 7: return {{"$not", condition(depth - 1)}};
      case 8: return {{"$elemMatch", condition(depth - 1)}};
      case 9: return {{"$elemMatch", Document{{pick({"b", "0", "b.a"}), condition(depth - 1)}}}};
      case 10: return Builder().add_all(condition(0)).add_all(condition(depth - 1)).finish();
      default: return {{pick({"$eq", "$ne", "$lt", "$lte", "$gt", "$gte"}), value(1)}};
    }
  }

  std::mt19937_64 random_{1};
  Document pool_ = parse_json(R"({"values": [
      null, null, 1, 1.0, 2, {"$numberDecimal": "2.5"}, {"$numberDouble": "NaN"},
      {"$numberDouble": "-Infinity"}, "", "a", "ab", "b", "\u00FFx", {"$symbol": "ab"}, true,
      {"$date": {"$numberLong": "-1"}}, {"$regularExpression": {"pattern": "^a", "options": ""}},
      {"$binary": {"base64": "", "subType": "00"}}, {"$code": ""}, {"$code": "", "$scope": {}},
      {"$timestamp": {"t": 1, "i": 1}}, {"$oid": "ffffffffffffffffffffffff"},
      {"$undefined": true}, {"$minKey": 1}, {"$maxKey": 1}]})");
  std::vector<Value> scalars_ = elements_of(pool_["values"].as_document());
};

struct Keys {
  std::vector<std::string> encoded;
  bool multikey = false;
  bool any_present = false;
};

Keys keys_of(DocumentView document, const FieldPath& path) {
  Keys keys;
  const std::uint32_t multikey = for_each_key(document, {&path, 1}, [&](auto values) {
    keys.encoded.push_back(encode_key(values[0].is_missing() ? Value::null() : values[0]));
    keys.any_present = keys.any_present || !values[0].is_missing();
  });
  keys.multikey = multikey != 0;
  return keys;
}

// What is wrong with the analysis of a filter for one document, or nothing.
std::string_view fault_in(const Bounds& bounds, const Keys& keys, bool matches, bool rest_matches) {
  bool inside = false;
  for (const std::string& key : keys.encoded) inside = inside || bounds.keys.contains(key);
  if (matches && !inside) return "a matching document has no key in the bounds";
  if (bounds.exact && inside && rest_matches && !matches) return "exact bounds admit too much";
  return {};
}

// Generated operands are not always legal: undefined is not, for one.
template <class Make>
auto unless_refused(const Make& make) -> std::optional<decltype(make())> {
  try {
    return make();
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::vector<Document> make_documents(Generator& generator) {
  std::vector<Document> documents(kDocuments);
  for (Document& document : documents) document = generator.document(3);
  return documents;
}

std::string show_bounds(std::string_view json, bool multikey = false) {
  const Document spec = parse_json(json);
  const Bounds bounds = bounds_for(parse_filter(spec, {}), {FieldPath("a"), multikey});
  std::string text;
  for (const Interval& interval : bounds.keys.intervals()) text += interval.to_string() + " ";
  return text + (bounds.exact ? "exact" : "inexact");
}

std::string show_keys(std::string_view json, std::string_view first, std::string_view second) {
  const FieldPath paths[] = {FieldPath(first), FieldPath(second)};
  std::string text;
  for_each_key(parse_json(json), paths, [&text](std::span<const Value> values) {
    text += describe(Array{values[0], values[1]});
  });
  return text;
}

TEST_CASE("bounds hold every matching document, and exact ones no other") {
  Generator generator;
  const std::vector<Document> documents = make_documents(generator);
  for (const std::string_view dotted : {"a", "a.b", "a.0", "a.0.b", "a.b.a"}) {
    const FieldPath path(dotted);
    std::vector<Keys> keys;
    for (const Document& document : documents) keys.push_back(keys_of(document, path));
    int narrowed = 0;
    for (int round = 0; round < kFilters; ++round) {
      const Document spec = generator.filter(2);
      const std::optional<Filter> filter = unless_refused([&] { return parse_filter(spec, {}); });
      if (!filter) continue;
      const Bounds single = bounds_for(*filter, {path, false});
      const Bounds multi = bounds_for(*filter, {path, true});
      const Filter rest = without_path(*filter, path);
      const bool required = requires_field(*filter, path);
      if (!multi.keys.is_all()) ++narrowed;
      for (std::size_t index = 0; index < documents.size(); ++index) {
        const bool matches = filter->matches(documents[index]);
        const bool rest_matches = rest.matches(documents[index]);
        std::string_view fault = fault_in(multi, keys[index], matches, rest_matches);
        if (fault.empty() && !keys[index].multikey) {
          fault = fault_in(single, keys[index], matches, rest_matches);
        }
        if (required && matches && !keys[index].any_present) fault = "a sparse index misses it";
        if (!fault.empty()) {
          FAIL(fault << ": " << dotted << " " << to_json(spec) << " " << to_json(documents[index]));
        }
      }
    }
    CHECK(narrowed > kFilters / 20);
  }
}

TEST_CASE("an update leaves the keys alone unless it says that it may change them") {
  Generator generator;
  const std::vector<Document> documents = make_documents(generator);
  Builder out;
  for (int round = 0; round < kUpdates; ++round) {
    const Document spec = generator.update();
    const std::optional<Update> update = unless_refused([&] { return Update(spec, {}, {}); });
    if (!update) continue;
    const Document& before = documents[round % kDocuments];
    const auto after = unless_refused([&] { return update->apply(before, {}, out).document; });
    for (const std::string_view dotted : kPaths) {
      const FieldPath path(dotted);
      if (!after || update->may_change(path)) continue;
      INFO(dotted << " " << to_json(spec) << " " << to_json(before));
      REQUIRE(keys_of(before, path).encoded == keys_of(*after, path).encoded);
    }
  }
}

TEST_CASE("bounds are as narrow as the filter allows") {
  CHECK(show_bounds(R"({"a": {"$gte": 1, "$lt": 5}, "b": 1})") == "[1, 5) exact");
  CHECK(show_bounds(R"({"a": {"$in": [3, 1, 3]}})") == "[1, 1] [3, 3] exact");
  CHECK(show_bounds(R"({"a": {"$ne": 1}})") == "[MinKey, 1) (1, MaxKey] exact");
  CHECK(show_bounds(R"({"a": {"$gt": 5, "$lt": 1}})") == "exact");
  CHECK(show_bounds(R"({"a": {"$regex": "^ab"}})") == R"(["ab", "ac") [/^ab/, /^ab/] exact)");
  CHECK(show_bounds(R"({"$or": [{"a": 1, "b": 1}, {"a": 2}]})") == "[1, 1] [2, 2] exact");
  CHECK(show_bounds(R"({"a": {"$gt": "x"}})", true) == R"(("x", {}) exact)");
  CHECK(show_bounds(R"({"a": {"$gt": 1, "$eq": 0}})", true) == "[0, 0] inexact");
  CHECK(show_bounds(R"({"a": {"$elemMatch": {"$gt": 1, "$lt": 5}}})", true) == "(1, 5) inexact");
}

TEST_CASE("an interval holds the same values in descending keys") {
  const Interval::KeyRange range = Interval({1}, {3, false}).keys(Direction::kDescending);
  for (const int number : {0, 1, 2, 3, 4}) {
    std::string key;
    append_key(key, number, Direction::kDescending);
    append_key(key, "a second field");
    CHECK((range.start <= key && key < range.stop) == (number == 1 || number == 2));
  }
}

TEST_CASE("the fields of a compound key go through a shared array together") {
  CHECK(show_keys(R"({"a": [{"x": 1, "y": [2, 3]}, {"x": 4}]})", "a.x", "a.y") ==
        "[ 1, 2 ][ 1, 3 ][ 4, null ]");
  CHECK(show_keys(R"({"a": [1, 2], "b": 3})", "a", "b") == "[ 1, 3 ][ 2, 3 ]");
  CHECK(show_keys(R"({"a": [1, 2]})", "a.1", "a.0") == "[ 2, 1 ]");
  CHECK_THROWS_AS(show_keys(R"({"a": [1], "b": [2]})", "a", "b"), Error);
}

TEST_CASE("only a plain equality on _id alone is a point read") {
  const auto is_point = [](std::string_view json) {
    return !id_equality(parse_json(json)).is_missing();
  };
  CHECK(is_point(R"({"_id": 5})"));
  CHECK(is_point(R"({"_id": {"$eq": {"a": 1}}})"));
  CHECK_FALSE(is_point(R"({})"));
  CHECK_FALSE(is_point(R"({"_id": 5, "a": 1})"));
  CHECK_FALSE(is_point(R"({"_id": {"$eq": 5, "$gt": 7}})"));
  CHECK_FALSE(is_point(R"({"_id": {"$regularExpression": {"pattern": "a", "options": ""}}})"));
}

}  // namespace
}  // namespace ostraca::query
