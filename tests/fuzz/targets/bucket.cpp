// The column codecs of time series: what they are given comes back, and damage does no harm.

#include "shard/bucket/bucket.h"

#include <algorithm>
#include <string>
#include <vector>

#include "proto/compare.h"
#include "proto/fields.h"
#include "server/query/field_path.h"
#include "server/query/needed_fields.h"

#include "tests/fuzz/target.h"
#include "tests/unit/random_bson.h"

namespace ostraca::fuzz {
namespace {

using namespace shard;

constexpr SpecialFields kFields{.time = "t", .meta = "m"};
constexpr int kSeeds = 60;

// Codecs are chosen by how long runs of values go, and an input is too small to spell those out. So
// its `rows` are repeated in turn until there are `count`, and each round adds `step` to numbers.
std::vector<Document> measurements(DocumentView input) {
  const Fields fields(input, "input");
  const std::vector<DocumentView> rows = fields.documents("rows");
  const auto count = std::clamp<std::int64_t>(fields.integer("count"), 1, kMaxBucketRows);
  const auto step = static_cast<std::uint64_t>(fields.integer("step"));
  std::vector<Document> result;
  for (std::int64_t row = 0; row < count; ++row) {
    const std::uint64_t added = step * (row / std::max<std::size_t>(rows.size(), 1));
    Builder out;
    out.add(kFields.time, Date{row * row * static_cast<std::uint8_t>(step)});
    for (const auto& [name, value] : rows.empty() ? DocumentView() : rows[row % rows.size()]) {
      if (name == kFields.meta) continue;
      if (value.type() == Type::kDouble) {
        out.add(name, value.as_double() + static_cast<double>(added) / 100);
      } else if (value.type() == Type::kLong) {
        out.add(name, static_cast<std::int64_t>(value.as_long() + added));
      } else {
        out.add(name, value);
      }
    }
    result.push_back(out.finish());
  }
  return result;
}

Buffer encoded(const std::vector<Document>& documents) {
  Buffer bytes;
  const std::vector<DocumentView> rows(documents.begin(), documents.end());
  BucketEncoder().encode(rows, kFields, bytes);
  return bytes;
}

Seeds row_seeds() {
  test::RandomBson random(1);
  Seeds seeds;
  for (std::int32_t seed = 0; seed < kSeeds; ++seed) {
    Builder out;
    out.add("count", 1 + seed).add("step", seed % 4).open_array("rows");
    for (std::int64_t row = 0; row <= seed % 5; ++row) {
      const Value choices[] = {row * row, row / 4.0, random.text(), random.number(),
                               random.value()};
      out.push_document().add("a", choices[seed % 5]).add_all(random.document(seed % 3)).close();
    }
    seeds.emplace_back(out.close().finish_view().bytes());
  }
  return seeds;
}

void check_column(const Bucket& bucket, std::string_view name, const std::vector<Document>& rows) {
  if (name.empty() || name.find('.') != name.npos) return;
  const Bucket::Place place = bucket.find(query::FieldPath(name));
  expect(place.kind != Bucket::Place::Kind::kAbsent, "a field that a row has is not absent");
  if (place.kind != Bucket::Place::Kind::kColumn) return;
  Column column;
  bucket.decode(place.column, column);
  const auto summary = bucket.summary(place.column);
  for (std::size_t row = 0; row < rows.size(); ++row) {
    const Value value = rows[row][name];
    expect(column[row].identical(value), "a column has the rows' values");
    expect(!summary || (compare(summary->min, value) <= 0 && compare(value, summary->max) <= 0),
           "a summary bounds its column");
  }
}

void check_round_trip(DocumentView input) {
  const std::vector<Document> rows = measurements(input);
  expect_no_error([&rows] {
    const Buffer bytes = encoded(rows);
    const Bucket bucket(bytes.view());
    expect(bucket.rows() == rows.size(), "a bucket has all its rows");
    BucketRows reader;
    reader.open(bucket, kFields, {}, query::NeededFields::everything());
    Arena arena;
    for (std::size_t row = 0; row < rows.size(); ++row) {
      expect(reader.build(row, arena).bytes() == rows[row].bytes(), "a row comes back the same");
    }
    for (const Element& field : rows.front()) check_column(bucket, field.name, rows);
  });
}

Seeds bucket_seeds() {
  Seeds seeds;
  for (const std::string& rows : row_seeds()) {
    seeds.emplace_back(encoded(measurements(DocumentView(rows.data()))).view());
  }
  return seeds;
}

void check_bucket_bytes(std::string_view input) {
  constexpr std::size_t kColumnsRead = 4;
  const Bucket bucket(input);
  bucket.find(query::FieldPath("a.b"));
  succeeds([&bucket] {
    Column column;
    for (std::size_t number = 0; number < kColumnsRead; ++number) {
      bucket.summary(number);
      bucket.decode(number, column);
      expect_sound(Document{{"last", column[bucket.rows() - 1]}});
    }
  });
  BucketRows reader;
  reader.open(bucket, kFields, "meta", query::NeededFields::everything());
  Arena arena;
  for (const std::size_t row : {std::size_t{0}, bucket.rows() / 2, bucket.rows() - 1}) {
    expect_sound(reader.build(row, arena));
  }
}

}  // namespace

std::vector<Target> bucket_targets() {
  using enum Target::Input;
  return {{"bucket-rows", kDocument, row_seeds, on_document<check_round_trip>},
          {"bucket-bytes", kBytes, bucket_seeds, check_bucket_bytes}};
}

}  // namespace ostraca::fuzz
