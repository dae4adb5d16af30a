// Materialized views, each against the same server without one. MongoDB has none, so they run only
// on Ostraca, and the result is a share of that other time.
#include <atomic>

#include "proto/json.h"
#include "tests/bench/data.h"

namespace ostraca::test {
namespace {

constexpr int kManyClients = 32;
constexpr int kBulkClients = 4;
constexpr std::int64_t kBulkBatch = 1000;
constexpr Unit kPercentOfPlain{"% of the plain view's time", false};
constexpr Unit kPercentSlower{"% slower", false};
constexpr Dataset kViewedOrders{"viewed_orders", 1'000'000, stored_order};

constexpr std::string_view kSums = R"({"$group": {"_id": "$store", "orders": {"$sum": 1},
    "revenue": {"$sum": "$cents"}, "weight": {"$avg": "$weight"}}})";
constexpr std::string_view kSumsAndExtremes = R"({"$group": {"_id": "$store", "orders": {"$sum": 1},
    "revenue": {"$sum": "$cents"}, "least": {"$min": "$cents"}, "most": {"$max": "$cents"}}})";
constexpr std::string_view kOneGroup = R"({"$group": {"_id": null, "orders": {"$sum": 1},
    "revenue": {"$sum": "$cents"}, "most": {"$max": "$cents"}}})";

bool has_views(Bench& bench) {
  return bench.client().admin(Document{{"buildInfo", 1}}).has("ostracaVersion");
}

void create_view(Bench& bench, const std::string& name, const std::string& source,
                 std::string_view group, bool materialized = true) {
  bench.client().run(kBenchDatabase, Document{{"create", name},
                                              {"viewOn", source},
                                              {"pipeline", Array{parse_json(group)}},
                                              {"materialized", materialized}});
}

void verify_counted(Bench& bench, const std::string& view, std::int64_t orders) {
  for (const Document& group : bench.collection(view).find()) orders -= group["orders"].to_long();
  verify(orders == 0, "the number of documents in the view");
}

std::optional<Measurement> view_read(Bench& bench) {
  if (!has_views(bench)) return std::nullopt;
  const std::int64_t count = bench.load(kViewedOrders);
  std::vector<std::int64_t> revenue(kStores);
  for (std::int64_t id = 0; id < count; ++id) {
    const Order order(id);
    revenue[order.store] += order.cents;
  }
  const auto time_reads = [&](const std::string& view, bool materialized) {
    create_view(bench, view, kViewedOrders.collection, kSumsAndExtremes, materialized);
    const Timed timed = bench.repeat({view}, [&](Worker& worker) {
      const int store = Order(worker.random_below(count)).store;
      const Document group = worker.collection.find_one(Document{{"_id", store}}).value();
      verify(group["revenue"].to_long() == revenue[store], "a group's sum");
    });
    return timed.measurement;
  };
  const Measurement plain = time_reads("stores_plain", false);
  Measurement kept = time_reads("stores_kept", true);
  kept.value = 100 * kept.p50.value() / plain.p50.value();
  return kept;
}

Timed insert_orders(Bench& bench, const Load& load, std::atomic<std::int64_t>& next) {
  return bench.repeat(load, [&](Worker& worker) {
    const std::int64_t first = next.fetch_add(load.units_per_call);
    if (load.units_per_call == 1) {
      worker.collection.insert_one(Order(first).document(), insert_options());
      return;
    }
    std::vector<Document> batch;
    for (std::int64_t id = first; id < first + load.units_per_call; ++id) {
      batch.push_back(Order(id).document());
    }
    worker.collection.insert_many(batch, bulk_insert_options());
  });
}

template <int kClients, std::int64_t kBatch, const std::string_view& kGroup>
std::optional<Measurement> view_insert(Bench& bench) {
  if (!has_views(bench)) return std::nullopt;
  const std::string name = fmt::format("orders_{}", ObjectId::generate().to_string());
  bench.create(name + "_alone");
  bench.create(name);
  create_view(bench, name + "_view", name, kGroup);
  std::atomic<std::int64_t> next = 0;
  const auto fill = [&](const std::string& collection) {
    return insert_orders(bench, {collection, kClients, kBatch}, next);
  };
  // In this order each has the same share of the compactions that earlier runs leave behind.
  double rate_alone = fill(name + "_alone").measurement.value;
  const Timed first = fill(name);
  Timed viewed = fill(name);
  rate_alone += fill(name + "_alone").measurement.value;
  verify_counted(bench, name + "_view", first.units + viewed.units);
  viewed.measurement.value =
      100 * (rate_alone / (first.measurement.value + viewed.measurement.value) - 1);
  return viewed.measurement;
}

// Nothing is retried, so one write conflict fails the row.
template <bool kInTransactions>
std::optional<Measurement> view_hot_group(Bench& bench) {
  if (!has_views(bench)) return std::nullopt;
  const std::string name = kInTransactions ? "hot_transactions" : "hot_orders";
  bench.create(name);
  create_view(bench, name + "_view", name, kOneGroup);
  std::atomic<std::int64_t> next = 0;
  const Timed timed = bench.repeat({name, kManyClients}, [&next](Worker& worker) {
    const Document order = Order(next++).document();
    if (!kInTransactions) {
      worker.collection.insert_one(order, insert_options());
      return;
    }
    Session session = worker.client.start_session();
    session.start_transaction();
    worker.collection.insert_one(order, session.options(insert_options()));
    session.commit_transaction();
  });
  verify_counted(bench, name + "_view", timed.units);
  return timed.measurement;
}

constexpr Goal kHundredth{.under = 1};
constexpr Goal kLittleSlower{.under = 30};

constexpr Row kRows[] = {
    {"view-read", kPercentOfPlain, kHundredth, kHundredth, view_read},
    {"view-insert", kPercentSlower, kLittleSlower, kLittleSlower,
     view_insert<kManyClients, 1, kSums>},
    {"view-insert-extremes", kPercentSlower, kLittleSlower, kLittleSlower,
     view_insert<kManyClients, 1, kSumsAndExtremes>},
    {"view-bulk-insert", kPercentSlower, kLittleSlower, kLittleSlower,
     view_insert<kBulkClients, kBulkBatch, kSums>},
    {"view-bulk-insert-extremes", kPercentSlower, kLittleSlower, kLittleSlower,
     view_insert<kBulkClients, kBulkBatch, kSumsAndExtremes>},
    {"view-hot-group", kPerSecond, {}, {}, view_hot_group<false>},
    {"view-hot-transactions", kPerSecond, {}, {}, view_hot_group<true>},
};

}  // namespace

std::span<const Row> view_rows() { return kRows; }

}  // namespace ostraca::test
