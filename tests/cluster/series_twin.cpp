#include "tests/cluster/series_twin.h"

#include <algorithm>
#include <limits>

#include "proto/json.h"
#include "proto/key.h"

namespace ostraca::test {
namespace {

constexpr std::int64_t kStartMillis = 1'782'864'000'000;
constexpr const char* kPlain = "plain";
constexpr int kSensors = 5;

Array parse_stages(const std::string& json) {
  return Array(Document(parse_json("{\"s\": [" + json + "]}")["s"].as_document()));
}

// In order, so that the order of the rows makes no difference. Of equal numbers, a group may keep
// either, so with `by_value` their types make none either.
std::vector<std::string> canonical(const std::vector<Document>& rows, bool by_value) {
  std::vector<std::string> texts;
  for (const Document& row : rows) texts.emplace_back(by_value ? encode_key(row) : row.bytes());
  std::ranges::sort(texts);
  return texts;
}

std::string show(const std::vector<Document>& rows) {
  constexpr std::size_t kMostShown = 12;
  std::string text = std::to_string(rows.size()) + " rows";
  for (const Document& row : std::span(rows).first(std::min(rows.size(), kMostShown))) {
    text += "\n" + to_json(row);
  }
  return text;
}

}  // namespace

SeriesTwin::SeriesTwin(Client& client, std::uint64_t seed)
    : client_(client),
      series_(client.collection(database_, kCollection)),
      plain_(client.collection(database_, kPlain)),
      random_(seed) {
  client.run(database_, Document{{"create", kCollection},
                                 {"timeseries", Document{{"timeField", "t"}, {"metaField", "m"}}}});
  client.run(database_, Document{{"create", kPlain}});
}

Date SeriesTwin::time_of(int second) { return {kStartMillis + std::int64_t{1000} * second}; }

std::string SeriesTwin::random_time() {
  return fmt::format(R"({{"$date": {{"$numberLong": "{}"}}}})", time_of(below(now_ + 1)).millis);
}

// Sensor 0 is regular, so that it fills buckets whose columns each have one type.
Document SeriesTwin::reading(int second) {
  const Document nested{{"x", below(9)}};
  const Array list{1, below(4)};
  const Value oddities[] = {Value(),
                            Value::null(),
                            "text",
                            below(50),
                            std::int64_t{1} << 60,
                            -0.0,
                            true,
                            nested,
                            list,
                            Date{below(9)},
                            std::numeric_limits<double>::quiet_NaN(),
                            std::numeric_limits<double>::infinity()};
  const int sensor = below(2) == 0 ? 0 : below(kSensors);
  const bool is_odd = sensor > 2 && below(4) == 0;
  Builder out;
  out.add("_id", next_id_++).add("t", time_of(second));
  if (!is_odd || below(8) != 0) {
    out.open_document("m").add("s", is_odd ? Value(sensor * 1.0) : Value(sensor));
    out.add("site", sensor % 2 == 0 ? "even" : "odd")
        .add("tags", sensor == 1 ? list : Value())
        .close();
  }
  out.add("v", is_odd ? pick(oddities) : Value(below(10'000) / 100.0));
  out.add("n", second / 40 + below(3)).add("deep", is_odd ? pick(oddities) : Value(nested));
  return out.add("state", below(10) == 0 ? "alarm" : "ok").finish();
}

std::string SeriesTwin::random_filter() {
  constexpr const char* kComparisons[] = {"$lt", "$lte", "$eq", "$gte", "$gt", "$ne"};
  constexpr const char* kRanges[] = {"$lt", "$lte", "$gte", "$gt"};
  const std::string from = random_time();
  const std::string tests[] = {
      fmt::format(R"({{"m.s": {}}})", below(kSensors)),
      fmt::format(R"({{"m.s": {{"{}": {}}}}})", pick(kComparisons), below(kSensors)),
      fmt::format(R"({{"m.tags": {}}})", below(4)),
      R"({"m": {"s": 0, "site": "even"}})",
      R"({"m": null})",
      fmt::format(R"({{"t": {{"{}": {}}}}})", pick(kComparisons), from),
      fmt::format(R"({{"t": {{"$gte": {}, "$lt": {}}}}})", from, random_time()),
      fmt::format(R"({{"t": {{"$in": [{}, {}, 7]}}}})", from, random_time()),
      fmt::format(R"({{"v": {{"{}": {}}}}})", pick(kComparisons), below(220) / 2.0),
      fmt::format(R"({{"n": {{"{}": {}}}}})", pick(kComparisons), below(now_ / 20 + 6) / 2.0),
      fmt::format(R"({{"deep.x": {{"{}": {}}}}})", pick(kComparisons), below(9)),
      fmt::format(R"({{"v": {{"$exists": {}}}}})", below(2) == 0),
      R"({"v": {"$in": ["text", 1, null]}})",
      fmt::format(R"({{"t": {{"$not": {{"{}": {}}}}}}})", pick(kRanges), from),
      fmt::format(R"({{"$nor": [{{"t": {}}}, {{"n": {{"$gt": {}}}}}]}})", from, below(9)),
      fmt::format(R"({{"$expr": {{"{}": ["$t", {}]}}}})", pick(kComparisons), from),
      R"({"v": {"$not": {"$size": 2}}})",
      R"({"v": {"$elemMatch": {"$gt": 1}}})",
      R"({"deep.x": null})",
      R"({"m.tags": {"$exists": false}})",
      R"({"state": "alarm"})",
      R"({"v": null})",
      R"({"absent": {"$exists": false}})",
      fmt::format(R"({{"$or": [{{"m.s": 1}}, {{"t": {{"$lt": {}}}}}]}})", from),
      R"({"$expr": {"$gt": ["$v", "$n"]}})",
      fmt::format(R"({{"_id": {}}})", below(next_id_ + 1))};
  std::string filter = R"({"$and": [{})";
  for (int count = below(4); count > 0; --count) filter += ", " + pick(tests);
  return filter + "]}";
}

std::string SeriesTwin::random_group() {
  constexpr const char* kKeys[] = {
      "null",
      R"("$m.s")",
      R"("$state")",
      R"({"$dateTrunc": {"date": "$t", "unit": "minute"}})",
      R"({"$dateTrunc": {"date": "$t", "unit": "day", "timezone": "Asia/Tokyo"}})",
      R"({"s": "$m.site", "t": {"$dateTrunc": {"date": "$t", "unit": "second", "binSize": 7}}})",
      R"({"s": "$m.s", "t": {"$dateTrunc": {"date": "$t", "unit": "hour"}}})"};
  constexpr const char* kAccumulators[] = {"$sum", "$avg", "$min", "$max"};
  constexpr const char* kInputs[] = {R"("$v")",   R"("$n")",      R"("$t")", R"("$deep.x")",
                                     R"("$m.s")", R"("$absent")", "1",       "2.5"};
  return fmt::format(R"({{"$group": {{"_id": {}, "a": {{"{}": {}}}, "b": {{"{}": {}}}}}}})",
                     pick(kKeys), pick(kAccumulators), pick(kInputs), pick(kAccumulators),
                     pick(kInputs));
}

// Rows of the same time come in any order, so a limit or a pick is seen only by its times.
std::string SeriesTwin::random_stages() {
  const int direction = below(2) == 0 ? 1 : -1;
  const std::string times = R"({"$group": {"_id": null, "all": {"$push": "$t"}}})";
  const std::string choices[] = {
      random_group(),
      random_group(),
      random_group(),
      R"({"$project": {"v": 1, "m.s": 1, "deep.x": 1}})",
      R"({"$count": "n"})",
      R"({"$group": {"_id": "$m.s"}})",
      fmt::format(R"({{"$sort": {{"t": {}}}}}, {})", direction, times),
      fmt::format(R"({{"$sort": {{"t": {}}}}}, {{"$limit": {}}}, {})", direction, 1 + below(1500),
                  times),
      fmt::format(R"({{"$sort": {{"m.s": 1, "t": {}}}}}, {{"$limit": {}}}, {})", direction,
                  1 + below(20), times),
      fmt::format(R"({{"$sort": {{"m.s": 1, "t": {}}}}},
                     {{"$group": {{"_id": "$m.s", "t": {{"$first": "$t"}}}}}})",
                  direction),
      fmt::format(R"({{"$group": {{"_id": "$m.site", "t": {{"{}":
                        {{"n": 3, "sortBy": {{"t": {}}}, "output": "$t"}}}}}}}})",
                  below(2) == 0 ? "$topN" : "$bottomN", direction)};
  return fmt::format(R"({{"$match": {}}}, {})", random_filter(), pick(choices));
}

