// Transactions like TPC-C's five, in its proportions. Each client has a warehouse of its own, so
// none conflicts and the answers do not depend on timing.
#include <utility>

#include "proto/json.h"
#include "tests/bench/data.h"
#include "tests/bench/survey/case.h"

namespace ostraca::test {
namespace {

constexpr int kWarehouses = 4;
constexpr int kDistricts = 10;
constexpr std::int64_t kTransactions = 200;
constexpr int kRecentOrders = 20;
constexpr int kLowStock = 20;
constexpr char kOrderTable[] = "tpcc_orders";
constexpr char kHistory[] = "tpcc_history";

// Row `id` is number id / kWarehouses of warehouse id % kWarehouses.
Document table_row(std::int64_t id, std::int64_t /*count*/) {
  Dice dice(id);
  return {{"_id", id},
          {"w", id % kWarehouses},
          {"amount", 10 + dice.below(90)},
          {"data", dice.words(20)}};
}

void create_table(Bench& bench, const std::string& name) {
  bench.create(name, Document{{"w", "hashed"}});
}

constexpr Dataset kWarehouseTable{"tpcc_warehouses", 0, table_row, create_table, kWarehouses};
constexpr Dataset kDistrictTable{"tpcc_districts", 0, table_row, create_table,
                                 std::int64_t{kWarehouses} * kDistricts};
constexpr Dataset kCustomerTable{"tpcc_customers", 12'000, table_row, create_table};
constexpr Dataset kStockTable{"tpcc_stock", 20'000, table_row, create_table};

class Terminal {
 public:
  Terminal(Bench& bench, Client& client, Answer& answer, std::int64_t number)
      : bench_(bench), client_(client), answer_(answer), number_(number), dice_(number) {}

  void run() {
    constexpr std::pair<int, void (Terminal::*)()> kUpToPercent[] = {{45, &Terminal::new_order},
                                                                     {88, &Terminal::payment},
                                                                     {92, &Terminal::order_status},
                                                                     {96, &Terminal::delivery},
                                                                     {100, &Terminal::stock_level}};
    const int roll = dice_.below(100);
    const auto* chosen = kUpToPercent;
    while (roll >= chosen->first) ++chosen;
    session_.start_transaction();
    (this->*chosen->second)();
    session_.commit_transaction();
  }

 private:
  Collection table(const char* name) { return client_.collection(kBenchDatabase, name); }
  Document row(std::int64_t id) const { return {{"_id", id}, {"w", warehouse_}}; }

  std::int64_t pick(const Dataset& from) {
    return std::int64_t{dice_.below(bench_.size_of(from) / kWarehouses)} * kWarehouses + warehouse_;
  }

  void read(const Dataset& from, std::int64_t id) {
    answer_.add(table(from.collection).find_one(row(id), options_).value());
  }

  void add(const Dataset& to, std::int64_t id, int amount) {
    const Document change{{"$inc", Document{{"amount", amount}}}};
    table(to.collection).update_one(row(id), change, options_);
  }

  std::vector<Document> orders(DocumentView filter, int direction, int limit) {
    return table(kOrderTable)
        .find(Builder().add("w", warehouse_).add_all(filter).finish(),
              session_.options(
                  Document{{"sort", Document{{"number", direction}}}, {"limit", limit}}));
  }

  void new_order() {
    const std::int64_t district = pick(kDistrictTable);
    const std::int64_t customer = pick(kCustomerTable);
    read(kWarehouseTable, warehouse_);
    read(kCustomerTable, customer);
    add(kDistrictTable, district, 1);
    Builder order;
    order.add_all(row(number_)).add("number", number_).add("district", district);
    order.add("customer", customer).add("open", true).open_array("items");
    for (int lines = 5 + dice_.below(11); lines > 0; --lines) {
      const std::int64_t item = pick(kStockTable);
      read(kStockTable, item);
      add(kStockTable, item, -1 - dice_.below(10));
      order.push(item);
    }
    table(kOrderTable).insert_one(order.close().finish(), options_);
  }

  void payment() {
    const int amount = 1 + dice_.below(5000);
    const std::int64_t customer = pick(kCustomerTable);
    add(kWarehouseTable, warehouse_, amount);
    add(kDistrictTable, pick(kDistrictTable), amount);
    read(kCustomerTable, customer);
    add(kCustomerTable, customer, -amount);
    table(kHistory).insert_one(Builder().add_all(row(number_)).add("amount", amount).finish(),
                               options_);
  }

  void order_status() {
    const std::int64_t customer = pick(kCustomerTable);
    read(kCustomerTable, customer);
    for (const Document& order : orders(Document{{"customer", customer}}, -1, 1))
      answer_.add(order);
  }

  void delivery() {
    const Document close{{"$set", Document{{"open", false}}}};
    for (std::int64_t i = 0; i < kDistricts; ++i) {
      const Document open{{"district", i * kWarehouses + warehouse_}, {"open", true}};
      for (const Document& order : orders(open, 1, 1)) {
        table(kOrderTable).update_one(row(order["_id"].to_long()), close, options_);
        add(kCustomerTable, order["customer"].to_long(), 1);
      }
    }
  }

  void stock_level() {
    Builder items;
    for (const Document& order :
         orders(Document{{"district", pick(kDistrictTable)}}, -1, kRecentOrders)) {
      for (const Element& item : order["items"].as_document()) items.push(item.value);
    }
    const Document low{{"w", warehouse_},
                       {"_id", Document{{"$in", items.finish_array()}}},
                       {"amount", Document{{"$lt", kLowStock}}}};
    answer_.add(table(kStockTable.collection).count(low, options_));
  }

  Bench& bench_;
  Client& client_;
  Answer& answer_;
  std::int64_t number_;
  Dice dice_;
  std::int64_t warehouse_ = number_ % kWarehouses;
  Session session_ = client_.start_session();
  Document options_ = session_.options();
};

Outcome enter_orders(Bench& bench) {
  const Dataset* const tables[] = {&kWarehouseTable, &kDistrictTable, &kCustomerTable,
                                   &kStockTable};
  for (const Dataset* table : tables) bench.load(*table);
  create_table(bench, kHistory);
  create_table(bench, kOrderTable);
  bench.create_index(kOrderTable, "district",
                     parse_json(R"({"w": 1, "district": 1, "number": 1})"));
  bench.create_index(kOrderTable, "customer",
                     parse_json(R"({"w": 1, "customer": 1, "number": 1})"));
  Answer answer;
  const Cost cost = time_writes(bench, {kOrderTable, kWarehouses}, bench.scaled(kTransactions, 50),
                                [&](Worker& worker, std::int64_t number) {
                                  Terminal(bench, worker.client, answer, number).run();
                                });
  for (const Dataset* table : tables) answer.add_collection(bench, table->collection);
  answer.add_collection(bench, kOrderTable);
  return {cost, answer.rows(), answer.digest()};
}

}  // namespace

Case order_entry_case() { return {"tpcc-like", enter_orders}; }

}  // namespace ostraca::test
