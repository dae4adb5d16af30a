#include <catch2/catch_test_macros.hpp>

#include "proto/json.h"
#include "proto/key.h"
#include "tests/unit/error_of.h"
#include "tests/unit/random_bson.h"

namespace ostraca::test {
namespace {

int sign(int number) { return int{number > 0} - int{number < 0}; }

Decimal dec(std::string_view text) { return decimal::parse(text).value(); }

std::string key_of(Value value, Direction direction, const Collator* collator = nullptr) {
  std::string key;
  append_key(key, value, direction, collator);
  return key;
}

class CaseBlindCollator : public Collator {
 public:
  int compare(std::string_view left, std::string_view right) const override {
    return sort_key(left).compare(sort_key(right));
  }
  std::string sort_key(std::string_view text) const override {
    std::string key(text);
    for (char& c : key) c = c == 'A' ? 'a' : c;
    return key;
  }
};

void require_keys_sort_as_values(const std::vector<Value>& values, const Collator* collator) {
  for (const Direction direction : {Direction::kAscending, Direction::kDescending}) {
    std::vector<std::string> keys;
    for (const Value value : values) keys.push_back(key_of(value, direction, collator));
    for (std::size_t i = 0; i < values.size(); ++i) {
      for (std::size_t j = 0; j < values.size(); ++j) {
        const int order = sign(compare(values[i], values[j], collator));
        if (sign(keys[i].compare(keys[j])) == order * static_cast<int>(direction)) continue;
        FAIL(describe(values[i]) << " against " << describe(values[j]) << " gives " << order);
      }
    }
  }
  SUCCEED();
}

TEST_CASE("keys of random values sort as the values do") {
  RandomBson random(1);
  std::vector<Value> values{Value()};
  for (int i = 0; i < 700; ++i) values.push_back(random.value());
  require_keys_sort_as_values(values, nullptr);
  const CaseBlindCollator collator;
  require_keys_sort_as_values(values, &collator);
}

TEST_CASE("keys of random numbers sort as the numbers do") {
  RandomBson random(2);
  std::vector<Value> values;
  for (int i = 0; i < 900; ++i) values.push_back(random.number());
  require_keys_sort_as_values(values, nullptr);
}

TEST_CASE("a long has the key of the same number as a decimal") {
  std::vector<std::int64_t> edges{INT64_MAX - 2048, std::int64_t{1} << 53, std::int64_t{1} << 62};
  for (std::int64_t power = 1; power <= INT64_MAX / 10;) edges.push_back(power *= 10);
  for (int seed = 0; seed < 20; ++seed) edges.push_back(std::abs(hash_for_index(seed) / 2));
  for (const std::int64_t edge : edges) {
    for (std::int64_t offset = -2048; offset <= 2048; ++offset) {
      for (const std::int64_t number : {edge + offset, -1 - (edge + offset)}) {
        if (encode_key(number) != encode_key(decimal::from_long(number))) FAIL(number);
      }
    }
  }
  SUCCEED();
}

TEST_CASE("a field's size is found whatever follows it") {
  RandomBson random(3);
  for (int i = 0; i < 5000; ++i) {
    const Direction direction = i % 2 == 0 ? Direction::kAscending : Direction::kDescending;
    const Value value = random.value(3);
    const std::string key = key_of(value, direction);
    REQUIRE(key_field_size(key, direction) == key.size());
    REQUIRE(key_field_size(key + encode_key(random.value()), direction) == key.size());
    REQUIRE((key.front() != kBeforeAnyField && key.front() != kAfterAnyField));
    REQUIRE(encode_key(value).front() == key_type_byte(value.type()));
  }
}

TEST_CASE("a key that is cut short or nests without end is an error") {
  const auto error_in = [](std::string_view key) {
    return error_of([key] { key_field_size(key, Direction::kAscending); });
  };
  RandomBson random(4);
  for (int i = 0; i < 300; ++i) {
    const std::string key = encode_key(random.value(3));
    REQUIRE(error_in(key.substr(0, random.below(key.size()))) == ErrorCode::kUnsupportedFormat);
  }
  const std::string endless(1'000'000, key_type_byte(Type::kArray));
  CHECK(error_in(endless) == ErrorCode::kUnsupportedFormat);
}

TEST_CASE("values follow MongoDB's order, exactly across numeric types") {
  using Limits = std::numeric_limits<double>;
  const Array ascending{Value::min_key(),
                        Value::undefined(),
                        Value::null(),
                        Limits::quiet_NaN(),
                        -Limits::infinity(),
                        dec("-1E+400"),
                        Limits::lowest(),
                        std::int64_t{INT64_MIN},
                        -1,
                        -Limits::denorm_min(),
                        dec("-1E-400"),
                        0,
                        dec("1E-400"),
                        Limits::denorm_min(),
                        dec("0.1"),
                        0.1,
                        dec("0.1000000000000000055511151231257828"),
                        0x1p53,
                        dec("9007199254740992.5"),
                        std::int64_t{9007199254740993},
                        std::int64_t{INT64_MAX},
                        0x1p63,
                        Limits::max(),
                        dec("1E+400"),
                        Limits::infinity(),
                        "",
                        "a",
                        "é",
                        Document{},
                        Document{{"b", 1}},
                        Document{{"a", "x"}},
                        Array{},
                        Array{1, 2},
                        Array{2},
                        Binary{"z", 5},
                        Binary{"aa", 0},
                        ObjectId{},
                        false,
                        true,
                        Date{-1},
                        Date{1},
                        ClusterTime{1, 0},
                        ClusterTime::max(),
                        Value::max_key()};
  Value previous;
  for (const auto& [index, value] : ascending.view()) {
    INFO(describe(value));
    if (index != "0") CHECK(compare(previous, value) < 0);
    previous = value;
  }
  CHECK(equal(-0.0, dec("0E+10")));
  CHECK(equal(1, dec("1.000")));
  CHECK(equal(Limits::quiet_NaN(), dec("NaN")));
}

// Each number came from $toHashedIndexKey on MongoDB 8.3.
TEST_CASE("hashed keys equal MongoDB's") {
  constexpr std::pair<std::string_view, std::int64_t> kHashes[] = {
      {"1", 5902408780260971510},
      {R"({"$numberLong": "-7"})", -8381112229427193224},
      {"2.9", 848411777775835583},
      {"-2.9", 4563317049361071164},
      {R"({"$numberDouble": "NaN"})", 4854801880128277513},
      {R"({"$numberDouble": "Infinity"})", 921523596458303250},
      {R"({"$numberDouble": "-Infinity"})", 4532067210535695462},
      {"9.223372036854776e+18", 4532067210535695462},
      {"1e300", 921523596458303250},
      {R"({"$numberDecimal": "2.9"})", -1529429926180645992},
      {R"({"$numberDecimal": "2.5"})", 848411777775835583},
      {R"({"$numberDecimal": "3.5"})", 2433984061343616404},
      {R"({"$numberDecimal": "NaN"})", 4854801880128277513},
      {R"({"$numberDecimal": "1E+100"})", 921523596458303250},
      {R"({"$numberDecimal": "-Infinity"})", 4532067210535695462},
      {R"("abc")", 8478485326885698097},
      {R"("")", 2049396243249673340},
      {R"({"$symbol": "abc"})", 8478485326885698097},
      {"null", 2338878944348059895},
      {R"({"$undefined": true})", 40158834000849533},
      {"true", 6405873908747105701},
      {R"({"$minKey": 1})", 7961148599568647290},
      {R"({"$maxKey": 1})", 5504842513779440750},
      {R"({"a": 1, "b": [1.5, "x"]})", 4354644160677707984},
      {R"({"a": 9.223372036854776e+18})", -7893568201494173370},
      {"[1, 2]", 8312708174902235769},
      {"{}", 7980500913326740417},
      {"[]", 8849948234993459283},
      {R"({"$binary": {"base64": "YWJj", "subType": "05"}})", 5646896599097355253},
      {R"({"$oid": "0123456789abcdef01234567"})", 2741278085215419733},
      {R"({"$date": "2020-01-01T00:00:00Z"})", -8439725397068880569},
      {R"({"$timestamp": {"t": 5, "i": 6}})", -6832991088748649283},
      {R"({"$regularExpression": {"pattern": "a", "options": "i"}})", -1736204118293582337},
      {R"({"$code": "f"})", 5961458073249776817},
      {R"({"$code": "f", "$scope": {"a": 1.5}})", -3703999343207558250},
      {R"({"$dbPointer": {"$ref": "c", "$id": {"$oid": "313233343536373839303132"}}})",
       3185012461841861514},
  };
  for (const auto& [json, hash] : kHashes) {
    INFO(json);
    CHECK(hash_for_index(parse_json("{\"v\": " + std::string(json) + "}")["v"]) == hash);
  }
}

TEST_CASE("decimals convert as MongoDB's do") {
  CHECK(decimal::to_string(decimal::from_double(2.5)) == "2.50000000000000");
  CHECK(decimal::to_string(decimal::from_double(0)) == "0");
  CHECK(decimal::to_string(decimal::add(dec("0.1"), dec("0.20"))) == "0.30");
  CHECK(decimal::to_long(dec("-2.9")) == -2);
  CHECK(decimal::to_long(dec("1E+30")) == INT64_MAX);
  CHECK(decimal::to_exact_long(dec("2.00")) == 2);
  CHECK_FALSE(decimal::to_exact_long(dec("2.01")));
  CHECK_FALSE(decimal::to_exact_long(dec("NaN")));
  for (const char* text :
       {"", "-", ".", "1e", "1x", " 1", "1E+7000", "1E-7000", "1E+99999999999"}) {
    INFO(text);
    CHECK_FALSE(decimal::parse(text));
  }
}

}  // namespace
}  // namespace ostraca::test
