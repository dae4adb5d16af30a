#include "tests/faults/checkers/bank.h"

#include <catch2/catch_test_macros.hpp>

#include "tests/faults/checkers/testing.h"

namespace ostraca::test {
namespace {

using Account = BankHistory::Account;

constexpr Account kPayerBefore{0, 0, 100};
constexpr Account kPayeeBefore{1, 0, 100};
constexpr Account kPayerAfter{0, 1, 70};
constexpr Account kPayeeAfter{1, 1, 130};

BankHistory bank_with(Attempt transfer) {
  return {2, 100, {{transfer, 30, {kPayerAfter, kPayeeAfter}}}};
}

// The audit runs from tick 3 to 4.
std::string judge(Attempt transfer, std::vector<Account> seen) {
  BankHistory history = bank_with(transfer);
  history.audits.push_back({done(3, 4), "a read", std::move(seen)});
  return kinds(check_bank(history));
}

TEST_CASE("an audit sees a transfer that is under way whole or not at all") {
  CHECK(judge(done(1, 5), {kPayerBefore, kPayeeBefore}).empty());
  CHECK(judge(done(1, 5), {kPayeeAfter, kPayerAfter}).empty());
  CHECK(judge(done(1, 5), {kPayerAfter, kPayeeBefore}) == "wrong total");
}

TEST_CASE("an audit can be wrong with the right total") {
  CHECK(judge(done(1, 2), {kPayerBefore, kPayeeBefore}) == "stale read");
  CHECK(judge(failed(1, 2), {kPayerAfter, kPayeeAfter}) == "uncommitted");
  CHECK(judge(done(1, 5), {kPayerBefore, kPayerBefore}) == "not once");
}

TEST_CASE("each transfer starts from what the last one left") {
  BankHistory history = bank_with(done(1, 2));
  const auto followed_by = [&history](Account payer, Account payee) {
    history.transfers.resize(1);
    history.transfers.push_back({done(3, 4), 5, {payer, payee}});
    return kinds(check_bank(history));
  };
  CHECK(followed_by({0, 2, 65}, {1, 2, 135}).empty());
  CHECK(followed_by({0, 1, 95}, {1, 1, 105}) == "lost update");
  CHECK(followed_by({0, 3, 35}, {1, 3, 165}) == "uncommitted");
}

}  // namespace
}  // namespace ostraca::test
