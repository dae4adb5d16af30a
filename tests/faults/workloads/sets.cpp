// Writes that must take effect exactly once.
//
// items, claims and readings: {_id, slot, number}, each a set of numbers. Claims also have a name
// under a unique index, and readings, which are a time series by slot, a time.
// counters: {_id, slot, count}.
// sheets: {_id, slot, stamps, stamped}. Each updateMany adds its number to the stamps of them all.
#include <array>
#include <atomic>
#include <deque>

#include "proto/fields.h"
#include "proto/json.h"
#include "tests/faults/checkers/set.h"
#include "tests/faults/workloads/kinds.h"
#include "tests/faults/workloads/recording.h"

namespace ostraca::test {
namespace {

constexpr const char* kDatabase = "sets";
constexpr int kSlots = 48;
constexpr int kCounters = 3;
constexpr int kSheets = 8;
constexpr int kLargestBatch = 3;
constexpr int kClaimsToAName = 3;
constexpr std::int64_t kMillisBetweenReadings = 1000;

enum Kind { kItems, kReadings, kClaims, kKinds };
constexpr const char* kCollections[kKinds] = {"items", "readings", "claims"};

// Neighbours go to different chunks.
int slot_of(std::int64_t number) { return static_cast<int>(number * 17 % kSlots); }

Document keys_of(int index, int count) {
  return {{"_id", index * kSlots / count}, {"slot", slot_of(index)}};
}

Document item(Kind kind, std::int64_t number) {
  const Value time = kind == kReadings ? Value(Date{number * kMillisBetweenReadings}) : Value();
  return {{"_id", number}, {"slot", slot_of(number)}, {"number", number}, {"time", time}};
}

class Sets final : public Workload {
 public:
  explicit Sets(Run& run) : run_(run) {}

  std::vector<Subject> subjects() const override {
    return {{"items", {"slot"}, kSlots, {"number"}},
            {"readings", {"slot"}, kSlots, {"number"}},
            {"claims", {"slot"}, kSlots, {"number"}},
            {"counters", {"_id", "slot"}, kSlots, {"count"}},
            {"sheets", {"_id", "slot"}, kSlots, {"stamped"}}};
  }

  void set_up(Client& client) override {
    client.run(kDatabase, Document{{"create", "items"}});
    client.run(kDatabase, parse_json(R"({"create": "readings",
        "timeseries": {"timeField": "time", "metaField": "slot"}})"));
    client.run(kDatabase, parse_json(R"({"createIndexes": "claims",
        "indexes": [{"key": {"slot": 1, "name": 1}, "name": "names", "unique": true}]})"));
    for (int index = 0; index < kCounters; ++index) {
      client.collection(kDatabase, "counters")
          .insert_one(Builder().add_all(keys_of(index, kCounters)).add("count", 0).finish());
    }
    const Document blank{{"stamps", Array{}}, {"stamped", 0}};
    for (int index = 0; index < kSheets; ++index) {
      client.collection(kDatabase, "sheets")
          .insert_one(Builder().add_all(keys_of(index, kSheets)).add_all(blank).finish());
    }
  }

  std::vector<Actor> actors() override {
    const Actor writer = std::bind_front(&Sets::write, this);
    const Actor reader = [this](Client& client, Random& random) {
      read_set(client, static_cast<Kind>(below(random, kKinds)), random);
      one_in(random, 2) ? read_counters(client) : read_sheets(client);
    };
    const Actor stamper = [this](Client& client, Random&) { stamp_sheets(client); };
    return {writer, writer, writer, paced(run_, reader, 4), paced(run_, stamper, 5)};
  }

  void check(Client& client) override {
    Random random;
    for (const Kind kind : {kItems, kReadings, kClaims}) {
      insist("a last read", [&] { return read_set(client, kind, random); });
      report(run_, kCollections[kind], check_set(sets_[kind].get()));
    }
    insist("a last read", [&] { return read_counters(client) && read_sheets(client); });
    for (int index = 0; index < kCounters; ++index) {
      report(run_, fmt::format("counter {}", index), check_counter(counters_[index].get()));
    }
    for (int index = 0; index < kSheets; ++index) {
      report(run_, fmt::format("sheet {}", index), check_set(sheets_[index].get()));
    }
  }

 private:
  using Numbers = std::deque<std::int64_t>;

  static std::string activity(const char* what, Kind kind) {
    return fmt::format("sets: {} of {}", what, kCollections[kind]);
  }

  void write(Client& client, Random& random) {
    std::array<Numbers, kKinds> added;
    while (run_.pace(random)) {
      const Kind kind = one_in(random, 3) ? kReadings : kItems;
      switch (below(random, 6)) {
        case 0: claim(client); break;
        case 1: remove(client, kind, added[kind], random); break;
        case 2:
        case 3: increment(client, random); break;
        default: insert(client, kind, added[kind], random);
      }
    }
  }

  void insert(Client& client, Kind kind, Numbers& added, Random& random) {
    std::vector<Document> batch(1 + below(random, kLargestBatch));
    for (Document& row : batch) row = item(kind, ++last_number_);
    const Attempt insertion = attempt(run_, activity("an insert", kind), [&] {
      const Document result = client.collection(kDatabase, kCollections[kind])
                                  .insert_many(batch, Document{{"ordered", one_in(random, 2)}});
      require_count(result, "insertedCount", std::ssize(batch));
    });
    for (const Document& row : batch) {
      const std::int64_t number = row["number"].to_long();
      sets_[kind].change([&](SetHistory& history) { history.elements[number].add = insertion; });
      if (insertion.done() && one_in(random, 3)) added.push_back(number);
    }
  }

