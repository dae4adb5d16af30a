#include "shard/bucket/bucket.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <functional>
#include <limits>
#include <random>
#include <utility>

#include "server/query/field_path.h"
#include "server/query/needed_fields.h"
#include "tests/unit/error_of.h"
#include "tests/unit/random_bson.h"

namespace ostraca::shard {
namespace {

using query::FieldPath;
using query::NeededFields;
using test::RandomBson;
using Kind = Bucket::Place::Kind;

constexpr SpecialFields kFields{.time = "t", .meta = "m"};
constexpr std::size_t kRowCounts[] = {1, 2, 3, 15, 16, 31, 32, 33, 128, 129, 130, 700, 1024};
constexpr std::string_view kPaths[] = {"t",   "a",     "b",   "ab",  "",    "a.a", "a.b",  "b.",
                                       "a.0", "a.0.a", "b.1", "a.é", "t.a", "z",   "a.b.a"};
const Value kMeta = "sensor";

// Documents that own their bytes.
struct Rows {
  void add(DocumentView row) { views.push_back(arena.copy_document(row)); }

  Buffer encode() const {
    static BucketEncoder encoder;
    Buffer bytes;
    encoder.encode(views, kFields, bytes);
    return bytes;
  }

  Arena arena;
  std::vector<DocumentView> views;
};

Rows rows_of(std::size_t count, const std::function<Value(std::size_t)>& value_at) {
  Rows rows;
  for (std::size_t i = 0; i < count; ++i) {
    const Date time{1'700'000'000'000 + 60'000 * static_cast<std::int64_t>(i)};
    rows.add(Document{{"t", time}, {"m", kMeta}, {"a", value_at(i)}});
  }
  return rows;
}

// Fields come, go, repeat and change places.
Rows random_rows(RandomBson& random, std::size_t count) {
  Rows rows;
  Date time{-5};
  for (std::size_t i = 0; i < count; ++i) {
    time.millis += static_cast<std::int64_t>(random.below(3));
    const DocumentView nested = random.document(1 + static_cast<int>(random.below(3)));
    Builder row;
    if (random.below(2) == 0) row.add_all(random.document(1));
    row.add("t", time).add("m", kMeta).add_all(nested);
    if (random.below(8) == 0) row.add(random.below(2) == 0 ? "t" : "m", random.value());
    if (random.below(8) == 0) row.add("a.b", random.value());
    rows.add(row.finish_view());
  }
  return rows;
}

std::vector<Value> values_at(const FieldPath& path, DocumentView row) {
  std::vector<Value> values;
  path.any_value(row, query::LeafArray::kElementsThenWhole, [&values](Value value, int) {
    values.push_back(value);
    return false;
  });
  return values;
}

bool all_identical(const std::vector<Value>& left, const std::vector<Value>& right) {
  return std::ranges::equal(left, right, &Value::identical);
}

void check_summary(const query::NumberRun& stored, const Column& column) {
  const auto expected = column.type == Type::kDouble
                            ? query::summarize(column.reals)
                            : query::summarize(column.integers, column.type);
  REQUIRE(expected);
  CHECK(stored.count == expected->count);
  CHECK(all_identical({stored.min, stored.max}, {expected->min, expected->max}));
  REQUIRE(stored.total.has_value() == expected->total.has_value());
  if (!stored.total) return;
  CHECK(stored.total->high.identical(expected->total->high));
  CHECK(stored.total->low.identical(expected->total->low));
}

void check_path(const Bucket& bucket, const Rows& rows, const FieldPath& path) {
  static BucketRows partial;
  static BucketRows excerpted;
  static Column column;
  NeededFields needed;
  needed.add(path.dotted());
  const Buffer excerpt = bucket.excerpt(needed);
  partial.open(bucket, kFields, kMeta, needed);
  excerpted.open(Bucket(excerpt.view()), kFields, kMeta, needed);
  const Bucket::Place place = bucket.find(path);
  if (place.kind == Kind::kColumn) {
    bucket.decode(place.column, column);
    if (const auto summary = bucket.summary(place.column)) check_summary(*summary, column);
  }
  Arena arena;
  bool agrees = true;
  for (std::size_t i = 0; i < rows.views.size(); ++i) {
    const std::vector<Value> expected = values_at(path, rows.views[i]);
    agrees &= all_identical(values_at(path, partial.build(i, arena)), expected);
    agrees &= excerpted.build(i, arena).bytes() == partial.build(i, arena).bytes();
    if (place.kind == Kind::kRows) continue;
    agrees &= all_identical({place.kind == Kind::kColumn ? column[i] : Value()}, expected);
  }
  INFO(path.dotted());
  CHECK(agrees);
}

// Returns the bucket's size.
std::size_t check_round_trip(const Rows& rows) {
  static BucketRows decoded;
  const Buffer bytes = rows.encode();
  const Bucket bucket(bytes.view());
  REQUIRE(bucket.rows() == rows.views.size());
  CHECK(bucket.first_time() == rows.views.front()["t"].as_date());
  CHECK(bucket.last_time() == rows.views.back()["t"].as_date());
  CHECK(std::cmp_equal(bucket.document_bytes(), rows.arena.used_bytes()));
  CHECK(bucket.find(FieldPath("t")).kind == Kind::kColumn);
  decoded.open(bucket, kFields, kMeta, NeededFields::everything());
  Arena arena;
  bool same = true;
  for (std::size_t i = bucket.rows(); i-- > 0;) {
    same &= decoded.build(i, arena).bytes() == rows.views[i].bytes();
  }
  CHECK(same);
  check_path(bucket, rows, FieldPath("a"));
  return bytes.size();
}

ObjectId object_id(std::uint32_t seconds, std::uint64_t process, std::uint64_t counter) {
  ObjectId id;
  store(id.bytes.data(), big_endian(seconds));
  store(id.bytes.data() + 4, big_endian(process << 24 | (counter & 0xFF'FFFF)));
  return id;
}

struct Series {
  std::string_view name;
  double max_bits_each;  // In a full bucket.
  std::function<Value(std::size_t)> value_at;
};

// A series for each form that a codec can take. The values last until the next.
std::vector<Series> typical_series(std::mt19937_64& random, Arena& arena) {
  const auto below = [&random](int limit) { return static_cast<int>(random() % limit); };
  const auto tenths = [below] { return (200 + below(64)) / 10.0; };
  return {
      {"constant", 0.2, [](std::size_t) { return 7; }},
      {"small ints", 6.4, [below](std::size_t) { return below(64) - 1000; }},
      {"outliers", 6,
       [below](std::size_t i) { return i % 100 == 50 ? INT32_MIN + below(9) : below(16); }},
      {"multiples", 6.4, [below](std::size_t) { return std::int64_t{4096} * below(64); }},
      {"counter", 4.4,
       [below, total = std::int64_t{0}](std::size_t) mutable { return total += 900 + below(16); }},
      {"jitter", 6.5,
       [below](std::size_t i) { return Date{static_cast<std::int64_t>(10'000 * i) + below(64)}; }},
      {"drift", 4.4, [below](std::size_t i) { return static_cast<int>(i / 32) + below(12); }},
      {"thinning out", 4.5,
       [&random](std::size_t) {
         return 4 * std::countr_zero(random()) + static_cast<int>(random() % 4);
       }},
      {"squares", 0.6, [](std::size_t i) { return static_cast<std::int64_t>(i * i); }},
      {"few ints", 2.5, [below](std::size_t) { return 1 << 9 * below(4); }},
      {"wide ints", 65, [&random](std::size_t) { return static_cast<std::int64_t>(random()); }},
      {"runs", 0.5, [](std::size_t i) { return i / 300 % 2 == 0; }},
      {"tenths", 6.5, [tenths](std::size_t) { return tenths(); }},
      {"rounding errors", 9, [below](std::size_t) { return (200 + below(64)) * 0.1; }},
      {"long decimals", 31, [below](std::size_t) { return (6e9 + below(1 << 30)) / 1e8; }},
      {"floats", 6.6, [tenths](std::size_t) { return double{static_cast<float>(tenths())}; }},
      {"full doubles", 58, [](std::size_t i) { return std::sin(static_cast<double>(i)); }},
      {"whole numbers as ints", 6.5,
       [tenths](std::size_t) {
         const double number = tenths();
         return number == std::floor(number) ? Value(static_cast<int>(number)) : Value(number);
       }},
      {"gaps", 7.3, [below, tenths](std::size_t) { return below(4) == 0 ? Value() : tenths(); }},
      {"states", 1.4, [below](std::size_t) { return below(2) == 0 ? "running" : "idle"; }},
      {"messages", 60,
       [below, &arena](std::size_t i) {
         return arena.copy_bytes(fmt::format("request {} was served in {} ms", i, below(100)));
       }},
      {"decimals", 6.5,
       [below, &arena](std::size_t) { return arena.copy(decimal::from_long(below(64))); }},
      {"ids", 0.8,
       [&arena](std::size_t i) {
         return arena.copy(object_id(1'700'000'000 + i / 100, 77, 0xFF'F000 + 50 * i));
       }},
      {"ids of two processes", 2,
       [below, &arena, counters = std::array{5, 900'000}](std::size_t i) mutable {
         const int process = below(2);
         return arena.copy(object_id(i, 0xAB'CDEF'0123 >> process, counters[process] += 10));
       }},
  };
}

void read_everything(std::string_view bytes) {
  static BucketRows decoded;
  static Column column;
  const Bucket bucket(bytes);
  for (const std::string_view path : {"t", "a", "a.b"}) {
    const Bucket::Place place = bucket.find(FieldPath(path));
    if (place.kind != Kind::kColumn) continue;
    bucket.summary(place.column);
    bucket.decode(place.column, column);
  }
  decoded.open(bucket, kFields, kMeta, NeededFields::everything());
  Arena arena;
  for (std::size_t i = 0; i < bucket.rows(); ++i) decoded.build(i, arena).count();
}

}  // namespace

TEST_CASE("typical series round-trip, and take few bits") {
  std::mt19937_64 random(1);
  Arena arena;
  const std::size_t without =
      check_round_trip(rows_of(kMaxBucketRows, [](auto) { return Value(); }));
  CHECK(without < 80);
  for (const Series& series : typical_series(random, arena)) {
    INFO(series.name);
    std::size_t size = 0;
    for (const std::size_t count : kRowCounts)
      size = check_round_trip(rows_of(count, series.value_at));
    CHECK(8.0 * static_cast<double>(size - without) / kMaxBucketRows <= series.max_bits_each);
  }
}

TEST_CASE("extremes and other types within a series round-trip") {
  using Real = std::numeric_limits<double>;
  const std::vector<std::vector<Value>> intruders = {
      {Real::quiet_NaN(), std::bit_cast<double>(0xFFF0'0000'0000'0123), -0.0, Real::infinity()},
      {-0.0, 0.0, Real::max(), Real::lowest(), Real::denorm_min(), 1e14, 20.0},
      {INT64_MIN, INT64_MAX, std::int64_t{0}},
      {INT32_MIN, INT32_MAX},
      {Value::null(), Value(), 0x1p31, -0x1p31, INT32_MIN, ""},
  };
  std::mt19937_64 random(2);
  Arena arena;
  for (const Series& series : typical_series(random, arena)) {
    INFO(series.name);
    for (const std::vector<Value>& choices : intruders) {
      const std::size_t rarity = 1 + random() % 40;
      check_round_trip(rows_of(kRowCounts[random() % std::size(kRowCounts)], [&](std::size_t i) {
        return random() % rarity == 0 ? choices[random() % choices.size()] : series.value_at(i);
      }));
    }
  }
}

TEST_CASE("integers of every width round-trip") {
  std::mt19937_64 random(3);
  for (int shift = 0; shift < 64; ++shift) {
    check_round_trip(rows_of(140, [&](std::size_t) {
      return static_cast<std::int64_t>(random() >> (random() % 5 == 0 ? shift / 2 : shift));
    }));
  }
}

TEST_CASE("any rows round-trip, and columns and partial rows agree with them") {
  for (std::uint64_t seed = 0; seed < 5 * std::size(kRowCounts); ++seed) {
    INFO(seed);
    RandomBson random(seed);
    const Rows rows = random_rows(random, kRowCounts[seed % std::size(kRowCounts)]);
    check_round_trip(rows);
    const Buffer bytes = rows.encode();
    for (const std::string_view path : kPaths)
      check_path(Bucket(bytes.view()), rows, FieldPath(path));
  }
}

TEST_CASE("embedded fields have columns and summaries, and others are left out of rows") {
  Arena arena;
  const Rows rows = rows_of(100, [&arena](std::size_t i) {
    return arena.copy_document(Document{{"b", static_cast<int>(i)}, {"c", Array{1, 2}}});
  });
  const Buffer bytes = rows.encode();
  const Bucket bucket(bytes.view());
  CHECK(bucket.find(FieldPath("a")).kind == Kind::kRows);
  CHECK(bucket.find(FieldPath("a.c")).kind == Kind::kRows);
  CHECK(bucket.find(FieldPath("a.d")).kind == Kind::kAbsent);
  const Bucket::Place place = bucket.find(FieldPath("a.b"));
  REQUIRE(place.kind == Kind::kColumn);
  CHECK(bucket.summary(place.column).value().total.value().high.as_long() == 4950);

  NeededFields needed;
  needed.add("a.b");
  BucketRows partial;
  partial.open(bucket, kFields, kMeta, needed);
  CHECK(partial.build(7, arena).bytes() == Document{{"a", Document{{"b", 7}}}}.bytes());
}

TEST_CASE("deep rows, long arrays and names that never repeat take no more than their BSON") {
  Rows rows;
  for (int i = 0; i < 1000; ++i) {
    Builder row;
    for (int j = 0; j < 5; ++j) row.add(fmt::format("field {} of {}", j, i), j);
    row.add("m", kMeta).add("t", Date{i}).open_array("b");
    for (int j = 0; j < i % 60; ++j) row.push(j);
    row.close();
    for (int depth = 0; depth < i % 12; ++depth) row.open_document("a");
    for (int depth = 0; depth < i % 12; ++depth) row.add("b", depth).close();
    rows.add(row.finish_view());
  }
  CHECK(check_round_trip(rows) < rows.arena.used_bytes());
  const Buffer bytes = rows.encode();
  for (const char* path : {"field 0 of 0", "field 0 of 999", "a.a.a.a.a.a.a.a.a.a.b", "b.50"}) {
    check_path(Bucket(bytes.view()), rows, FieldPath(path));
  }
}

TEST_CASE("a damaged bucket is refused, or read as some documents") {
  std::mt19937_64 numbers(4);
  Arena arena;
  RandomBson random(4);
  std::vector<Buffer> buckets{random_rows(random, 4).encode(), random_rows(random, 40).encode()};
  for (const Series& series : typical_series(numbers, arena)) {
    buckets.push_back(rows_of(70, series.value_at).encode());
  }
  for (const Buffer& bytes : buckets) {
    const std::string_view cut = bytes.view().substr(0, random.below(bytes.size()));
    CHECK(test::error_of([cut] { read_everything(cut); }) == ErrorCode::kUnsupportedFormat);
    for (int attempt = 0; attempt < 200; ++attempt) {
      std::vector<char> damaged(bytes.view().begin(), bytes.view().end());
      damaged[random.below(damaged.size())] ^= static_cast<char>(1 + random.below(255));
      const ErrorCode code =
          test::error_of([&] { read_everything({damaged.data(), damaged.size()}); });
      REQUIRE((code == ErrorCode::kOk || code == ErrorCode::kUnsupportedFormat));
    }
  }
}

}  // namespace ostraca::shard
