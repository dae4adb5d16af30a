// A bank whose books must add up, however they are read.
//
// accounts: {_id, slot, bank: 1, balance, version}. Transfers move money between them.
// cards: {_id, branch, version}. Their shard key, the branch, keeps changing.
#include "tests/faults/checkers/bank.h"

#include <array>

#include "proto/fields.h"
#include "tests/faults/checkers/set.h"
#include "tests/faults/workloads/kinds.h"
#include "tests/faults/workloads/recording.h"

namespace ostraca::test {
namespace {

using Rows = std::vector<Document>;

constexpr const char* kDatabase = "bank";
constexpr int kAccounts = 30;
constexpr int kHalf = kAccounts / 2;
constexpr int kCards = 4;
constexpr std::int64_t kOpeningBalance = 1000;
constexpr int kAbortOneIn = 10;

Collection accounts(Client& client) { return client.collection(kDatabase, "accounts"); }
Collection cards(Client& client) { return client.collection(kDatabase, "cards"); }
Document ids(const char* comparison, int bound) { return {{"_id", Document{{comparison, bound}}}}; }

BankHistory::Account account_in(DocumentView row) {
  return {row["_id"].as_int(), row["version"].to_long(), row["balance"].to_long()};
}

Rows read_plainly(Client& client) { return accounts(client).find(); }

Rows read_in_batches(Client& client) {
  return accounts(client).find({}, Document{{"batchSize", 7}, {"sort", Document{{"balance", 1}}}});
}

Rows read_snapshot(Client& client) { return accounts(client).find({}, read_concern("snapshot")); }

Rows read_linearizably(Client& client) {
  return accounts(client).find({}, read_concern("linearizable"));
}

// The outer part needs one shard, and the inner part all of them.
Rows read_by_union(Client& client) {
  const Document rest{{"coll", "accounts"},
                      {"pipeline", Array{Document{{"$match", ids("$gte", 1)}}}}};
  return accounts(client).aggregate(
      Array{Document{{"$match", Document{{"_id", 0}}}}, Document{{"$unionWith", rest}}});
}

Rows read_by_lookup(Client& client) {
  const Document lookup{
      {"from", "accounts"}, {"localField", "bank"}, {"foreignField", "bank"}, {"as", "all"}};
  const Rows joined = accounts(client).aggregate(
      Array{Document{{"$match", Document{{"_id", 0}}}}, Document{{"$lookup", lookup}}});
  Rows rows;
  for (const Document& outer : joined) {
    rows.push_back(outer);
    for (const DocumentView inner : Fields(outer, "row").documents("all")) {
      if (inner["_id"].to_long() != 0) rows.emplace_back(inner);
    }
  }
  return rows;
}

Rows read_in_transaction(Client& client) {
  Session session = client.start_session(false);
  session.start_transaction();
  Rows rows = accounts(client).find(Document{{"_id", 0}}, session.options());
  const Document lower{{"_id", Document{{"$gt", 0}, {"$lt", kHalf}}}};
  for (const Document& filter : {lower, ids("$gte", kHalf)}) {
    const Document options = session.options(Document{{"batchSize", kHalf / 2}});
    for (Document& row : accounts(client).find(filter, options)) rows.push_back(std::move(row));
  }
  session.commit_transaction();
  return rows;
}

struct Method {
  const char* name;
  Rows (*read)(Client&);
};

constexpr Method kMethods[] = {
    {"bank: a plain read", read_plainly},
    {"bank: a read in batches", read_in_batches},
    {"bank: a snapshot read", read_snapshot},
    {"bank: a linearizable read", read_linearizably},
    {"bank: a $unionWith", read_by_union},
    {"bank: a $lookup", read_by_lookup},
    {"bank: a read in a transaction", read_in_transaction},
};

class Bank final : public Workload {
 public:
  explicit Bank(Run& run) : run_(run) {
    history_.change([](BankHistory& history) { history = {kAccounts, kOpeningBalance}; });
  }

  std::vector<Subject> subjects() const override {
    return {{"accounts", {"_id", "slot"}, kAccounts, {"balance", "bank"}},
            {"cards", {"branch"}, kAccounts, {"version"}}};
  }

  void set_up(Client& client) override {
    Rows rows;
    for (int id = 0; id < kAccounts; ++id) {
      rows.push_back({{"_id", id},
                      {"slot", id * 7 % kAccounts},
                      {"bank", 1},
                      {"balance", kOpeningBalance},
                      {"version", 0}});
    }
    accounts(client).insert_many(rows);
    for (int id = 0; id < kCards; ++id) {
      cards(client).insert_one(
          Document{{"_id", id}, {"branch", id * kAccounts / kCards}, {"version", 0}});
    }
  }

