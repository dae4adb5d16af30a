#include "tests/bench/data.h"

namespace ostraca::test {
namespace {

// Far more bytes than a compressor's window, so that repeats do not flatter it.
constexpr std::size_t kPrebuiltCustomers = 4096;
constexpr std::int64_t kShufflingPrime = 1'000'000'007;
constexpr std::int64_t kFirstMillis = 1'700'000'000'000;

constexpr std::string_view kSyllables[] = {"an",  "ber", "co",  "da", "el",  "fin", "go", "hal",
                                           "is",  "jun", "ka",  "lo", "mer", "no",  "or", "pra",
                                           "qui", "ro",  "sta", "tu", "ul",  "ven", "wi", "zo"};
constexpr std::string_view kCities[] = {"Athens", "Berlin", "Cairo", "Lima", "Osaka", "São Paulo"};
constexpr std::string_view kStatuses[] = {"open", "paid", "shipped", "returned"};
constexpr std::string_view kChannels[] = {"web", "mobile", "store"};

Document make_profile(std::uint64_t seed) {
  Dice dice(seed);
  const auto login = [&dice] {
    return Document{
        {"at", dice.date()}, {"channel", dice.pick(kChannels)}, {"pages", dice.below(40)}};
  };
  return {
      {"name", dice.words(2)},
      {"email", dice.words(1) + "@example.com"},
      {"phone", fmt::format("+1-555-{:07}", dice.below(10'000'000))},
      {"active", dice.below(10) > 0},
      {"age", 18 + dice.below(70)},
      {"balance", dice.below(1'000'000) / 100.0},
      {"joined", dice.date()},
      {"visits", std::int64_t{dice.below(500)}},
      {"referrer", Value::null()},
      {"address",
       Document{{"street", dice.words(3)},
                {"city", dice.pick(kCities)},
                {"zip", fmt::format("{:05}", dice.below(100'000))},
                {"location", Array{dice.below(18'000) / 100.0, dice.below(9000) / 100.0}}}},
      {"tags", Array{dice.words(1), dice.words(1), dice.words(1), dice.words(1)}},
      {"preferences", Document{{"language", "en"}, {"newsletter", dice.below(2) == 0}}},
      {"logins", Array{login(), login(), login()}},
      {"about", dice.words(36)},
      {"note", dice.words(16)},
  };
}

}  // namespace

Date Dice::date() { return {kFirstMillis + std::int64_t{1000} * below(50'000'000)}; }

std::string Dice::words(int count) {
  std::string text;
  for (int i = 0; i < count; ++i) {
    if (i > 0) text += ' ';
    for (int syllables = 2 + below(2); syllables > 0; --syllables) text += pick(kSyllables);
  }
  return text;
}

Document make_customer(Value id, std::int64_t score) {
  static const std::vector<Document> profiles = [] {
    std::vector<Document> made;
    for (std::size_t i = 0; i < kPrebuiltCustomers; ++i) made.push_back(make_profile(i));
    return made;
  }();
  const Document& profile = profiles[static_cast<std::size_t>(score) % profiles.size()];
  Builder customer;
  customer.reserve(profile.byte_size() + 64);
  return customer.add("_id", id).add("score", score).add_all(profile).finish();
}

std::int64_t score_of(std::int64_t id, std::int64_t count) { return id * kShufflingPrime % count; }

Document stored_customer(std::int64_t id, std::int64_t count) {
  return make_customer(id, score_of(id, count));
}

void read_customer(Worker& worker, std::int64_t count) {
  static const Document options{{"limit", 1}, {"singleBatch", true}};
  const std::int64_t id = worker.random_below(count);
  std::int64_t score = -1;
  worker.collection.find_each(Document{{"_id", id}}, options,
                              [&score](DocumentView row) { score = row["score"].as_long(); });
  verify(score == score_of(id, count), "the document read");
}

void update_customer(Worker& worker, std::int64_t count) {
  const Document filter{{"_id", worker.random_below(count)}};
  // A value never written before, so that no update is a no-op.
  const Document change{{"$set", Document{{"visits", static_cast<std::int64_t>(worker.seed)}}}};
  const Document result = worker.collection.update_one(filter, change);
  verify(result["modifiedCount"].to_long() == 1, "the number of documents updated");
}

Order::Order(std::int64_t number) : id(number) {
  Dice dice(static_cast<std::uint64_t>(number));
  customer = dice.below(kCustomers.full_count);
  store = dice.below(kStores);
  status = dice.pick(kStatuses);
  for (Item& item : items) {
    item = {dice.below(kProducts), 1 + dice.below(5), 100 + dice.below(10'000)};
    cents += item.quantity * item.cents;
  }
}

Document Order::document() const {
  Dice dice(~static_cast<std::uint64_t>(id));
  Builder order;
  order.reserve(512);
  order.add("_id", id).add("customer", customer).add("store", store).add("status", status);
  order.add("placed", dice.date()).add("channel", dice.pick(kChannels));
  order.open_document("ship").add("city", dice.pick(kCities));
  order.add("express", dice.below(4) == 0).close();
  order.open_array("items");
  for (const Item& item : items) {
    order.push_document().add("product", item.product).add("quantity", item.quantity);
    order.add("cents", item.cents).close();
  }
  return order.close().add("cents", cents).add("weight", dice.below(2000) / 100.0).finish();
}

Document stored_order(std::int64_t id, std::int64_t count) {
  Order order(id);
  // At any scale, the customer exists.
  const std::int64_t customers = count * kCustomers.full_count / kOrders.full_count;
  order.customer %= customers;
  return order.document();
}

}  // namespace ostraca::test
