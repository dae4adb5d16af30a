#include "server/query/update/edits.h"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "proto/error.h"
#include "proto/json.h"
#include "server/query/environment.h"
#include "server/query/update/update.h"
#include "tests/unit/random_bson.h"

namespace ostraca::query {
namespace {

constexpr int kRounds = 20'000;

// A document that a consumer of updateDescription can change in place.
struct Tree {
  explicit Tree(Value value, std::string name = {}) : name(std::move(name)), leaf(value) {
    if (!value.is_document() && !value.is_array()) return;
    for (const Element& element : value.as_document()) {
      children.emplace_back(element.value, std::string(element.name));
    }
  }

  Tree& child(std::string_view wanted) {
    if (leaf.is_array()) {
      const auto position = static_cast<std::size_t>(parse_position(wanted));
      while (children.size() <= position) {
        children.emplace_back(Value::null(), std::to_string(children.size()));
      }
    }
    const auto found = std::ranges::find(children, wanted, &Tree::name);
    return found != children.end() ? *found : children.emplace_back(Value(), std::string(wanted));
  }

  Tree& at(const FieldPath& path, std::size_t components) {
    return components == 0 ? *this : at(path, components - 1).child(path[components - 1]);
  }

  Document build() const {
    Builder out;
    for (const Tree& child : children) {
      const Document inner = child.build();
      const bool is_leaf = !child.leaf.is_document() && !child.leaf.is_array();
      out.add(child.name, is_leaf ? child.leaf : Value(child.leaf.type(), inner.bytes()));
    }
    return out.finish();
  }

  std::string name;
  Value leaf;  // Of a document or an array, only the type counts.
  std::vector<Tree> children;
};

Document apply_description(DocumentView before, DocumentView description) {
  Tree tree(before);
  for (const Element& removed : description["removedFields"].as_document()) {
    const FieldPath path(removed.value.as_string());
    REQUIRE(std::erase_if(tree.at(path, path.size() - 1).children,
                          [&](const Tree& child) { return child.name == path.back(); }) == 1);
  }
  for (const Element& truncated : description["truncatedArrays"].as_document()) {
    const FieldPath path(truncated.value.as_document()["field"].as_string());
    std::vector<Tree>& elements = tree.at(path, path.size()).children;
    elements.erase(elements.begin() + truncated.value.as_document()["newSize"].as_int(),
                   elements.end());
  }
  for (const auto& [dotted, value] : description["updatedFields"].as_document()) {
    const FieldPath path(dotted);
    tree.at(path, path.size()) = Tree(value, std::string(path.back()));
  }
  return tree.build();
}

struct Described {
  Document after;
  Document description;  // Empty if it is a replacement, or nothing changed.
};

Described describe_update(DocumentView before, Value update, bool disambiguates = false) {
  Buffer edits;
  Builder updated;
  const DocumentView after =
      Update(update, {}, Environment()).apply(before, {.edits = &edits}, updated).document;
  Builder description;
  if (!edits.empty()) describe_edits(edits.view(), after, disambiguates, description);
  return {Document(after), description.finish()};
}

// Few names and values, so that updates often meet what is there.
class RandomUpdates {
 public:
  explicit RandomUpdates(std::uint64_t seed) : random_(seed) {}

  Document document(int depth) {
    Builder out;
    for (const std::string_view name : {"a", "b", "0", "c"}) {
      if (random_.below(4) != 0) out.add(name, value(depth));
    }
    return out.finish();
  }

  Document operators() {
    const std::vector<Element> choices = {{"$set", value(1)},
                                          {"$unset", 1},
                                          {"$inc", 1},
                                          {"$max", value(0)},
                                          {"$pop", -1},
                                          {"$pull", value(0)},
                                          {"$push", value(1)},
                                          {"$addToSet", keep(parse_json(R"({"$each": [0, 1]})"))},
                                          {"$rename", arena_.copy(path())}};
    Builder out;
    for (const auto& [name, operand] : choices) {
      if (random_.below(5) == 0) out.add(name, Document{{path(), operand}});
    }
    return out.empty() ? operators() : out.finish();
  }

