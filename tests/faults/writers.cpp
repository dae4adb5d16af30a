#include <algorithm>
#include <thread>

#include "proto/fields.h"
#include "proto/json.h"
#include "tests/faults/bank.h"
#include "tests/support/machine.h"

namespace ostraca::test {
namespace {

constexpr int kKeysInChunk = kAccounts / kChunks;
constexpr int kAbortOneIn = 10;
constexpr std::chrono::milliseconds kPauseAfterError{5};
constexpr std::chrono::milliseconds kPauseBetweenMoves{250};

std::string shard_name(int index) { return fmt::format("shard{}", index); }

void raise_to(std::atomic<std::int64_t>& known, std::int64_t version) {
  for (std::int64_t seen = known; seen < version;) known.compare_exchange_weak(seen, version);
}

struct Placed {
  std::string ns;
  const char* key;
};

std::array<Placed, 2> placed_collections() {
  return {Placed{fmt::format("{}.accounts", kDatabase), "_id"},
          Placed{fmt::format("{}.cards", kDatabase), "branch"}};
}

void move_chunk(Client& router, const Placed& collection, int chunk, int shard) {
  router.admin(Document{{"moveChunk", collection.ns},
                        {"find", Document{{collection.key, chunk * kKeysInChunk}}},
                        {"to", shard_name(shard)}});
}

// Returns the account's new version.
std::int64_t add(Client& client, const Session& session, int account, int amount) {
  const Document command{
      {"findAndModify", "accounts"},
      {"query", Document{{"_id", account}}},
      {"update", Document{{"$inc", Document{{"balance", amount}, {"version", 1}}}}},
      {"new", true}};
  const Document reply =
      client.run(kDatabase, command, ReadPreference::kPrimary, session.options());
  if (!reply["value"].is_document()) {
    fail(ErrorCode::kNoMatchingDocument, "account {} is missing", account);
  }
  return reply["value"].as_document()["version"].to_long();
}

// Asks until it is known, through whichever router answers, whether the transaction committed.
bool commit(Session& session, Books& books) {
  bool committed = false;
  poll_until("the outcome of a commit", [&] {
    try {
      session.commit_transaction();
      committed = true;
    } catch (const Error& error) {
      books.note_error("a commit", error);
      if (!has_error_label(error, "TransientTransactionError")) throw;
    }
    return true;
  });
  return committed;
}

void transfer(Client& client, Session& session, Books& books, Random& random) {
  const int from = below(random, kAccounts);
  const int to = (from + 1 + below(random, kAccounts - 1)) % kAccounts;
  const int amount = 1 + below(random, 100);
  std::array<std::pair<int, std::int64_t>, 2> versions;
  session.start_transaction();
  try {
    versions[0] = {from, add(client, session, from, -amount)};
    versions[1] = {to, add(client, session, to, amount)};
  } catch (const Error& error) {
    books.note_error("a transfer", error);
    session.abort_transaction();
    std::this_thread::sleep_for(kPauseAfterError);
    return;
  }
  if (below(random, kAbortOneIn) == 0) return session.abort_transaction();
  if (!commit(session, books)) return;
  for (const auto& [account, version] : versions) {
    raise_to(books.acknowledged_accounts[account], version);
    ++books.transfers[account];
  }
  books.count("transfers");
}

}  // namespace

void open_bank(Client& router, int shards) {
  router.admin(Document{{"balancerStop", 1}});
  for (const Placed& collection : placed_collections()) {
    router.admin(
        Document{{"shardCollection", collection.ns}, {"key", Document{{collection.key, 1}}}});
    for (int chunk = 1; chunk < kChunks; ++chunk) {
      const Document middle{{collection.key, chunk * kKeysInChunk}};
      router.admin(Document{{"split", collection.ns}, {"middle", middle}});
    }
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      move_chunk(router, collection, chunk, chunk % shards);
    }
  }
  for (int id = 0; id < kAccounts; ++id) {
    router.collection(kDatabase, "accounts")
        .insert_one(
            Document{{"_id", id}, {"bank", 1}, {"balance", kOpeningBalance}, {"version", 0}});
  }
  for (int id = 0; id < kCards; ++id) {
    router.collection(kDatabase, "cards")
        .insert_one(Document{{"_id", id}, {"branch", id * kKeysInChunk}, {"version", 0}});
  }
}

void make_transfers(Client& client, Books& books, Random& random) {
  Session session = client.start_session();
  while (!books.closing) transfer(client, session, books, random);
}

void move_cards(Client& client, Books& books, Random& random, int first_card, int cards) {
  const Session session = client.start_session();
  for (std::int64_t number = 1; !books.closing; ++number) {
    const int card = first_card + below(random, cards);
    const Document update{{"$set", Document{{"branch", below(random, kAccounts)}}},
                          {"$inc", Document{{"version", 1}}}};
    const Document command{{"findAndModify", "cards"},
                           {"query", Document{{"_id", card}}},
                           {"update", update},
                           {"new", true},
                           {"txnNumber", number}};
    const std::int64_t expected = books.acknowledged_cards[card] + 1;
    // An acknowledged write is sometimes sent again too, as if its reply had been lost.
    for (int sends = 1 + below(random, 2); sends > 0; --sends) {
      Document reply;
      poll_until("a card to move", [&] {
        try {
          reply = client.run(kDatabase, command, ReadPreference::kPrimary, session.options());
        } catch (const Error& error) {
          books.note_error("a card's move", error);
          throw;
        }
        return true;
      });
      const Value moved = reply["value"];
      if (!moved.is_document() || moved.as_document()["version"].to_long() != expected) {
        return books.violation(fmt::format("card {} should have reached version {}: {}", card,
                                           expected, describe(moved)));
      }
      books.acknowledged_cards[card] = expected;
    }
    books.count("card moves");
  }
}

void move_chunks(Client& client, Books& books, Random& random, int shards) {
  while (!books.closing) {
    const Placed collection = placed_collections().at(below(random, 2));
    const int chunk = below(random, kChunks);
    try {
      move_chunk(client, collection, chunk, below(random, shards));
      books.count("chunk moves");
    } catch (const Error& error) {
      // A move may be given up for many reasons; the data must be right all the same.
      books.count(fmt::format("a chunk's move failed with {}", code_name(error.code())));
    }
    std::this_thread::sleep_for(kPauseBetweenMoves);
  }
}

}  // namespace ostraca::test
