#include <catch2/catch_test_macros.hpp>
#include <future>
#include <map>
#include <random>
#include <thread>

#include "shard/index/stored_record.h"
#include "shard/storage/store.h"
#include "shard/transaction/ledger.h"
#include "shard/transaction/sequencer.h"
#include "shard/transaction/transaction_table.h"
#include "tests/unit/error_of.h"
#include "tests/unit/shard/indexed_collection.h"

namespace ostraca::shard {
namespace {

using namespace std::chrono_literals;
using test::error_of;
using State = TransactionTable::State;

Document account(int id, Value balance) { return {{"_id", id}, {"n", balance}}; }

// Inserts the document, or replaces the one with its _id. One with only an _id is erased.
void store_document(Writer& writer, const Namespace& name, DocumentView document) {
  const auto collection = writer.open(name).collection;
  const auto id = collection ? find_record_id(writer, *collection, document["_id"]) : std::nullopt;
  const bool erases = document.count() == 1;
  if (!id) {
    if (!erases) insert_document(writer, name, document);
    return;
  }
  std::string value;
  const DocumentView old = lock_record(writer, *collection, *id, value).value();
  if (erases) return erase_document(writer, name, *id, old);
  replace_document(writer, name, *id, old, document);
}

// -1 if there is no such account.
std::int64_t balance_in(const ReadView& view, int id) {
  const Collection& collection = *view.entry.collection;
  const std::optional<RecordId> record = find_record_id(view.snapshot, collection, id);
  RecordReader reader(view.snapshot, collection);
  if (!record || !reader.find(*record)) return -1;
  return reader.whole()["n"].to_long();
}

class Accounts : public test::IndexedCollection {
 public:
  Accounts() { insert({account(1, 10), account(2, 20)}); }

  TransactionId begin(net::Duration lifetime = 1min) {
    const TransactionId id{Uuid::generate(), TxnNumber{1}};
    engine().transactions().start(id, {.lifetime = lifetime})->keep();
    return id;
  }

  void put(const TransactionId& id, DocumentView document) { put(id, name, document); }
  void put(const TransactionId& id, const Namespace& where, DocumentView document) {
    const auto checkout = engine().transactions().resume(id);
    Stamp unused;
    Writer writer(engine(), unused, &checkout->transaction());
    writer.run([&] { store_document(writer, where, document); });
    checkout->keep();
  }

  ReadView view(const TransactionId& id) {
    const auto checkout = engine().transactions().resume(id);
    checkout->keep();
    return checkout->transaction().query_state().view(engine(), name);
  }

  void commit(const TransactionId& id, std::optional<DocumentView> participants = {}) {
    const auto checkout = engine().transactions().end(id);
    if (checkout->state() != State::kOpen) checkout->fail_not_open();
    checkout->finish(State::kCommitted, checkout->transaction().commit(participants));
    engine().wait(checkout->stamp());
  }

  ClusterTime prepare(const TransactionId& id) {
    const auto checkout = engine().transactions().end(id);
    checkout->finish(State::kPrepared, checkout->transaction().prepare({}, 1));
    engine().wait(checkout->stamp());
    return checkout->stamp().time;
  }

  void decide(const TransactionId& id, std::optional<ClusterTime> time) {
    engine().wait(decide_prepared(engine(), id, time));
  }

