// Transactions that read lists and append to them, among plain reads and writes.
//
// lists: {_id, slot, list: [{value, padding}]}.
#include "tests/faults/checkers/append.h"

#include <atomic>

#include "proto/fields.h"
#include "tests/faults/workloads/kinds.h"
#include "tests/faults/workloads/recording.h"

namespace ostraca::test {
namespace {

using Step = ListTransaction::Step;

// A few lists, spread over the key space, are in use at a time. Then their neighbours take over,
// which keeps them short.
constexpr int kInUse = 6;
constexpr int kGenerations = 8;
constexpr int kLists = kInUse * kGenerations;
constexpr int kAppendsInGeneration = 600;
// Every third list becomes a long array at its 13th element, and gains a segment with every 25.
constexpr int kPaddedOneIn = 3;
constexpr std::size_t kPaddingBytes = 300;
constexpr int kMostSteps = 4;
constexpr int kAbortOneIn = 12;

Collection lists(Client& client) { return client.collection("append", "lists"); }

int slot_of(int key) { return key * 7 % kLists; }

Document filter_for(int key, Random& random) {
  return {{"_id", key}, {"slot", one_in(random, 4) ? Value() : slot_of(key)}};
}

std::vector<Step> read_lists(Client& client, DocumentView filter, std::size_t expected,
                             DocumentView options) {
  std::vector<Step> steps;
  lists(client).find_each(filter, options, [&steps](DocumentView row) {
    Step& step = steps.emplace_back(Step{.key = row["_id"].as_int()});
    for (const DocumentView element : Fields(row, "row").documents("list")) {
      step.list.push_back(element["value"].to_long());
    }
  });
  if (steps.size() != expected) {
    fail(ErrorCode::kNoMatchingDocument, "{} lists came, of {}", steps.size(), expected);
  }
  return steps;
}

class Lists final : public Workload {
 public:
  explicit Lists(Run& run) : run_(run) {}

  std::vector<Subject> subjects() const override {
    return {{"lists", {"_id", "slot"}, kLists, {"list.value"}}};
  }

  void set_up(Client& client) override {
    std::vector<Document> rows;
    for (int key = 0; key < kLists; ++key) {
      rows.push_back({{"_id", key}, {"slot", slot_of(key)}, {"list", Array{}}});
    }
    lists(client).insert_many(rows);
  }

  std::vector<Actor> actors() override {
    const Actor transactions = paced(run_, std::bind_front(&Lists::run_transaction, this));
    const Actor plain = paced(run_, std::bind_front(&Lists::run_plainly, this));
    return {transactions, transactions, transactions, plain, plain};
  }

  void check(Client& client) override {
    insist("a last read", [&] { return read(client, {}, kLists, true); });
    const RealTime real_time = run_.addresses().sharded() ? RealTime::kByKey : RealTime::kTotal;
    report(run_, "append", check_lists(history_.get(), real_time));
  }

 private:
  int key_in_use(int index) const {
    return index * kGenerations +
           static_cast<int>(last_value_ / kAppendsInGeneration % kGenerations);
  }

  Document all_in_use() const {
    Builder keys;
    for (int index = 0; index < kInUse; ++index) keys.push(key_in_use(index));
    return {{"_id", Document{{"$in", keys.finish_array()}}}};
  }

  // The step is recorded first, since one that gets no answer may still take effect.
  void append(Client& client, Random& random, DocumentView options, std::vector<Step>& steps) {
    const int key = key_in_use(below(random, kInUse));
    const std::int64_t value = ++last_value_;
    steps.push_back({key, value});
    const std::string padding(key / kGenerations % kPaddedOneIn == 0 ? kPaddingBytes : 0, 'x');
    const Document element{{"value", value}, {"padding", padding}};
    const Document push{{"$push", Document{{"list", element}}}};
    require_count(lists(client).update_one(filter_for(key, random), push, options),
                  "modifiedCount");
  }

  void take_step(Client& client, Random& random, DocumentView options, std::vector<Step>& steps) {
    if (one_in(random, 2)) return append(client, random, options, steps);
    const bool all = one_in(random, 5);
    const Document filter =
        all ? all_in_use() : filter_for(key_in_use(below(random, kInUse)), random);
    for (Step& step : read_lists(client, filter, all ? kInUse : 1, options)) {
      steps.push_back(std::move(step));
    }
  }

  void run_transaction(Client& client, Random& random) {
    ListTransaction transaction;
    transaction.attempt =
        transact(run_, client, "append: a transaction", [&](DocumentView options) {
          for (int left = 1 + below(random, kMostSteps); left > 0; --left) {
            take_step(client, random, options, transaction.steps);
          }
          return !one_in(random, kAbortOneIn);
        });
    history_.add(std::move(transaction));
  }

  bool read(Client& client, DocumentView filter, std::size_t expected, bool at_snapshot) {
    const Document options = at_snapshot ? read_concern("snapshot") : Document();
    ListTransaction reading;
    reading.one_snapshot = at_snapshot || expected == 1 || !run_.addresses().sharded();
    reading.attempt =
        attempt(run_, at_snapshot ? "append: a snapshot read" : "append: a plain read",
                [&] { reading.steps = read_lists(client, filter, expected, options); });
    history_.add(reading);
    return reading.attempt.done();
  }

  void run_plainly(Client& client, Random& random) {
    if (one_in(random, 3)) {
      ListTransaction write;
      write.attempt =
          attempt(run_, "append: a plain write", [&] { append(client, random, {}, write.steps); });
      history_.add(std::move(write));
    } else if (one_in(random, 2)) {
      read(client, filter_for(key_in_use(below(random, kInUse)), random), 1, false);
    } else {
      read(client, all_in_use(), kInUse, one_in(random, 3));
    }
  }

  Run& run_;
  std::atomic<std::int64_t> last_value_ = 0;
  Shared<std::vector<ListTransaction>> history_;
};

}  // namespace

std::unique_ptr<Workload> make_append_workload(Run& run, Random&) {
  return std::make_unique<Lists>(run);
}

}  // namespace ostraca::test
