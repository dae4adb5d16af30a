#include "tests/faults/checkers/changes.h"

#include <catch2/catch_test_macros.hpp>

#include "tests/faults/checkers/testing.h"

namespace ostraca::test {
namespace {

// A write, a transaction on two documents, a refused write and one that got no answer.
struct Good {
  std::string judge() const { return kinds(check_changes(writes, streams)); }
  std::vector<ChangeEvent>& events() { return streams.front().events; }

  std::vector<MarkedWrite> writes{
      {done(1, 2), {1}}, {done(3, 4), {2, 3}}, {failed(5, 6), {4}}, {unknown(7, 8), {5}}};
  std::vector<ChangeStream> streams{
      {{{1, 100, 1, 10, "a"}, {2, 100, 2, 20, "b"}, {3, 200, 1, 20, "c"}}}};
};

TEST_CASE_METHOD(Good, "a stream may have a write of unknown outcome, but none that failed") {
  CHECK(judge().empty());
  events().push_back({5, 300, 1, 30, "d"});
  CHECK(judge().empty());
  events().back().mark = 4;
  CHECK(judge() == "phantom");
}

TEST_CASE_METHOD(Good, "a stream has all of a transaction, unless it was cut short") {
  events().pop_back();
  CHECK(judge() == "missing");
  writes[1].attempt.outcome = Outcome::kUnknown;
  CHECK(judge() == "missing");
  streams.front().complete = false;
  CHECK(judge().empty());
}

TEST_CASE_METHOD(Good, "a stream repeats no event") {
  events().push_back({3, 200, 1, 20, "c"});
  CHECK(judge() == "duplicate, out of order, wrong version");
}

TEST_CASE_METHOD(Good, "a stream has a document's changes in order") {
  std::swap(events()[0].version, events()[1].version);
  CHECK(judge() == "wrong version");
}

TEST_CASE_METHOD(Good, "a transaction's events share one time, and time never goes back") {
  events().back().time = 21;
  CHECK(judge() == "split transaction");
  events().back().time = 19;
  CHECK(judge() == "out of order, split transaction");
}

TEST_CASE_METHOD(Good, "all streams have one order") {
  streams.push_back(streams.front());
  CHECK(judge().empty());
  std::swap(events()[1], events()[2]);
  std::swap(events()[1].token, events()[2].token);
  CHECK(judge() == "streams differ");
}

}  // namespace
}  // namespace ostraca::test
