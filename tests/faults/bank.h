#pragma once

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <random>
#include <string>

#include "tests/support/client.h"

// A bank whose books must add up, whatever happens to the cluster under it.
//
// accounts: {_id, bank: 1, balance, version}, sharded on _id. Transfers move money between them.
// cards: {_id, branch, version}, sharded on branch. Each has one owner, who keeps changing its
// branch without naming the old one.
// Every write adds one to its document's version, so a version says which writes a read has seen.
namespace ostraca::test {

inline constexpr const char* kDatabase = "bank";
inline constexpr int kAccounts = 60;
inline constexpr int kCards = 6;
inline constexpr int kChunks = 6;  // Of each collection, evenly over the keys 0 to kAccounts.
inline constexpr std::int64_t kOpeningBalance = 1000;

using Random = std::mt19937_64;
inline int below(Random& random, int limit) { return static_cast<int>(random() % limit); }

// What the clients know. Thread-safe.
class Books {
 public:
  using Versions = std::array<std::atomic<std::int64_t>, kAccounts>;

  // The highest version that a client has been told of.
  Versions acknowledged_accounts{};
  Versions acknowledged_cards{};
  // How many committed transfers touched each account.
  Versions transfers{};
  std::atomic<bool> closing = false;  // Clients finish what they have begun, and return.
  std::atomic<bool> closed = false;   // They all have.

  void count(const std::string& what);
  std::int64_t count_of(const std::string& what);
  void violation(const std::string& what);
  // Counts an error that a fault explains; any other is a violation.
  void note_error(const std::string& activity, const Error& error);
  // Prints the counts, and says whether there was no violation.
  bool report();

 private:
  std::mutex mutex_;
  std::map<std::string, std::int64_t> counts_;
  int violations_ = 0;
};

void open_bank(Client& router, int shards);

// Each runs until the books are closing.
void make_transfers(Client& client, Books& books, Random& random);
void move_cards(Client& client, Books& books, Random& random, int first_card, int cards);
void audit(Client& client, Books& books, Random& random);
void move_chunks(Client& client, Books& books, Random& random, int shards);
// Returns once the books are closed and it has seen every write to the accounts since `start`.
void follow_changes(Client& client, Books& books, ClusterTime start);

// Once the books are closed: each write was applied once, and no lock is left.
void check_final_state(Client& client, Books& books);

}  // namespace ostraca::test