  void remove(Client& client, Kind kind, Numbers& added, Random& random) {
    if (added.empty()) return;
    const std::int64_t number = added.front();
    added.pop_front();
    const Document filter{{"_id", number}, {"slot", one_in(random, 2) ? slot_of(number) : Value()}};
    const Attempt removal = attempt(run_, activity("a delete", kind), [&] {
      require_count(client.collection(kDatabase, kCollections[kind]).delete_one(filter),
                    "deletedCount");
    });
    sets_[kind].change([&](SetHistory& history) { history.elements[number].remove = removal; });
  }

  // No claim is ever deleted, so one that meets a duplicate cannot succeed in another attempt.
  void claim(Client& client) {
    const std::int64_t number = ++last_claim_;
    const std::int64_t name = number / kClaimsToAName;
    const Document row{
        {"_id", number}, {"slot", slot_of(name)}, {"number", number}, {"name", name}};
    const Attempt insertion =
        attempt(run_, activity("an insert", kClaims),
                [&] { client.collection(kDatabase, "claims").insert_one(row); },
                {ErrorCode::kDuplicateKey});
    sets_[kClaims].change([&](SetHistory& history) {
      history.elements[number] = {.add = insertion, .unique_key = name};
    });
  }

  bool read_set(Client& client, Kind kind, Random& random) {
    // The filter leaves nothing out, but takes an index while there is one.
    const Document filter =
        one_in(random, 2) ? parse_json(R"({"number": {"$gt": 0}})") : Document();
    const Document options{{"batchSize", one_in(random, 2) ? Value(100) : Value(10'000)}};
    SetHistory::Read read;
    read.attempt = attempt(run_, activity("a read", kind), [&] {
      client.collection(kDatabase, kCollections[kind])
          .find_each(filter, options, [&read](DocumentView row) {
            read.elements.push_back(row["number"].to_long());
          });
    });
    if (!read.attempt.done()) return false;
    sets_[kind].change([&read](SetHistory& history) { history.reads.push_back(read); });
    return true;
  }

  void increment(Client& client, Random& random) {
    const int index = below(random, kCounters);
    const Document keys = keys_of(index, kCounters);
    const Document filter = one_in(random, 2) ? keys : Document{{"_id", keys["_id"]}};
    const Document update{{"$inc", Document{{"count", 1}}}};
    Collection counters = client.collection(kDatabase, "counters");
    CounterOperation operation{.increments = true};
    operation.attempt = attempt(run_, "sets: an increment", [&] {
      if (one_in(random, 2)) {
        return require_count(counters.update_one(filter, update), "modifiedCount");
      }
      const Document fields{{"update", update}, {"new", true}};
      operation.value = modify(counters, filter, fields)["count"].to_long();
    });
    counters_[index].add(operation);
  }

  // Gives them by _id, or nothing.
  std::vector<Document> read_all(Client& client, const char* name, int count, Attempt& read) {
    std::vector<Document> rows;
    read = attempt(run_, fmt::format("sets: a read of {}", name), [&] {
      rows = client.collection(kDatabase, name).find({}, parse_json(R"({"sort": {"_id": 1}})"));
      if (std::ssize(rows) == count) return;
      fail(ErrorCode::kNoMatchingDocument, "{} rows came, of {}", rows.size(), count);
    });
    if (!read.done()) rows.clear();
    return rows;
  }

  bool read_counters(Client& client) {
    Attempt read;
    std::size_t index = 0;
    for (const Document& row : read_all(client, "counters", kCounters, read)) {
      counters_[index++].add(CounterOperation{read, false, row["count"].to_long()});
    }
    return read.done();
  }

  bool read_sheets(Client& client) {
    SetHistory::Read read;
    std::size_t index = 0;
    for (const Document& row : read_all(client, "sheets", kSheets, read.attempt)) {
      read.elements.clear();
      for (const Element& stamp : Fields(row, "sheet").array("stamps")) {
        read.elements.push_back(stamp.value.to_long());
      }
      sheets_[index++].change([&read](SetHistory& history) { history.reads.push_back(read); });
    }
    return read.attempt.done();
  }

  // While `stamped` has an index, the update moves each document ahead of its own scan.
  void stamp_sheets(Client& client) {
    const std::int64_t number = ++last_number_;
    const Document filter{{"stamped", Document{{"$gte", 0}}}};
    const Document update{{"$push", Document{{"stamps", number}}},
                          {"$inc", Document{{"stamped", 1}}}};
    const Attempt stamping = attempt(run_, "sets: an updateMany", [&] {
      require_count(client.collection(kDatabase, "sheets").update_many(filter, update),
                    "modifiedCount", kSheets);
    });
    for (Shared<SetHistory>& sheet : sheets_) {
      sheet.change([&](SetHistory& history) { history.elements[number].add = stamping; });
    }
  }

  Run& run_;
  std::atomic<std::int64_t> last_number_ = 0;
  std::atomic<std::int64_t> last_claim_ = 0;
  std::array<Shared<SetHistory>, kKinds> sets_;
  std::array<Shared<std::vector<CounterOperation>>, kCounters> counters_;
  std::array<Shared<SetHistory>, kSheets> sheets_;
};

}  // namespace

std::unique_ptr<Workload> make_sets_workload(Run& run, Random&) {
  return std::make_unique<Sets>(run);
}

}  // namespace ostraca::test
