// Random pipelines under random histories: a materialized view always reads as its plain twin.
#include <catch2/generators/catch_generators_range.hpp>
#include <future>

#include "tests/cluster/phase_pause.h"
#include "tests/cluster/seeds.h"
#include "tests/cluster/view_dice.h"
#include "tests/cluster/view_twins.h"

namespace ostraca::test {
namespace {

constexpr int kViews = 5;
constexpr ErrorCode kDividesByZero = ErrorCode::kBadValue;

class History {
 public:
  using Event = void (History::*)();

  // With `one_order`, scans meet the documents in the order of their insertion.
  History(Deployment& deployment, int seed, bool one_order)
      : deployment_(deployment),
        client_(deployment.client()),
        dice_(static_cast<std::uint64_t>(seed), one_order),
        one_order_(one_order) {}

  void create_collection() {
    const Document index = parse_json(R"({"key": {"t": 1}, "name": "t", "expireAfterSeconds": 0})");
    client_.run(database_, Document{{"createIndexes", kCollection}, {"indexes", Array{index}}});
  }
  void create_sharded_collection() {
    shard_at_zero(client_, database_);
    create_collection();
  }

  void create_series() {
    is_series_ = true;
    client_.run(database_, parse_json(R"({"create": "c", "expireAfterSeconds": 0,
                                          "timeseries": {"timeField": "t", "metaField": "m"}})"));
  }
  void create_sharded_series() {
    client_.admin(Document{{"enableSharding", database_}, {"primaryShard", "shard0"}});
    create_series();
    client_.admin(Document{{"shardCollection", ns_}, {"key", Document{{"m", 1}}}});
    client_.admin(Document{{"split", ns_}, {"middle", Document{{"m", 1}}}});
    client_.admin(Document{{"moveChunk", ns_}, {"find", Document{{"m", 1}}}, {"to", "shard1"}});
  }

  // Half the views are there from the start, and the rest are built over what has come by then.
  // Between writes it has each of the `events` once, in any order.
  void run(std::vector<Event> events) {
    while (views_.size() < kViews / 2) add_view();
    events.insert(events.end(), kViews - views_.size(), &History::add_view);
    while (!events.empty()) {
      write({});
      check();
      const auto event = events.begin() + dice_.below(static_cast<int>(events.size()));
      (this->**event)();
      events.erase(event);
      check();
    }
    collection_.delete_many({});
    for (const ViewTwins& view : views_)
      CHECK(client_.collection(database_, view.name()).count() == 0);
  }

  void commit() { transact(&Session::commit_transaction); }
  void abort() { transact(&Session::abort_transaction); }

  void seal() { client_.run(database_, Document{{"compact", kCollection}}); }

  void expire() {
    const Document past{{"t", Date{1000}}};
    update(dice_.some_documents(), Document{{"$set", past}}, {});
    poll_until("the expiry", [&] { return collection_.count(past) == 0; });
  }

  void restart() {
    deployment_.kill_all();
    deployment_.start_all();
    await_service();
  }

  // Reads and writes go on while the recipient holds documents that it does not own.
  void migrate() {
    const Document entry =
        client_.collection("config", "collections").find_one(Document{{"_id", ns_}}).value();
    const auto chunks =
        client_.collection("config", "chunks").find(Document{{"uuid", entry["uuid"]}});
    const Document& chunk = chunks.at(dice_.below(static_cast<int>(chunks.size())));
    const int recipient = chunk["shard"].identical("shard0") ? 1 : 0;
    const Document move{{"moveChunk", ns_},
                        {"bounds", Array{chunk["min"], chunk["max"]}},
                        {"to", fmt::format("shard{}", recipient)}};
    std::future<void> moved;
    {
      const PhasePause pause(cluster().shard(recipient).primary(), "copying");
      moved = std::async(std::launch::async, [&] { deployment_.client().admin(move); });
      pause.await_hit();
      check();
      write({});
      check();
    }
    moved.get();
  }

  void reshard() {
    client_.admin(Document{
        {"reshardCollection", ns_},
        {"key", Document{{is_series_ ? "m" : "s", dice_.below(2) == 0 ? Value("hashed") : 1}}},
        {"forceRedistribution", true},
        {"numInitialChunks", 2}});
  }

  void move_primary() { client_.admin(Document{{"movePrimary", database_}, {"to", "shard1"}}); }

