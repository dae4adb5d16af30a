// The survey's data. Each document follows from its number.
#include <algorithm>
#include <cstring>

#include "proto/json.h"
#include "tests/bench/data.h"
#include "tests/bench/survey/case.h"

namespace ostraca::test {
namespace {

constexpr int kWideFields = 1000;
constexpr int kLargeElements = 2000;
constexpr std::size_t kChunkBytes = std::size_t{255} << 10;
constexpr std::int64_t kChunksInFile = 8;

// About 500 bytes, with something for each type of index. Parents form a tree.
Document article(std::int64_t id, std::int64_t count) {
  Dice dice(id);
  const Array point{dice.below(200'000) / 1e4, dice.below(200'000) / 1e4};
  Builder out;
  out.add("_id", id).add("rank", score_of(id, count)).add("key", key_of(id));
  out.add("parent", id / 4).add("category", dice.below(100)).add("written", dice.date());
  out.add("title", dice.words(3)).add("body", dice.words(20));
  out.add("tags", Array{dice.below(1000), dice.below(1000), dice.below(1000), dice.below(1000)});
  out.add("point", point).add("place", Document{{"type", "Point"}, {"coordinates", point}});
  out.open_document("traits").add("size", dice.below(1000));
  out.add(fmt::format("t{}", dice.below(20)), dice.below(100)).close();
  if (id % 10 == 0) out.add("rare", dice.below(1000));
  return out.finish();
}

void create_indexed(Bench& bench, const std::string& name) {
  bench.create(name);
  const Document indexes = parse_json(R"({"indexes": [
      {"name": "rank", "key": {"rank": 1}},
      {"name": "parent", "key": {"parent": 1}},
      {"name": "compound", "key": {"category": 1, "written": -1}},
      {"name": "multikey", "key": {"tags": 1}},
      {"name": "hashed", "key": {"key": "hashed"}},
      {"name": "sparse", "key": {"rare": 1}, "sparse": true},
      {"name": "partial", "key": {"written": 1}, "partialFilterExpression": {"category": {"$lt": 10}}},
      {"name": "title", "key": {"title": 1}},
      {"name": "collated", "key": {"title": 1}, "collation": {"locale": "en", "strength": 2}},
      {"name": "wildcard", "key": {"traits.$**": 1}},
      {"name": "text", "key": {"body": "text"}},
      {"name": "plane", "key": {"point": "2d"}},
      {"name": "sphere", "key": {"place": "2dsphere"}}]})");
  bench.client().run(kBenchDatabase,
                     Builder().add("createIndexes", name).add_all(indexes).finish());
}

Document wide(std::int64_t id, std::int64_t /*count*/) {
  Dice dice(id);
  Builder out;
  out.add("_id", id);
  for (int i = 0; i < kWideFields; ++i) out.add(fmt::format("f{}", i), dice.below(1000));
  return out.finish();
}

// About 200 KB: half is one string, and half an array.
Document large(std::int64_t id, std::int64_t /*count*/) {
  Dice dice(id);
  Builder out;
  out.add("_id", id).add("version", 0).add("text", dice.words(7 * kLargeElements));
  out.open_array("parts");
  for (int i = 0; i < kLargeElements; ++i) {
    out.push_document()
        .add("n", i)
        .add("size", dice.below(1000))
        .add("name", dice.words(2))
        .close();
  }
  return out.close().finish();
}

Document keyed(std::int64_t id, std::int64_t count) {
  return make_customer(key_of(id), score_of(id, count));
}

// As a driver's GridFS stores a file that does not compress.
Document chunk(std::int64_t id, std::int64_t /*count*/) {
  std::string bytes(kChunkBytes, '\0');
  for (std::size_t at = 0; at < kChunkBytes; at += sizeof(std::uint64_t)) {
    const std::uint64_t word = mix(id * kChunkBytes + at);
    std::memcpy(&bytes[at], &word, sizeof word);
  }
  return {{"_id", id},
          {"files_id", id / kChunksInFile},
          {"n", id % kChunksInFile},
          {"data", Binary{bytes}}};
}

void create_chunks(Bench& bench, const std::string& name) {
  bench.create(name, Document{{"files_id", "hashed"}});
  const Document index{
      {"name", "chunks"}, {"key", Document{{"files_id", 1}, {"n", 1}}}, {"unique", true}};
  bench.client().run(kBenchDatabase, Document{{"createIndexes", name}, {"indexes", Array{index}}});
}

void create_clustered(Bench& bench, const std::string& name) {
  bench.create(name, Document{{"_id", "hashed"}},
               parse_json(R"({"clusteredIndex": {"key": {"_id": 1}, "unique": true}})"));
}

// With an _id that is the same in every run.
Document numbered_reading(std::int64_t id, std::int64_t /*count*/) {
  const Document made = reading(id);
  Builder out;
  out.add("_id", id);
  for (const Element& field : made) {
    if (field.name != "_id") out.add(field.name, field.value);
  }
  return out.finish();
}

Document order(std::int64_t id, std::int64_t count) {
  return stored_order(id, std::max(count, std::int64_t{100}));
}

constexpr Dataset kDatasets[] = {
    {"orders", 50'000, order, nullptr, 500},
    {"customers", 10'000, stored_customer},
    {"articles", 20'000, article},
    {"indexed", 20'000, article, create_indexed},
    {"clustered", 50'000, order, create_clustered},
    {"wide", 1000, wide, nullptr, 8},
    {"large", 100, large, nullptr, 8},
    {"keyed", 20'000, keyed},
    {"chunks", 128, chunk, create_chunks, 8},
    {"readings", 200'000, numbered_reading, create_series},
    {"archive", 400'000, stored_customer},  // More than the small cache holds.
};

}  // namespace

std::string key_of(std::int64_t id) { return fmt::format("{:016x}", mix(id)); }

const Dataset* find_dataset(std::string_view name) {
  const auto* found = std::ranges::find(kDatasets, name, &Dataset::collection);
  return found == std::end(kDatasets) ? nullptr : found;
}

}  // namespace ostraca::test
