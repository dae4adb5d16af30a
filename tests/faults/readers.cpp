#include <thread>

#include "proto/fields.h"
#include "proto/json.h"
#include "tests/faults/bank.h"
#include "tests/support/machine.h"

namespace ostraca::test {
namespace {

using Rows = std::vector<Document>;
using Clock = std::chrono::steady_clock;

constexpr int kHalf = kAccounts / 2;
constexpr std::chrono::milliseconds kPauseAfterError{10};

Collection accounts(Client& client) { return client.collection(kDatabase, "accounts"); }
Document ids(const char* comparison, int bound) { return {{"_id", Document{{comparison, bound}}}}; }

Rows read_plainly(Client& client) { return accounts(client).find(); }

Rows read_in_batches(Client& client) {
  return accounts(client).find({}, Document{{"batchSize", 7}, {"sort", Document{{"balance", 1}}}});
}

Rows read_snapshot(Client& client) {
  return accounts(client).find({}, Document{{"readConcern", Document{{"level", "snapshot"}}}});
}

Rows read_linearizably(Client& client) {
  return accounts(client).find({}, Document{{"readConcern", Document{{"level", "linearizable"}}}});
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

Rows read_cards(Client& client) { return client.collection(kDatabase, "cards").find(); }

struct Audit {
  const char* name;
  Rows (*read)(Client&);
  bool of_cards = false;
};

constexpr Audit kAudits[] = {
    {"a plain read", read_plainly},
    {"a read in batches", read_in_batches},
    {"a snapshot read", read_snapshot},
    {"a linearizable read", read_linearizably},
    {"a $unionWith", read_by_union},
    {"a $lookup", read_by_lookup},
    {"a read in a transaction", read_in_transaction},
    {"a read of the cards", read_cards, true},
};

std::vector<std::int64_t> copy_of(const Books::Versions& versions, int count) {
  return {versions.begin(), versions.begin() + count};
}

// Returns the version of each document.
std::vector<std::int64_t> run_audit(const Audit& audit, Client& client, Books& books) {
  const std::vector<std::int64_t> known = audit.of_cards
                                              ? copy_of(books.acknowledged_cards, kCards)
                                              : copy_of(books.acknowledged_accounts, kAccounts);
  std::vector<std::int64_t> seen(known.size(), -1);
  std::int64_t total = 0;
  for (const Document& row : audit.read(client)) {
    std::int64_t& version = seen.at(row["_id"].to_long());
    if (version >= 0) books.violation(fmt::format("{} saw {} twice", audit.name, describe(row)));
    version = row["version"].to_long();
    if (!audit.of_cards) total += row["balance"].to_long();
  }
  for (std::size_t id = 0; id < known.size(); ++id) {
    if (seen[id] >= known[id]) continue;
    books.violation(fmt::format("{} saw version {} of document {}, after {} was acknowledged",
                                audit.name, seen[id], id, known[id]));
  }
  if (!audit.of_cards && total != kAccounts * kOpeningBalance) {
    books.violation(fmt::format("{} saw a total of {}", audit.name, total));
  }
  books.count(fmt::format("audits by {}", audit.name));
  return seen;
}

// Reads a change stream on the accounts, and opens it again after any error.
class Follower {
 public:
  Follower(Client& client, Books& books, ClusterTime start)
      : client_(client), books_(books), position_{{"startAtOperationTime", start}} {}

  void run() {
    std::optional<Clock::time_point> deadline;
    while (!books_.closed || seen_ != copy_of(books_.transfers, kAccounts)) {
      if (books_.closed && !deadline) deadline = Clock::now() + kPatience / 3;
      if (deadline && Clock::now() > *deadline) {
        return books_.violation("the change stream did not deliver exactly the committed writes");
      }
      try {
        take_batch();
      } catch (const Error& error) {
        books_.note_error("the change stream", error);
        cursor_ = 0;
        std::this_thread::sleep_for(kPauseAfterError);
      }
    }
  }

 private:
  Document next_command() const {
    if (cursor_ != 0) {
      return {{"getMore", cursor_}, {"collection", "accounts"}, {"maxTimeMS", 200}};
    }
    return {{"aggregate", "accounts"},
            {"pipeline", Array{Document{{"$changeStream", position_}}}},
            {"cursor", Document{}}};
  }

  void take_batch() {
    const Document reply =
        client_.run(kDatabase, next_command(), ReadPreference::kPrimary, session_.options());
    for (const Element& event : batch_of(reply)) take(Fields(event.value.as_document(), "event"));
    const Fields cursor(Fields(reply, "reply").document("cursor"), "cursor");
    cursor_ = cursor.integer("id");
    position_ = Document{{"resumeAfter", cursor.document("postBatchResumeToken")}};
  }

  void take(const Fields& event) {
    const std::int64_t id = event.document("documentKey")["_id"].to_long();
    const Fields description(event.document("updateDescription"), "updateDescription");
    const std::int64_t version = description.document("updatedFields")["version"].to_long();
    if (version != seen_.at(id) + 1) {
      books_.violation(fmt::format("the change stream gave version {} of account {} after {}",
                                   version, id, seen_[id]));
    }
    seen_[id] = version;
    books_.count("change events");
  }

  Client& client_;
  Books& books_;
  Session session_ = client_.start_session(false);
  Document position_;
  std::int64_t cursor_ = 0;
  std::vector<std::int64_t> seen_ = std::vector<std::int64_t>(kAccounts);
};

}  // namespace

void audit(Client& client, Books& books, Random& random) {
  while (!books.closing) {
    const Audit& chosen = kAudits[below(random, std::size(kAudits))];
    try {
      run_audit(chosen, client, books);
    } catch (const Error& error) {
      books.note_error(chosen.name, error);
      std::this_thread::sleep_for(kPauseAfterError);
    }
  }
}

void follow_changes(Client& client, Books& books, ClusterTime start) {
  Follower(client, books, start).run();
}

void check_final_state(Client& client, Books& books) {
  std::vector<std::int64_t> versions;
  poll_until("a last read",
             [&] { return !(versions = run_audit(kAudits[0], client, books)).empty(); });
  if (versions != copy_of(books.transfers, kAccounts)) {
    books.violation("the accounts' versions differ from the number of committed transfers");
  }
  // A transaction fails at once on any lock, so only one that meets none gets through.
  poll_until("every lock to be released", [&] {
    Session session = client.start_session();
    session.start_transaction();
    const Document close{{"$set", Document{{"closed", true}}}};
    accounts(client).update_many({}, close, session.options());
    client.collection(kDatabase, "cards").update_many({}, close, session.options());
    session.commit_transaction();
    return true;
  });
}

}  // namespace ostraca::test
