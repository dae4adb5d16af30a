// Queries over many documents, from one client. The result is the median time.
#include <algorithm>

#include "proto/json.h"
#include "tests/bench/data.h"

namespace ostraca::test {
namespace {

constexpr std::int64_t kOrdersPerLookup = 100;  // At full scale, 5,000 are joined.

Array parse_pipeline(std::string_view json) {
  const Document parsed = parse_json(fmt::format(R"({{"stages": {}}})", json));
  return Array(Document(parsed["stages"].as_document()));
}

Measurement time_query(Bench& bench, FunctionRef<void(Collection&)> query) {
  Timed timed =
      bench.repeat({kOrders.collection}, [&](Worker& worker) { query(worker.collection); });
  timed.measurement.value = 1000 * timed.measurement.p50.value();
  return timed.measurement;
}

std::optional<Measurement> scan_filter(Bench& bench) {
  const std::int64_t count = bench.load(kOrders);
  std::int64_t expected = 0;
  for (std::int64_t id = 0; id < count; ++id) {
    const Order order(id);
    if (order.status == "paid" && order.cents > 50'000) ++expected;
  }
  const Document filter = parse_json(R"({"status": "paid", "cents": {"$gt": 50000}})");
  return time_query(bench, [&](Collection& orders) {
    verify(orders.count(filter) == expected, "the number of matches");
  });
}

std::optional<Measurement> group(Bench& bench) {
  const std::int64_t count = bench.load(kOrders);
  std::vector<std::int64_t> revenue(kStores);
  for (std::int64_t id = 0; id < count; ++id) {
    const Order order(id);
    revenue[order.store] += order.cents;
  }
  const Array pipeline = parse_pipeline(R"([{"$group": {"_id": "$store", "orders": {"$sum": 1},
      "revenue": {"$sum": "$cents"}, "weight": {"$avg": "$weight"}}}])");
  return time_query(bench, [&](Collection& orders) {
    std::int64_t grouped = 0;
    for (const Document& row : orders.aggregate(pipeline)) {
      verify(row["revenue"].to_long() == revenue.at(row["_id"].to_long()), "a group's sum");
      grouped += row["orders"].to_long();
    }
    verify(grouped == count, "the number of documents grouped");
  });
}

std::optional<Measurement> unwind_top(Bench& bench) {
  const std::int64_t count = bench.load(kOrders);
  std::vector<std::int64_t> sold(kProducts);
  for (std::int64_t id = 0; id < count; ++id) {
    const Order order(id);
    for (const Order::Item& item : order.items) sold[item.product] += item.quantity;
  }
  std::sort(sold.rbegin(), sold.rend());
  sold.resize(10);
  const Array pipeline = parse_pipeline(R"([{"$unwind": "$items"},
      {"$group": {"_id": "$items.product", "sold": {"$sum": "$items.quantity"}}},
      {"$sort": {"sold": -1}}, {"$limit": 10}])");
  return time_query(bench, [&](Collection& orders) {
    std::vector<std::int64_t> top;
    for (const Document& row : orders.aggregate(pipeline)) top.push_back(row["sold"].to_long());
    verify(top == sold, "the best sellers");
  });
}

std::optional<Measurement> lookup(Bench& bench) {
  const std::int64_t customers = bench.load(kCustomers);
  const std::int64_t count = bench.load(kOrders);
  const std::int64_t joined = count / kOrdersPerLookup;
  const Document first_orders{{"_id", Document{{"$lt", joined}}}};
  const Array pipeline{Document{{"$match", first_orders}},
                       parse_json(R"({"$lookup": {"from": "customers", "localField": "customer",
                                                  "foreignField": "_id", "as": "buyer"}})"),
                       parse_json(R"({"$project": {"customer": 1, "score": "$buyer.score"}})")};
  return time_query(bench, [&](Collection& orders) {
    const std::vector<Document> rows = orders.aggregate(pipeline);
    verify(std::ssize(rows) == joined, "the number of documents joined");
    for (const Document& row : rows) {
      const Array expected{score_of(row["customer"].to_long(), customers)};
      verify(row["score"].identical(expected), "the document looked up");
    }
  });
}

constexpr Row kRows[] = {
    {"scan-filter", kMilliseconds, {2}, {2}, scan_filter},
    {"group", kMilliseconds, {5}, {4}, group},
    {"unwind-top", kMilliseconds, {5}, {5}, unwind_top},
    {"lookup", kMilliseconds, {10}, {2}, lookup},
};

}  // namespace

std::span<const Row> analytic_rows() { return kRows; }

}  // namespace ostraca::test
