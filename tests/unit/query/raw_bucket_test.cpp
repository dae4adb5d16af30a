#include "server/query/pipeline/raw_bucket.h"

#include <catch2/catch_test_macros.hpp>

#include "proto/json.h"
#include "server/query/pipeline/pipeline.h"
#include "tests/unit/error_of.h"
#include "tests/unit/random_bson.h"

namespace ostraca::query {
namespace {

const Document kOptions{{"timeField", "t"}, {"metaField", "a"}};

std::vector<Document> pack(std::vector<Document> rows) {
  Environment environment;
  environment.ns = Namespace("db", "c");
  const Array stages{Document{{kPackBucketsStage, kOptions}}};
  const Pipeline pipeline = Pipeline::parse(stages.view(), environment);
  std::vector<Document> buckets;
  for_each_row(*pipeline.run(make_documents_source(std::move(rows))),
               [&buckets](const Row& row) { buckets.emplace_back(row.document); });
  return buckets;
}

std::string unpack(std::span<const Document> buckets) {
  std::string rows;
  for (const Document& bucket : buckets) {
    unpack_raw_bucket(bucket, TimeSeriesOptions::parse(kOptions),
                      [&rows](DocumentView row) { rows += row.bytes(); });
  }
  return rows;
}

Date minute(int count) { return {std::int64_t{60'000} * count}; }

}  // namespace

TEST_CASE("any measurements come back from bucket documents with the same bytes") {
  test::RandomBson random(1);
  std::vector<Document> rows;
  std::string expected;
  for (int i = 0; i < 20'000; ++i) {
    // Names repeat and change places, the meta field's too, and few values make rows that may join.
    Builder row;
    const std::size_t count = 1 + random.below(4);
    const std::size_t time_place = random.below(count);
    for (std::size_t place = 0; place < count; ++place) {
      const Value value = random.below(8) == 0 ? random.value() : 1;
      const char name[] = {static_cast<char>('a' + random.below(3)), '\0'};
      place == time_place ? row.add("t", minute(i / 10 - 500)) : row.add(name, value);
    }
    expected += rows.emplace_back(row.finish()).bytes();
  }
  const std::vector<Document> buckets = pack(rows);
  CHECK(buckets.size() < rows.size());
  CHECK((unpack(buckets) == expected));
}

TEST_CASE("a bucket document ends at its span, its thousandth row, or a second kind of value") {
  const auto count_buckets = [](int count, FunctionRef<Document(int)> row_at) {
    std::vector<Document> rows;
    for (int i = 0; i < count; ++i) rows.push_back(row_at(i));
    return pack(std::move(rows)).size();
  };
  CHECK(count_buckets(121, [](int i) { return Document{{"t", minute(i)}}; }) == 3);
  CHECK(count_buckets(2001, [](int) { return Document{{"t", minute(0)}}; }) == 3);
  CHECK(count_buckets(30, [](int i) {
          const Value values[] = {1, 1.5, "text"};
          return Document{{"t", minute(0)}, {"o", Document{{"v", values[i / 10]}}}};
        }) == 2);
  CHECK(count_buckets(30, [](int i) {
          return Document{
              {"u", i % 2 == 0 ? Value() : i}, {"t", minute(0)}, {"v", i % 3 == 0 ? Value() : i}};
        }) == 1);
}

TEST_CASE("a compressed or malformed bucket document is refused") {
  const auto code_of = [](std::string_view json) {
    return test::error_of([json] { unpack(std::vector{parse_json(json)}); });
  };
  CHECK(code_of(R"({"control": {"version": 2}, "data": {}})") == ErrorCode::kCommandNotSupported);
  for (const char* data :
       {"1", "{}", R"({"t": 1})", R"({"t": {"x": 1}})", R"({"t": {"1": 1, "0": 1}})"}) {
    CHECK(code_of(fmt::format(R"({{"control": {{"version": 1}}, "data": {}}})", data)) ==
          ErrorCode::kDocumentValidationFailure);
  }
}

}  // namespace ostraca::query