void SeriesTwin::run_on_both(const std::string& name, DocumentView fields, DocumentView options) {
  INFO(name << " " << to_json(fields).substr(0, 600));
  const auto run = [&](const char* collection) {
    const Document reply = client_.run(database_, with_fields(Document{{name, collection}}, fields),
                                       ReadPreference::kPrimary, options);
    return to_json(Document{{"code", static_cast<std::int32_t>(reply_code(reply))},
                            {"n", reply["n"]},
                            {"modified", reply["nModified"]},
                            {"value", reply["value"]}});
  };
  REQUIRE(run(kCollection) == run(kPlain));
}

void SeriesTwin::insert() { insert({}); }
void SeriesTwin::write() { write({}); }

void SeriesTwin::insert(DocumentView options) {
  constexpr int kSizes[] = {1, 1, 3, 40, 40, 900};
  const bool is_late = below(4) == 0;
  const bool is_burst = below(4) == 0;  // Buckets then begin and end at the same time.
  int second = is_late ? below(now_ + 1) : now_;
  Builder documents;
  for (int count = pick(kSizes) * (is_burst ? 2 : 1); count > 0; --count) {
    if (!is_burst) second = is_late ? below(now_ + 1) : now_ += below(3) / 2;
    documents.push(reading(second));
  }
  run_on_both("insert", Document{{"documents", documents.finish_array()}, {"ordered", false}},
              options);
}