  State state(const TransactionId& id) { return engine().transactions().end(id)->state(); }
  std::int64_t balance(int id) { return balance_in(read(), id); }
};

template <class Result>
bool is_waiting(const std::future<Result>& task) {
  return task.wait_for(50ms) == std::future_status::timeout;
}

template <class Work>
auto in_background(Work work) {
  return std::async(std::launch::async, std::move(work));
}

TEST_CASE("a transaction reads its own changes, in order, and nobody else does") {
  Accounts accounts;
  accounts.create_index(R"({"key": {"n": 1}, "name": "n"})");
  std::map<int, int> model{{1, 10}, {2, 20}};
  std::mt19937 random(5);
  const TransactionId id = accounts.begin();
  for (int step = 0; step < 600; ++step) {
    const int key = static_cast<int>(random() % 50);
    if (random() % 4 == 0) {
      accounts.put(id, Document{{"_id", key}});
      model.erase(key);
    } else {
      accounts.put(id, account(key, model[key] = step));
    }
    const ReadView view = accounts.view(id);
    std::map<int, int> scanned;
    RecordStream records = find_records(view.snapshot, view.entry.collection, {});
    for (auto batch = records.next(); !batch.empty(); batch = records.next()) {
      for (const Record& record : batch) {
        scanned[record.document["_id"].as_int()] = record.document["n"].as_int();
      }
    }
    REQUIRE(scanned == model);
  }
  CHECK(accounts.balance(1) == 10);
  accounts.commit(id);
  accounts.restart(false);
  for (const auto& [key, balance] : model) CHECK(accounts.balance(key) == balance);
  CHECK(accounts.read().entry.collection->totals->documents == std::ssize(model));
  CHECK(accounts.indexes_are_exact());
  CHECK(accounts.state(id) == State::kCommitted);
}

TEST_CASE("a transaction conflicts with a lock and with a newer version") {
  Accounts accounts;
  const TransactionId id = accounts.begin();
  int key = 1;
  SECTION("another transaction's lock") { accounts.put(accounts.begin(), account(1, 11)); }
  SECTION("an update") { accounts.change(1, account(1, 11)); }
  SECTION("an update that is undone") {
    accounts.change(1, account(1, 11));
    accounts.change(1, account(1, 10));
  }
  SECTION("a delete") { accounts.change(1); }
  SECTION("an insert") { accounts.insert(account(key = 3, 30)); }
  CHECK(error_of([&] { accounts.put(id, account(key, 12)); }) == ErrorCode::kWriteConflict);
  CHECK(accounts.state(id) == State::kAborted);
}

TEST_CASE("a plain writer queues behind a transaction until it ends or expires") {
  Accounts accounts;
  const TransactionId id = accounts.begin(300ms);
  accounts.put(id, account(1, 11));
  auto writer = in_background([&] { accounts.change(1, account(1, 12)); });
  CHECK(is_waiting(writer));
  SECTION("an abort") { accounts.engine().transactions().abort(id, "test"); }
  SECTION("its lifetime") {
    while (is_waiting(writer)) accounts.engine().transactions().sweep();
  }
  writer.get();
  CHECK(accounts.balance(1) == 12);
  CHECK(error_of([&] { accounts.commit(id); }) == ErrorCode::kNoSuchTransaction);
}

TEST_CASE("readers wait only for a prepared transaction that they meet") {
  Accounts accounts;
  Engine& engine = accounts.engine();
  const ReadView before = accounts.read();
  const TransactionId id = accounts.begin();
  accounts.put(id, account(1, 11));
  const ClusterTime prepared = accounts.prepare(id);
  const ClusterTime below_commit = engine.clock().tick();
  const ClusterTime commit_time = engine.clock().tick();
  accounts.change(2, account(2, 21));
  CHECK(engine.closed_time() < prepared);
  CHECK(balance_in(engine.read_at(accounts.name, before.snapshot.time()), 1) == 10);
  CHECK(accounts.balance(2) == 21);

  const ReadView early = engine.read_at(accounts.name, below_commit);
  ReadView early_but_fresh = early;
  early_but_fresh.snapshot.include_late_commits();
  const ReadView late = accounts.read();
  const auto watcher = engine.watch_records(late.entry.collection->table);
  CHECK(watcher->take() == std::vector{RecordId{1}});
  auto reader = in_background([&] { return balance_in(late, 1); });
  CHECK(is_waiting(reader));

  SECTION("a commit takes effect at its own time") {
    accounts.decide(id, commit_time);
    accounts.decide(id, commit_time);
    CHECK(reader.get() == 11);
    CHECK(balance_in(early, 1) == 10);
    CHECK(balance_in(early_but_fresh, 1) == 11);
    CHECK(balance_in(engine.read_at(accounts.name, below_commit), 1) == 10);
    CHECK(balance_in(engine.read_at(accounts.name, commit_time), 1) == 11);
    CHECK(engine.newest_shared_commit() == commit_time);
  }
  SECTION("an abort leaves nothing") {
    accounts.decide(id, std::nullopt);
    CHECK(reader.get() == 10);
    CHECK(balance_in(early_but_fresh, 1) == 10);
  }
  CHECK(engine.closed_time() > commit_time);
}

TEST_CASE("a prepared transaction keeps its changes, locks and record ids across restarts") {
  Accounts accounts;
  const Namespace fresh("test", "fresh");
  const TransactionId id = accounts.begin();
  accounts.put(id, account(1, 11));
  accounts.put(id, fresh, account(1, 1));
  // Enough for several pieces.
  const std::string padding(700'000, 'x');
  for (int key = 3; key < 7; ++key) {
    accounts.put(id, Document{{"_id", key}, {"n", key}, {"padding", padding}});
  }
  accounts.prepare(id);
  const ClusterTime commit_time = accounts.engine().clock().tick();
  SECTION("from the log") { accounts.restart(false); }
  SECTION("from a flush") {
    accounts.restart(true);
    accounts.restart(true);
  }

  CHECK(accounts.state(id) == State::kPrepared);
  accounts.insert(account(7, 70));
  accounts.write([&](Writer& writer) { insert_document(writer, fresh, account(2, 2)); });
  auto writer = in_background([&] { accounts.change(1, account(1, 12)); });
  auto builder = in_background([&] { accounts.create_index(R"({"key": {"n": 1}, "name": "n"})"); });
  CHECK(is_waiting(writer));
  CHECK(is_waiting(builder));
  accounts.decide(id, commit_time);
  writer.get();
  builder.get();

  for (const bool flush : {false, true}) {
    accounts.restart(flush);
    CHECK(accounts.engine().ledger().empty());
    CHECK(accounts.balance(1) == 12);
    CHECK(accounts.balance(3) == 3);
    CHECK(accounts.balance(7) == 70);
    CHECK(balance_in(accounts.engine().read(fresh), 1) == 1);
    CHECK(balance_in(accounts.engine().read(fresh), 2) == 2);
    CHECK(accounts.read().entry.collection->totals->documents == 7);
    CHECK(accounts.indexes_are_exact());
  }
}

TEST_CASE("a restart keeps a coordinator's decision, and aborts what was open") {
  Accounts accounts;
  const TransactionId decided = accounts.begin();
  const TransactionId open = accounts.begin();
  accounts.put(decided, account(1, 11));
  accounts.put(open, account(2, 21));
  accounts.commit(decided, DocumentView());
  const ClusterTime time = accounts.read().snapshot.time();
  for (const bool flush : {false, true}) {
    accounts.restart(flush);
    const Ledger::Entry entry = accounts.engine().ledger().find(decided, Ledger::Stage::kDecided);
    REQUIRE(entry != nullptr);
    CHECK(entry->committed_at == time);
    CHECK(accounts.state(open) == State::kAborted);
    CHECK(accounts.balance(2) == 20);
  }
}

TEST_CASE("a freeze aborts the open transactions and waits for the prepared") {
  Accounts accounts;
  const TransactionId open = accounts.begin();
  const TransactionId prepared = accounts.begin();
  accounts.put(open, account(1, 11));
  accounts.put(prepared, account(2, 21));
  accounts.prepare(prepared);
  auto freezer = in_background([&] {
    accounts.write([&](Writer& writer) { writer.set_placement(accounts.name, {.frozen = true}); });
  });
  while (accounts.engine().transactions().is_open(open)) std::this_thread::sleep_for(10ms);
  CHECK(is_waiting(freezer));
  accounts.decide(prepared, accounts.engine().clock().tick());
  freezer.get();
  CHECK(accounts.balance(1) == 10);
  CHECK(accounts.balance(2) == 21);
}

TEST_CASE("of two that create one collection, the transaction loses") {
  Accounts accounts;
  const Namespace fresh("test", "fresh");
  const TransactionId id = accounts.begin();
  accounts.put(id, fresh, account(1, 1));
  CHECK(accounts.engine().read(fresh).entry.collection == nullptr);
  accounts.write([&](Writer& writer) { insert_document(writer, fresh, account(2, 2)); });
  CHECK(error_of([&] { accounts.commit(id); }) == ErrorCode::kWriteConflict);
  CHECK(balance_in(accounts.engine().read(fresh), 1) == -1);
}

TEST_CASE("steps that were logged without a commit have no effect, and can be discarded") {
  Accounts accounts;
  const TransactionId id{Uuid::generate(), TxnNumber{1}};
  const auto log = [&](const Item& item, std::string_view more = {}) {
    WriteSetBuilder writes;
    writes.add_item(item, more);
    Sequencer& sequencer = accounts.engine().sequencer();
    sequencer.wait(sequencer.stamp(sequencer.term(), {}, {}, writes.seal()).stamp);
  };
  WriteSetBuilder step;
  step.erase(record_key(accounts.read().entry.collection->table, RecordId{1}));
  const StepsHeader header{.term = accounts.engine().sequencer().term()};
  log({ItemKind::kSteps, bytes_of(id), bytes_of(header)}, step.seal().bytes.view());
  accounts.restart(true);
  CHECK(accounts.balance(1) == 10);
  CHECK(accounts.state(id) == State::kAborted);
  CHECK(accounts.engine().ledger().list_unfinished().size() == 1);
  log({ItemKind::kDiscard, bytes_of(id), bytes_of(header.term)});
  accounts.restart(true);
  CHECK(accounts.engine().ledger().empty());
}

TEST_CASE("indexes stay exact when they are built and marked under transactions") {
  Accounts accounts;
  std::atomic<bool> building = true;
  const auto keep_writing = [&](unsigned seed) {
    std::mt19937 random(seed);
    int commits = 0;
    while (building || commits == 0) {
      const ErrorCode code = error_of([&] {
        const TransactionId id = accounts.begin();
        for (int write = 0; write < 3; ++write) {
          const int key = static_cast<int>(random() % 200);
          const int value = static_cast<int>(random() % 10);
          const Document changed{
              {"_id", key}, {"a", value}, {"b", Array{value, key}}, {"c", key * 10 + value}};
          accounts.put(id, value == 0 ? Document{{"_id", key}} : changed);
        }
        if (random() % 2 == 0) return accounts.commit(id);
        accounts.prepare(id);
        accounts.decide(id, accounts.engine().clock().tick());
      });
      if (code == ErrorCode::kOk) ++commits;
      const bool expected = code == ErrorCode::kOk || code == ErrorCode::kWriteConflict ||
                            code == ErrorCode::kLockTimeout;
      if (!expected) return code;
    }
    return ErrorCode::kOk;
  };
  auto first = in_background([&] { return keep_writing(1); });
  auto second = in_background([&] { return keep_writing(2); });
  const ErrorCode built = error_of([&] {
    for (const char* spec :
         {R"({"key": {"a": 1}, "name": "a"})", R"({"key": {"b": 1}, "name": "b"})",
          R"({"key": {"c": 1}, "name": "c", "unique": true, "sparse": true})"}) {
      std::this_thread::sleep_for(60ms);
      accounts.create_index(spec);
    }
  });
  building = false;
  CHECK(built == ErrorCode::kOk);
  CHECK(first.get() == ErrorCode::kOk);
  CHECK(second.get() == ErrorCode::kOk);
  CHECK(accounts.indexes_are_exact());
  CHECK(accounts.read().entry.collection->find_index("b")->is_multikey(0));
}

}  // namespace
}  // namespace ostraca::shard
