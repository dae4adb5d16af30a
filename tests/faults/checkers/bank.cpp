#include "tests/faults/checkers/bank.h"

#include <map>

namespace ostraca::test {
namespace {

struct Entry {
  std::int64_t change = 0;
  std::int64_t balance = 0;
  Tick acknowledged = 0;
};

using Ledger = std::map<std::int64_t, Entry>;  // Of one account, by version.

std::vector<Ledger> make_ledgers(const BankHistory& history, Anomalies& anomalies) {
  std::vector<Ledger> ledgers(history.accounts, {{0, {.balance = history.opening_balance}}});
  for (const auto& [attempt, amount, results] : history.transfers) {
    if (!attempt.done()) continue;
    std::int64_t change = -amount;
    for (const auto& [id, version, balance] : results) {
      if (!ledgers.at(id).emplace(version, Entry{change, balance, attempt.end}).second) {
        anomalies.add("lost update", "two transfers made version {} of account {}", version, id);
      }
      change = amount;
    }
  }
  return ledgers;
}

void check_ledger(int id, const Ledger& ledger, Anomalies& anomalies) {
  for (const auto& [version, entry] : ledger) {
    if (version == 0) continue;
    const auto before = ledger.find(version - 1);
    if (before != ledger.end() && before->second.balance + entry.change == entry.balance) continue;
    anomalies.add("uncommitted", "version {} of account {} follows from no committed transfer",
                  version, id);
  }
}

void check_audit(const BankHistory& history, const std::vector<Ledger>& ledgers,
                 const BankHistory::Audit& audit, Anomalies& anomalies) {
  const std::string who = fmt::format("{} {}", audit.method, describe(audit.attempt));
  std::vector<int> times_seen(history.accounts);
  std::int64_t total = 0;
  for (const auto& [id, version, balance] : audit.accounts) {
    ++times_seen.at(id);
    total += balance;
    const Ledger& ledger = ledgers[id];
    const auto entry = ledger.find(version);
    const auto next = ledger.upper_bound(version);
    if (entry == ledger.end() || entry->second.balance != balance) {
      anomalies.add("uncommitted", "{} saw {} in version {} of account {}", who, balance, version,
                    id);
    } else if (next != ledger.end() && next->second.acknowledged < audit.attempt.start) {
      anomalies.add("stale read", "{} saw version {} of account {}, replaced by {}", who, version,
                    id, next->second.acknowledged);
    }
  }
  for (int id = 0; id < history.accounts; ++id) {
    if (times_seen[id] == 1) continue;
    anomalies.add("not once", "{} saw account {} {} times", who, id, times_seen[id]);
  }
  if (total != history.accounts * history.opening_balance) {
    anomalies.add("wrong total", "{} saw {}", who, total);
  }
}

}  // namespace

Anomalies check_bank(const BankHistory& history) {
  Anomalies anomalies;
  const std::vector<Ledger> ledgers = make_ledgers(history, anomalies);
  for (int id = 0; id < history.accounts; ++id) check_ledger(id, ledgers[id], anomalies);
  for (const auto& audit : history.audits) check_audit(history, ledgers, audit, anomalies);
  return anomalies;
}

}  // namespace ostraca::test
