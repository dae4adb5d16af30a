#include <catch2/catch_test_macros.hpp>

#include "proto/fields.h"
#include "proto/json.h"
#include "proto/key.h"
#include "proto/namespace.h"
#include "proto/validate.h"
#include "tests/unit/error_of.h"
#include "tests/unit/random_bson.h"

namespace ostraca::test {
namespace {

using namespace std::string_view_literals;

Document nested(int levels) {
  Builder builder;
  for (int level = 1; level < levels; ++level) builder.open_document("");
  for (int level = 1; level < levels; ++level) builder.close();
  return builder.finish();
}

// On a copy of exactly that size, so that AddressSanitizer sees any read past the end.
ErrorCode validation_error(std::string_view bytes) {
  const Buffer exact(bytes);
  return error_of([&] { validate_document(exact.view()); });
}

ErrorCode element_error(std::string_view element) {
  return validation_error(Builder().add_raw(element).finish().bytes());
}

TEST_CASE("the builders write what libbson does") {
  const Document expected = parse_json(R"({"a": 1, "b": [true, null, {"c": "x"}, []], "d": 2.5})");
  Builder builder;
  builder.add("a", 1).add("skipped", Value()).open_array("b").push(true).push(Value());
  builder.push_document().add("c", "x").close().push_array().close().close().add("d", 2.5);
  CHECK(builder.finish_view().bytes() == expected.bytes());
  const Document literal{
      {"a", 1}, {"b", Array{true, Value::null(), Document{{"c", "x"}}, Array{}}}, {"d", 2.5}};
  CHECK(literal.bytes() == expected.bytes());
  CHECK(parse_json(to_json(literal)).bytes() == expected.bytes());
  CHECK(describe(literal) == R"({ a: 1, b: [ true, null, { c: "x" }, [] ], d: 2.5 })");
}

TEST_CASE("every value survives a document, which is valid") {
  RandomBson random(4);
  for (int i = 0; i < 3000; ++i) {
    const Value value = random.value(3);
    const Document document{{"v", value}, {"after", 1}};
    REQUIRE(validation_error(document.bytes()) == ErrorCode::kOk);
    REQUIRE(document["v"].identical(value));
    REQUIRE(document["after"].identical(1));
    REQUIRE(OwnedValue(value).get().identical(value));
  }
}

TEST_CASE("a damaged document is refused, or else is safe to read") {
  RandomBson random(5);
  for (int i = 0; i < 5000; ++i) {
    const DocumentView original = random.document(3);
    const std::string_view cut = original.bytes().substr(0, random.below(original.byte_size()));
    REQUIRE(validation_error(cut) == ErrorCode::kInvalidBSON);

    Buffer damaged(original.bytes());
    const auto byte = static_cast<char>(random.below(i % 2 == 0 ? 20 : 256));
    damaged.data()[random.below(damaged.size())] = byte;
    if (validation_error(damaged.view()) != ErrorCode::kOk) continue;
    const DocumentView accepted(damaged.data());
    Builder copy;
    for (const auto& [name, value] : accepted) copy.add(name, value);
    REQUIRE(copy.finish_view().bytes() == accepted.bytes());
    REQUIRE(is_valid_utf8(describe(accepted)));
    REQUIRE_FALSE(encode_key(accepted).empty());
  }
}

TEST_CASE("each type's own rules are checked") {
  CHECK(element_error("\5a\0\5\0\0\0\2\1\0\0\0x"sv) == ErrorCode::kOk);
  CHECK(element_error("\17a\0\16\0\0\0\1\0\0\0\0\5\0\0\0\0"sv) == ErrorCode::kOk);
  constexpr std::pair<std::string_view, std::string_view> kBadElements[] = {
      {"a boolean of 2", "\10a\0\2"sv},
      {"an unknown type", "\24a\0"sv},
      {"an early terminator", "\0\12a\0"sv},
      {"a name that ends with the document", "\12a"sv},
      {"a name that is not UTF-8", "\12\377\0"sv},
      {"a string of no bytes", "\2a\0\0\0\0\0"sv},
      {"a string with no terminator", "\2a\0\1\0\0\0x"sv},
      {"a string that is not UTF-8", "\2a\0\2\0\0\0\200\0"sv},
      {"a negative size", "\5a\0\377\377\377\377\0"sv},
      {"old binary with a wrong inner size", "\5a\0\5\0\0\0\2\2\0\0\0x"sv},
      {"a regular expression with no flags", "\13a\0x\0"sv},
      {"code with scope of a wrong size", "\17a\0\17\0\0\0\1\0\0\0\0\5\0\0\0\0"sv},
  };
  for (const auto& [problem, element] : kBadElements) {
    INFO(problem);
    CHECK(element_error(element) == ErrorCode::kInvalidBSON);
  }
}

TEST_CASE("UTF-8 is checked at every position") {
  for (std::size_t before = 0; before < 18; ++before) {
    for (std::size_t after = 0; after < 10; ++after) {
      const auto padded = [&](const char* middle) {
        return std::string(before, 'x') + middle + std::string(after, 'x');
      };
      for (const char* good : {"é", "\uFFFF", "\U0010FFFF"}) REQUIRE(is_valid_utf8(padded(good)));
      for (const char* bad : {"\x80", "\xC0\x80", "\xE2\x82", "\xED\xA0\x80", "\xF4\x90\x80\x80"}) {
        REQUIRE_FALSE(is_valid_utf8(padded(bad)));
      }
    }
  }
}

TEST_CASE("nesting is limited without recursion") {
  CHECK(validation_error(nested(kMaxNesting).bytes()) == ErrorCode::kOk);
  CHECK(validation_error(nested(kMaxNesting + 1).bytes()) == ErrorCode::kOverflow);
  CHECK(validation_error(nested(100'000).bytes()) == ErrorCode::kOverflow);
  for (int levels = 1; levels < 5; ++levels) {
    CHECK(nests_deeper_than(nested(levels), levels - 1));
    CHECK_FALSE(nests_deeper_than(nested(levels), levels));
  }
}

TEST_CASE("an error survives a reply, without the reply's own fields") {
  Builder reply;
  reply.add("ok", 0.0).add("operationTime", ClusterTime{1, 1});
  Error(ErrorCode{28714}, "bad \xFF", Document{{"keyValue", 1}}).append_to(reply);
  const DocumentView view = reply.finish_view();
  CHECK(view["codeName"].as_string() == "Location28714");
  CHECK(error_of([&] { require_ok(view); }) == ErrorCode{28714});
  CHECK(Error::from_reply(view).what() == "bad ?"sv);
  CHECK(describe(Error::from_reply(view).details()) == "{ keyValue: 1 }");
}

TEST_CASE("fields are checked by name and type") {
  const Document document{{"n", -1.5}, {"none", Value::null()}, {"list", Array{"a", 1}}, {"n", 2}};
  const Fields fields(document, "test");
  CHECK(fields.integer("n") == -1);
  CHECK(fields.string_or("none", "fallback") == "fallback");
  CHECK(error_of([&] { fields.optional_count("n"); }) == ErrorCode::kBadValue);
  CHECK(error_of([&] { fields.string("absent"); }) == ErrorCode::kIDLFailedToParse);
  CHECK(error_of([&] { fields.strings("list"); }) == ErrorCode::kTypeMismatch);
  CHECK(error_of([&] { fields.allow_only({"n"}); }) == ErrorCode::kIDLUnknownField);
  CHECK(error_of([&] { fields.allow_only({"n", "none", "list"}); }) ==
        ErrorCode::kIDLDuplicateField);
}

TEST_CASE("namespaces follow MongoDB's rules") {
  CHECK(Namespace::parse("a.b.c").collection() == "b.c");
  for (const char* name : {"a", "a.", ".b", "a b.c", "a..b", "a.b$"}) {
    CHECK(error_of([&] { Namespace::parse(name); }) == ErrorCode::kInvalidNamespace);
  }
  for (const char* name : {"a.system.x", "a.$cmd.aggregate", "a$.b"}) {
    const Namespace readable = Namespace::parse(name);
    CHECK(error_of([&] { readable.require_creatable(); }) == ErrorCode::kInvalidNamespace);
  }
}

TEST_CASE("generated ids differ and print") {
  const ObjectId id = ObjectId::generate();
  CHECK(ObjectId::parse(id.to_string()) == id);
  CHECK(ObjectId::generate() != id);
  CHECK_FALSE(ObjectId::parse("0123456789abcdef0123456g"));
  CHECK(Uuid::generate() != Uuid::generate());
  CHECK(Uuid::generate().to_string().substr(13, 2) == "-4");
}

}  // namespace
}  // namespace ostraca::test
