// Small reads and writes, as an application sends them.
#include <atomic>

#include "proto/json.h"
#include "tests/bench/data.h"

namespace ostraca::test {
namespace {

constexpr int kManyClients = 32;
constexpr int kBulkClients = 4;
constexpr std::int64_t kBulkBatch = 1000;
constexpr std::int64_t kRangeLimit = 20;
constexpr int kTransferClients = 16;
constexpr int kMaxTransferAttempts = 10'000;
constexpr std::int64_t kOpeningBalance = 1000;

template <int Clients>
std::optional<Measurement> point_read(Bench& bench) {
  const std::int64_t count = bench.load(kCustomers);
  const Timed timed = bench.repeat({kCustomers.collection, Clients},
                                   [count](Worker& worker) { read_customer(worker, count); });
  return timed.measurement;
}

template <int Clients>
std::optional<Measurement> insert(Bench& bench) {
  const std::string name = fmt::format("inserted_by_{}", Clients);
  bench.create(name);
  const Timed timed = bench.repeat({name, Clients}, [](Worker& worker) {
    const std::int64_t score = worker.random_below(kCustomers.full_count);
    worker.collection.insert_one(make_customer(ObjectId::generate(), score), insert_options());
  });
  verify(bench.collection(name).count() == timed.units, "the number of documents inserted");
  return timed.measurement;
}

std::optional<Measurement> update(Bench& bench) {
  const std::int64_t count = bench.load(kCustomers);
  const Timed timed = bench.repeat({kCustomers.collection, kManyClients},
                                   [count](Worker& worker) { update_customer(worker, count); });
  return timed.measurement;
}

std::optional<Measurement> index_range(Bench& bench) {
  const std::int64_t count = bench.load(kCustomers);
  bench.create_index(kCustomers.collection, "score", Document{{"score", 1}});
  const Document options{{"sort", Document{{"score", 1}}}, {"limit", kRangeLimit}};
  const Timed timed = bench.repeat({kCustomers.collection, kManyClients}, [&](Worker& worker) {
    const std::int64_t first = worker.random_below(count - kRangeLimit);
    std::int64_t next = first;
    worker.collection.find_each(
        Document{{"score", Document{{"$gte", first}}}}, options,
        [&next](DocumentView row) { verify(row["score"].as_long() == next++, "a range's order"); });
    verify(next == first + kRangeLimit, "a range's length");
  });
  return timed.measurement;
}

std::optional<Measurement> bulk_insert(Bench& bench) {
  bench.create("bulk");
  bench.create_index("bulk", "customer", Document{{"customer", 1}});
  std::atomic<std::int64_t> next = 0;
  const Timed timed = bench.repeat({"bulk", kBulkClients, kBulkBatch}, [&next](Worker& worker) {
    const std::int64_t first = next.fetch_add(kBulkBatch);
    std::vector<Document> batch;
    batch.reserve(kBulkBatch);
    for (std::int64_t i = 0; i < kBulkBatch; ++i) batch.push_back(Order(first + i).document());
    worker.collection.insert_many(batch, bulk_insert_options());
  });
  const Document indexed{{"customer", Document{{"$gte", 0}}}};
  verify(bench.collection("bulk").count(indexed, Document{{"hint", "customer"}}) == timed.units,
         "the number of documents indexed");
  return timed.measurement;
}

std::optional<Measurement> hot_computed(Bench& bench) {
  bench.create("totals");
  Collection totals = bench.collection("totals");
  totals.insert_one(Document{{"_id", 1}, {"count", 0}, {"sum", 0}});
  const Document filter{{"_id", 1}};
  const Array pipeline{
      parse_json(R"({"$set": {"count": {"$add": ["$count", 1]}, "sum": {"$add": ["$sum", 7]}}})"),
      parse_json(R"({"$set": {"average": {"$divide": ["$sum", "$count"]}}})")};
  const Timed timed = bench.repeat({"totals", kManyClients}, [&](Worker& worker) {
    worker.collection.update_one(filter, pipeline.view());
  });
  const Document computed{{"count", timed.units}, {"sum", 7 * timed.units}, {"average", 7}};
  verify(totals.count(computed) == 1, "the totals");
  return timed.measurement;
}

Document stored_account(std::int64_t id, std::int64_t /*count*/) {
  return {{"_id", id}, {"balance", kOpeningBalance}};
}

// As a driver's withTransaction does: false if the whole transaction is to be run again.
bool try_transfer(Worker& worker, Session& session, std::int64_t from, std::int64_t to) {
  const Document options = session.options();
  const auto add = [&](std::int64_t id, int amount) {
    const Document change{{"$inc", Document{{"balance", amount}}}};
    const Document result = worker.collection.update_one(Document{{"_id", id}}, change, options);
    verify(result["modifiedCount"].to_long() == 1, "the number of accounts changed");
  };
  bool committing = false;
  session.start_transaction();
  try {
    add(from, -1);
    add(to, 1);
    committing = true;
    session.commit_transaction();
    return true;
  } catch (const Error& error) {
    if (!committing) session.abort_transaction();
    if (!has_error_label(error, "TransientTransactionError")) throw;
    return false;
  }
}

std::optional<Measurement> transfer(Bench& bench) {
  constexpr Dataset kAccounts{"accounts", 10'000, stored_account};
  const std::int64_t count = bench.load(kAccounts);
  const Timed timed = bench.repeat({kAccounts.collection, kTransferClients}, [&](Worker& worker) {
    const std::int64_t from = worker.random_below(count);
    const std::int64_t to = (from + 1 + worker.random_below(count - 1)) % count;
    Session session = worker.client.start_session();
    for (int attempt = 1; !try_transfer(worker, session, from, to); ++attempt) {
      verify(attempt < kMaxTransferAttempts, "a transfer's progress");
    }
  });
  const Array sum{parse_json(R"({"$group": {"_id": null, "total": {"$sum": "$balance"}}})")};
  const Document total = bench.collection(kAccounts.collection).aggregate(sum).at(0);
  verify(total["total"].to_long() == count * kOpeningBalance, "the total of the accounts");
  return timed.measurement;
}

std::optional<Measurement> create_collections(Bench& bench) {
  const Document document = stored_customer(0, 1);
  std::int64_t next = 0;
  const Timed timed = bench.repeat({"new_0"}, [&](Worker& worker) {
    worker.client.collection(kBenchDatabase, fmt::format("new_{}", next++))
        .insert_one(document, insert_options());
  });
  const Document list{{"listCollections", 1},
                      {"nameOnly", true},
                      {"filter", Document{{"name", Document{{"$regex", "^new_"}}}}}};
  verify(std::ssize(bench.client().drain(kBenchDatabase, list)) == timed.units,
         "the number of collections");
  return timed.measurement;
}

constexpr Row kRows[] = {
    {"point-read", kPerSecond, {8}, {3}, point_read<kManyClients>},
    {"point-read-1", kPerSecond, {4}, {1.5}, point_read<1>},
    {"insert", kPerSecond, {15}, {5}, insert<kManyClients>},
    {"insert-1", kPerSecond, {6}, {4}, insert<1>},
    {"update", kPerSecond, {15}, {5}, update},
    {"index-range", kPerSecond, {5}, {2}, index_range},
    {"bulk-insert", kDocumentsPerSecond, {5}, {3}, bulk_insert},
    {"hot-computed", kPerSecond, {15}, {8}, hot_computed},
    {"transfer", kPerSecond, {15}, {4}, transfer},
    {"create-collections", kPerSecond, {20}, {15}, create_collections},
};

}  // namespace

std::span<const Row> operation_rows() { return kRows; }

}  // namespace ostraca::test