  std::vector<Actor> actors() override {
    const Actor teller = paced(run_, std::bind_front(&Bank::transfer, this));
    const Actor auditor = paced(run_, [this](Client& client, Random& random) {
      if (one_in(random, 6)) read_cards(client);
      audit(client, kMethods[below(random, std::size(kMethods))]);
    });
    return {teller, teller, auditor, auditor,
            [this](Client&, Random& random) { move_cards(random); }};
  }

  void check(Client& client) override {
    insist("a last read", [&] { return audit(client, kMethods[0]) && read_cards(client); });
    report(run_, "bank", check_bank(history_.get()));
    for (int id = 0; id < kCards; ++id) {
      report(run_, fmt::format("card {}", id), check_counter(cards_[id].get()));
    }
  }

 private:
  void transfer(Client& client, Random& random) {
    const int from = below(random, kAccounts);
    const int to = (from + 1 + below(random, kAccounts - 1)) % kAccounts;
    BankHistory::Transfer made{.amount = 1 + below(random, 100)};
    made.attempt = transact(run_, client, "bank: a transfer", [&](DocumentView options) {
      const auto add = [&](int id, std::int64_t amount) {
        const Document update{{"$inc", Document{{"balance", amount}, {"version", 1}}}};
        const Document fields =
            Builder().add("update", update).add("new", true).add_all(options).finish();
        return account_in(modify(accounts(client), Document{{"_id", id}}, fields));
      };
      made.results = {add(from, -made.amount), add(to, made.amount)};
      return !one_in(random, kAbortOneIn);
    });
    history_.change([&made](BankHistory& history) { history.transfers.push_back(made); });
  }

  bool audit(Client& client, const Method& method) {
    BankHistory::Audit audit{.method = method.name};
    audit.attempt = attempt(run_, method.name, [&] {
      for (const Document& row : method.read(client)) audit.accounts.push_back(account_in(row));
    });
    if (!audit.attempt.done()) return false;
    history_.change([&audit](BankHistory& history) { history.audits.push_back(audit); });
    return true;
  }

  bool read_cards(Client& client) {
    Rows rows;
    const Attempt read =
        attempt(run_, "bank: a read of the cards", [&] { rows = cards(client).find(); });
    if (!read.done()) return false;
    std::array<int, kCards> times_seen{};
    for (const Document& row : rows) {
      ++times_seen.at(row["_id"].to_long());
      cards_.at(row["_id"].to_long()).add(CounterOperation{read, false, row["version"].to_long()});
    }
    for (int id = 0; id < kCards; ++id) {
      if (times_seen[id] == 1) continue;
      run_.violation(
          fmt::format("the read {} saw card {} {} times", describe(read), id, times_seen[id]));
    }
    return true;
  }

  // It numbers its own writes, so its session must not go back to a pool that others use.
  void move_cards(Random& random) {
    Client client(run_.addresses().uri);
    std::optional<Session> session;
    insist("a session", [&] { return (session = client.start_session()).has_value(); });
    for (std::int64_t number = 1; run_.pace(random); ++number) {
      const int id = below(random, kCards);
      const Document update{{"$set", Document{{"branch", below(random, kAccounts)}}},
                            {"$inc", Document{{"version", 1}}}};
      const Document command{{"findAndModify", "cards"},
                             {"query", Document{{"_id", id}}},
                             {"update", update},
                             {"new", true},
                             {"txnNumber", number}};
      const Tick start = run_.tick();
      const std::int64_t version = send_until_answered(client, *session, command);
      cards_[id].add(CounterOperation{{start, run_.tick(), Outcome::kDone}, true, version});
      // As if the reply had been lost.
      if (one_in(random, 2) && send_until_answered(client, *session, command) != version) {
        run_.violation(fmt::format("a repeated move of card {} gave no version {}", id, version));
      }
    }
  }

  std::int64_t send_until_answered(Client& client, const Session& session, DocumentView command) {
    Document reply;
    const auto send = [&] {
      reply = client.run(kDatabase, command, ReadPreference::kPrimary, session.options());
    };
    insist("a card to move", [&] { return attempt(run_, "bank: a card's move", send).done(); });
    return Fields(reply, "findAndModify").document("value")["version"].to_long();
  }

  Run& run_;
  Shared<BankHistory> history_;
  std::array<Shared<std::vector<CounterOperation>>, kCards> cards_;
};

}  // namespace

std::unique_ptr<Workload> make_bank_workload(Run& run, Random&) {
  return std::make_unique<Bank>(run);
}

}  // namespace ostraca::test
