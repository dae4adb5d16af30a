#pragma once

#include <array>

#include "tests/faults/checkers/history.h"

namespace ostraca::test {

// Every write adds one to its account's version, so a version says which writes a read has seen.
struct BankHistory {
  struct Account {
    int id = 0;
    std::int64_t version = 0;
    std::int64_t balance = 0;
  };
  // Its outcome is known.
  struct Transfer {
    Attempt attempt;
    std::int64_t amount = 0;
    std::array<Account, 2> results;  // The payer and the payee, as it left them.
  };
  struct Audit {
    Attempt attempt;
    std::string method;
    std::vector<Account> accounts;
  };

  int accounts = 0;
  std::int64_t opening_balance = 0;
  std::vector<Transfer> transfers;
  std::vector<Audit> audits;
};

// Each committed transfer starts from what the one before it left. An audit has each account once,
// as a committed transfer left it, with all acknowledged before it began, and the right total.
Anomalies check_bank(const BankHistory& history);

}  // namespace ostraca::test