  // Much like the value, with a few changes at any depth.
  Value mutate(Value original) {
    if (random_.below(8) == 0) return value(1);
    if (!original.is_document() && !original.is_array()) return original;
    Builder out;
    Element moved;
    for (const Element& element : original.as_document()) {
      if (random_.below(10) == 0) {
        moved = element;
      } else if (original.is_array()) {
        out.push(mutate(element.value));
      } else {
        out.add(element.name, mutate(element.value));
      }
    }
    if (original.is_document() && random_.below(2) == 0) out.add(moved.name, moved.value);
    if (original.is_array() && random_.below(4) == 0) out.push(value(0));
    return arena_.copy({original.type(), out.finish_view().bytes()});
  }

 private:
  Value keep(Value value) { return arena_.copy(value); }

  Value value(int depth) {
    switch (random_.below(depth > 0 ? 7 : 3)) {
      case 0: return static_cast<std::int32_t>(random_.below(3));
      case 1: return random_.value(0);
      case 2: return "long enough to be worth leaving out of a description";
      case 3:
      case 4: return keep(document(depth - 1));
      default: break;
    }
    Builder out;
    for (std::size_t left = random_.below(4); left > 0; --left) out.push(value(depth - 1));
    return keep(out.finish_array());
  }

  std::string path() {
    constexpr std::string_view kComponents[] = {"a", "b", "0", "1", "5", "$[]"};
    std::string dotted(kComponents[random_.below(3)]);
    for (std::size_t left = random_.below(3); left > 0; --left) {
      dotted.append(".").append(kComponents[random_.below(std::size(kComponents))]);
    }
    return dotted;
  }

  test::RandomBson random_;
  Arena arena_;
};

TEST_CASE("an update's description turns the old document into the new") {
  const bool by_pipeline = GENERATE(false, true);
  int described = 0;
  for (int seed = 0; seed < kRounds; ++seed) {
    RandomUpdates random(seed);
    const Document before = random.document(3);
    const Document literal{{"$literal", random.mutate(before)}};
    const OwnedValue update(by_pipeline ? Value(Array{Document{{"$replaceWith", literal}}})
                                        : Value(random.operators()));
    Described result;
    try {
      result = describe_update(before, update);
    } catch (const Error&) {
      continue;  // Many random updates do not suit their document.
    }
    CAPTURE(seed);
    if (result.description.empty()) {
      REQUIRE((by_pipeline || result.after.bytes() == before.bytes()));
      continue;
    }
    ++described;
    REQUIRE(apply_description(before, result.description).bytes() == result.after.bytes());
  }
  CHECK(described > kRounds / 10);
}

// The expected fields are what MongoDB 8.3 gave.
TEST_CASE("descriptions have MongoDB's paths") {
  const Document before = parse_json(R"({"_id": 1, "a": [1, 2, "a string that is long enough"],
      "e": [], "o": {"p": 1, "0": 1}, "padding": "more than the longest description takes"})");
  const auto [update, field, expected] = GENERATE(table<std::string, std::string, std::string>({
      {R"({"$push": {"a": 5}})", "updatedFields", R"({"a.3": 5})"},
      {R"({"$push": {"e": 5}})", "updatedFields", R"({"e": [5]})"},
      {R"({"$pop": {"a": 1}})", "updatedFields", R"({"a": [1, 2]})"},
      {R"({"$set": {"a.6": 1}})", "updatedFields", R"({"a.6": 1})"},
      {R"({"$unset": {"a.0": 1}})", "updatedFields", R"({"a.0": null})"},
      {R"({"$set": {"o": {"p": 2, "0": 1}}})", "updatedFields", R"({"o": {"p": 2, "0": 1}})"},
      {R"({"$set": {"n.m": 1}})", "updatedFields", R"({"n": {"m": 1}})"},
      {R"({"$set": {"o.0": 2, "a.0": 2}})", "disambiguatedPaths", R"({"o.0": ["o", "0"]})"},
      {R"([{"$set": {"a": [1, 2, "a string that is long enough", 4]}}])", "updatedFields",
       R"({"a.3": 4})"},
  }));
  const Document test = parse_json(fmt::format(R"({{"u": {}, "e": {}}})", update, expected));
  CHECK(describe(describe_update(before, test["u"], true).description[field]) ==
        describe(test["e"]));
}

}  // namespace
}  // namespace ostraca::query
