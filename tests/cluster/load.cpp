#include "tests/cluster/load.h"

#include <algorithm>

namespace ostraca::test {
namespace {

// Leaves the servers some of a small machine, and keeps the collections small.
constexpr std::chrono::milliseconds kPace{1};
// Ends the load even if its case hangs.
constexpr std::chrono::minutes kLongestRun{10};

constexpr int kWriters = 4;
constexpr int kRoundsOfProgress = 20;
constexpr std::int64_t kCounterId = 1'000'000;
constexpr std::int64_t kFirstInsertedId = 2'000'000;

}  // namespace

void expect_equal(std::int64_t found, std::int64_t expected, std::string_view what) {
  if (found == expected) return;
  throw std::logic_error(fmt::format("{}: found {}, expected {}", what, found, expected));
}

Worker::Worker(const Pool& pool, Failures failures, Step step)
    : client_(pool),
      failures_(failures),
      step_(std::move(step)),
      thread_([this](const std::stop_token& stop) {
        try {
          run(stop);
        } catch (const std::exception&) {
          fatal_ = std::current_exception();
          gave_up_ = true;
        }
      }) {}

void Worker::run(const std::stop_token& stop) {
  const Clock::time_point began = Clock::now();
  Clock::time_point last_success = began;
  for (int round = 0; !stop.stop_requested() && Clock::now() < began + kLongestRun; ++round) {
    try {
      step_(client_, round);
      const Clock::time_point now = Clock::now();
      longest_gap_ = std::max<Seconds>(longest_gap_, now - std::exchange(last_success, now));
      ++succeeded_;
    } catch (const Error&) {
      if (failures_ == Failures::kForbidden) throw;
      ++failed_;
    }
    std::this_thread::sleep_for(kPace);
  }
}

void Worker::rethrow() const {
  if (gave_up_) std::rethrow_exception(fatal_);
}

void Worker::await_progress(int rounds) const {
  const int target = succeeded_ + rounds;
  poll_until("a worker to make progress", [&] { return gave_up_ || succeeded_ >= target; });
  rethrow();
}

void Worker::finish() {
  thread_.request_stop();
  thread_.join();
  rethrow();
}

WriteLoad::WriteLoad(const std::string& uri, std::string database, Failures failures)
    : pool_(uri), database_(std::move(database)), ledgers_(kWriters) {
  Client client(pool_);
  Collection collection = client.collection(database_, kCollection);
  for (const std::int64_t id : {-kCounterId, kCounterId}) {
    collection.insert_one(Document{{"_id", id}, {"kind", "counter"}});
  }
  for (int writer = 0; writer < kWriters; ++writer) {
    writers_.emplace_back(pool_, failures,
                          [this, writer](Client& own, int round) { write(own, writer, round); });
  }
  await_progress();
}

void WriteLoad::write(Client& client, int writer, int round) {
  Ledger& ledger = ledgers_[writer];
  Collection collection = client.collection(database_, kCollection);
  const int sign = round % 4 < 2 ? -1 : 1;
  if (round % 2 == 0) {
    const std::int64_t id = sign * (kFirstInsertedId + std::int64_t{round} * kWriters + writer);
    ledger.attempted_ids.insert(id);
    try {
      collection.insert_one(Document{{"_id", id}, {"kind", "inserted"}});
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kDuplicateKey) throw;
      throw std::logic_error(fmt::format("the retry of insert {} ran it again", id));
    }
    ledger.acknowledged_ids.insert(id);
    ++acknowledged_inserts_;
    return;
  }
  // The writers contend for two documents, but each counts in a field of its own.
  ++ledger.attempted_increments;
  const Document result =
      collection.update_one(Document{{"_id", sign * kCounterId}},
                            Document{{"$inc", Document{{fmt::format("w{}", writer), 1}}}});
  expect_equal(result["modifiedCount"].to_long(), 1, "counters changed");
  ++ledger.acknowledged_increments;
}

void WriteLoad::await_progress() const {
  for (const Worker& writer : writers_) writer.await_progress(kRoundsOfProgress);
}

void WriteLoad::finish_and_check() {
  await_progress();
  for (Worker& writer : writers_) writer.finish();
  Client client(pool_);
  Collection collection = client.collection(database_, kCollection);
  check_inserts(collection);
  check_counters(collection);
}

void WriteLoad::check_inserts(Collection& collection) const {
  std::multiset<std::int64_t> found;
  for (const Document& row : collection.find(Document{{"kind", "inserted"}})) {
    found.insert(row["_id"].to_long());
  }
  std::vector<std::int64_t> lost;
  std::vector<std::int64_t> doubled;
  for (const Ledger& ledger : ledgers_) {
    for (const std::int64_t id : ledger.attempted_ids) {
      const std::size_t copies = found.erase(id);
      if (copies == 0 && ledger.acknowledged_ids.contains(id)) lost.push_back(id);
      if (copies > 1) doubled.push_back(id);
    }
  }
  CAPTURE(lost, doubled, found);
  CHECK(lost.empty());
  CHECK(doubled.empty());
  CHECK(found.empty());  // Nobody wrote these.
}

void WriteLoad::check_counters(Collection& collection) const {
  const std::vector<Document> counters = collection.find(Document{{"kind", "counter"}});
  REQUIRE(counters.size() == 2);
  for (int writer = 0; writer < kWriters; ++writer) {
    std::int64_t applied = 0;
    for (const Document& counter : counters) {
      const Value count = counter[fmt::format("w{}", writer)];
      if (count.is_number()) applied += count.to_long();
    }
    CHECK(applied >= ledgers_[writer].acknowledged_increments);
    CHECK(applied <= ledgers_[writer].attempted_increments);
  }
}

void WriteLoad::check_longest_gap(std::string_view event, Seconds limit) const {
  Seconds gap{0};
  int acknowledged = 0;
  int failed = 0;
  for (const Worker& writer : writers_) {
    gap = std::max(gap, writer.longest_gap());
    acknowledged += writer.succeeded();
    failed += writer.failed();
  }
  fmt::print("{}: longest gap {:.2f} s; {} writes acknowledged, {} failed\n", event, gap.count(),
             acknowledged, failed);
  CHECK(gap.count() < limit.count() * kSlowdown);
}

}  // namespace ostraca::test