  void fail_over() {
    cluster().shard(dice_.below(2)).primary().kill();
    await_service();
    write({});
    heal(cluster());
  }

 private:
  Cluster& cluster() { return dynamic_cast<Cluster&>(deployment_); }

  void await_service() {
    poll_until("a primary", [this] { return collection_.count() >= 0; });
  }

  void add_view() {
    views_.emplace_back(client_, database_, fmt::format("view{}", views_.size()), dice_.pipeline(),
                        dice_.below(4) == 0);
  }

  // A time series takes such an update only for one measurement at a time.
  void update(DocumentView filter, DocumentView change, DocumentView options) {
    if (!is_series_) {
      collection_.update_many(filter, change, options);
      return;
    }
    for (const Document& found : collection_.find(filter, options)) {
      collection_.update_one(Document{{"m", found["m"]}, {"u", found["u"]}}, change, options);
    }
  }

  void write(DocumentView options) {
    std::vector<Document> batch(1 + dice_.below(25));
    for (Document& document : batch) document = dice_.document();
    collection_.insert_many(batch, options);
    for (int left = dice_.below(4); left > 0; --left) {
      const Document filter = dice_.some_documents();
      update(filter, dice_.update(), options);
    }
    if (dice_.below(2) == 0) collection_.delete_many(dice_.some_documents(), options);
  }

  // An error would end the transaction, so it first deletes what divides by zero.
  void transact(void (Session::*end)()) {
    if (is_series_) seal();  // Or sealing might change a series that the transaction then cannot.
    Session session = client_.start_session();
    session.start_transaction();
    const Document options = session.options();
    write(options);
    write(options);
    check();
    collection_.delete_many(Document{{"d", 0}}, options);
    for (const ViewTwins& view : views_) {
      REQUIRE(view.check_equal({}, options, one_order_) == ErrorCode::kOk);
    }
    (session.*end)();
  }

  void check() {
    for (const ViewTwins& view : views_) {
      const ErrorCode code = view.check_equal({}, {}, one_order_);
      REQUIRE(view.check_equal(dice_.some_groups(), {}, one_order_) == code);
      if (code == kDividesByZero) continue;
      REQUIRE(code == ErrorCode::kOk);
      REQUIRE(view.reads_kept_groups());
    }
  }

  Deployment& deployment_;
  Client client_;
  const std::string database_ = new_database();
  const std::string ns_ = database_ + "." + kCollection;
  Collection collection_ = client_.collection(database_, kCollection);
  ViewDice dice_;
  bool one_order_;
  bool is_series_ = false;
  std::vector<ViewTwins> views_;
};

TEST_CASE("a materialized view equals its twin on one member", "[views]") {
  const int seed = GENERATE(range(0, seeds(6)));
  CAPTURE(seed);
  History history(shared_single(), seed, true);
  history.create_collection();
  std::vector<History::Event> events{&History::commit, &History::commit, &History::abort};
  if (seed % 3 == 0) events.push_back(&History::expire);
  if (seed % 3 == 1) events.push_back(&History::restart);
  history.run(events);
}

TEST_CASE("a materialized view equals its twin in a cluster", "[views]") {
  const int seed = GENERATE(range(100, 100 + seeds(2)));
  CAPTURE(seed);
  History history(shared_cluster(), seed, false);
  history.create_sharded_collection();
  history.run({&History::commit, &History::abort, &History::expire, &History::migrate,
               &History::migrate, &History::reshard, &History::move_primary, &History::fail_over});
}

TEST_CASE("a materialized view of a time series equals its twin", "[views]") {
  const int seed = GENERATE(range(200, 200 + seeds(3)));
  CAPTURE(seed);
  History history(shared_single(), seed, false);
  history.create_series();
  history.run({&History::commit, &History::abort, &History::seal, &History::seal,
               seed % 2 == 0 ? &History::expire : &History::restart});
}

TEST_CASE("a materialized view of a sharded time series equals its twin", "[views]") {
  const int seed = GENERATE(range(300, 300 + seeds(1)));
  CAPTURE(seed);
  History history(shared_cluster(), seed, false);
  history.create_sharded_series();
  history.run({&History::commit, &History::abort, &History::expire, &History::seal,
               &History::migrate, &History::migrate, &History::reshard, &History::fail_over});
}

}  // namespace
}  // namespace ostraca::test