// The filters match whole buckets, except at the ends of a range of time.
void SeriesTwin::write_buckets(DocumentView options) {
  const std::string series = fmt::format(R"("m.s": {})", below(kSensors));
  const std::string period = fmt::format(R"("t": {{"$lt": {}}})", random_time());
  const std::string filters[] = {series, series + ", " + period, period, R"("m.site": "odd")", ""};
  if (below(4) == 0) {
    const std::string deletes =
        fmt::format(R"({{"deletes": [{{"q": {{{}}}, "limit": 0}}]}})", filters[below(2)]);
    return run_on_both("delete", parse_json(deletes), options);
  }
  // Series are joined, exchanged, and left as they are, and their measurements grow and shrink.
  const std::string changes[] = {
      R"({"$set": {"m.site": "odd"}})",
      R"({"$set": {"m.site": "somewhere else"}})",
      R"({"$rename": {"m.site": "m.place"}})",
      R"({"$bit": {"m.flag": {"xor": 1}}})",
      keeps_sensors_ ? R"({"$unset": {"m.flag": 1}})" : R"({"$inc": {"m.s": 1}})",
      keeps_sensors_ ? R"({"$unset": {"m.place": 1}})"
                     : R"({"$set": {"m": {"s": 0, "site": "even"}}})"};
  const std::string updates = fmt::format(
      R"({{"updates": [{{"q": {{{}}}, "u": {}, "multi": true}}]}})", pick(filters), pick(changes));
  run_on_both("update", parse_json(updates), options);
}

void SeriesTwin::write(DocumentView options) {
  const auto run = [&](const std::string& name, const std::string& json) {
    run_on_both(name, parse_json(json), options);
  };
  const int id = below(next_id_ + 1);
  const std::string sorts[] = {R"({"t": -1, "_id": 1})", R"({"v": 1, "_id": -1})"};
  const std::string relabels[] = {
      R"({"$set": {"m.site": "odd"}})", R"({"$unset": {"m.tags": 1}})",
      keeps_sensors_ ? R"({"$set": {"m.tags": [3]}})" : R"({"$bit": {"m.flag": {"xor": 1}}})"};
  switch (below(10)) {
    case 0:
      return run("delete", fmt::format(R"({{"deletes": [{{"limit": 0, "q": {{"$and": [{},
          {{"_id": {{"$mod": [{}, 0]}}}}]}}}}]}})",
                                       random_filter(), 1 + below(4)));
    case 1:
      return run("update", fmt::format(R"({{"updates": [{{"q": {}, "u": {}, "multi": true}}]}})",
                                       random_filter(), pick(relabels)));
    case 2:
      return run("update", fmt::format(R"({{"updates": [{{"q": {{"_id": {}}},
          "u": {{"$inc": {{"n": 1}}, "$set": {{"v": "changed"}}}}}}]}})",
                                       id));
    case 3:
      return run("findAndModify", fmt::format(R"({{"query": {}, "sort": {}, "remove": true}})",
                                              random_filter(), pick(sorts)));
    case 4:
      if (keeps_sensors_) return insert(options);
      return run("findAndModify",
                 fmt::format(R"({{"query": {}, "sort": {}, "new": true,
          "update": {{"$set": {{"t": {}, "m.s": {}}}}}}})",
                             random_filter(), pick(sorts), random_time(), below(kSensors)));
    case 5:
      return run("update",
                 fmt::format(R"({{"updates": [{{"upsert": true, "u": {{"$set": {{"n": 0}}}},
          "q": {{"_id": {}, "t": {}, "m.s": 2}}}}]}})",
                             next_id_++, random_time()));
    case 6:
    case 7: return write_buckets(options);
    default: return insert(options);
  }
}

void SeriesTwin::write_in_transaction() {
  seal();  // Or sealing might change a series that the transaction then cannot.
  Session session = client_.start_session();
  session.start_transaction();
  for (int count = 1 + below(4); count > 0; --count) write(session.options());
  compare_query(session.options());
  below(3) == 0 ? session.abort_transaction() : session.commit_transaction();
}

void SeriesTwin::compare_query(DocumentView options) {
  const std::string stages = random_stages();
  const std::vector<Document> found = series_.aggregate(parse_stages(stages), options);
  const std::vector<Document> expected = plain_.aggregate(parse_stages(stages), options);
  const bool is_same = canonical(found, true) == canonical(expected, true);
  INFO(stages << "\ngave " << show(found) << "\nand the twin " << show(expected));
  REQUIRE(is_same);
}

void SeriesTwin::compare_everything() {
  const bool is_same = canonical(series_.find(), false) == canonical(plain_.find(), false);
  REQUIRE(is_same);
  REQUIRE(client_.run(database_, Document{{"count", kCollection}})["n"].to_long() ==
          plain_.count());
  const auto size_of = [this](const char* name) {
    return client_.run(database_, Document{{"collStats", name}})["size"].to_long();
  };
  // A shard's size includes its orphans.
  if (!keeps_sensors_) REQUIRE(size_of(kCollection) == size_of(kPlain));
  REQUIRE(client_.run(database_, Document{{"validate", kCollection}})["valid"].truthy());
}

void SeriesTwin::seal() { client_.run(database_, Document{{"compact", kCollection}}); }

}  // namespace ostraca::test
