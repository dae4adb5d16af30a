#include "tests/faults/workloads/recording.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <thread>

#include "proto/json.h"
#include "tests/support/machine.h"

namespace ostraca::test {
namespace {

constexpr std::chrono::milliseconds kPauseAfterError{10};
constexpr std::chrono::seconds kRecoveryTime{40};

bool commit(Run& run, Session& session, const std::string& activity) {
  bool committed = false;
  insist(fmt::format("the outcome of {}", activity), [&] {
    try {
      session.commit_transaction();
      committed = true;
    } catch (const Error& error) {
      run.note_error(fmt::format("the commit of {}", activity), error);
      if (!has_error_label(error, "TransientTransactionError")) throw;
    }
    return true;
  });
  return committed;
}

}  // namespace

Attempt attempt(Run& run, const std::string& activity, FunctionRef<void()> operation,
                std::initializer_list<ErrorCode> refusals) {
  const Tick start = run.tick();
  try {
    operation();
  } catch (const Error& error) {
    if (std::ranges::count(refusals, error.code()) != 0) {
      run.count(fmt::format("{} was refused with {}", activity, code_name(error.code())));
      return {start, run.tick(), Outcome::kFailed};
    }
    run.note_error(activity, error);
    std::this_thread::sleep_for(kPauseAfterError);
    return {start, run.tick(), Outcome::kUnknown};
  }
  const Tick end = run.tick();
  run.count(activity);
  return {start, end, Outcome::kDone};
}

Attempt transact(Run& run, Client& client, const std::string& activity,
                 FunctionRef<bool(DocumentView)> body) {
  const Tick start = run.tick();
  std::optional<Session> session;
  bool wanted = false;
  try {
    // Not causal, so that only the servers can make it see what went before.
    session = client.start_session(false);
    session->start_transaction();
    wanted = body(session->options());
  } catch (const Error& error) {
    run.note_error(activity, error);
  }
  // The end of a session aborts its transaction.
  if (!wanted || !commit(run, *session, activity)) return {start, run.tick(), Outcome::kFailed};
  const Tick end = run.tick();
  run.count(activity);
  return {start, end, Outcome::kDone};
}

void insist(const std::string& what, FunctionRef<bool()> succeeds) {
  poll_until(what, succeeds, kRecoveryTime);
}

Workload::Actor paced(Run& run, Workload::Actor step, int slowdown) {
  return [&run, step = std::move(step), slowdown](Client& client, Random& random) {
    for (int turn = 1; run.pace(random); ++turn) {
      if (turn % slowdown == 0) step(client, random);
    }
  };
}

Client connect_to(const std::string& host) {
  return Client::direct(host, "connectTimeoutMS=1000&socketTimeoutMS=2000");
}

Document modify(Collection collection, DocumentView filter, DocumentView fields) {
  const Document reply = collection.find_and_modify(filter, fields);
  if (!reply["value"].is_document()) {
    fail(ErrorCode::kNoMatchingDocument, "{} found nothing: {}", to_json(filter), to_json(reply));
  }
  return Document(reply["value"].as_document());
}

void require_count(DocumentView result, const char* field, std::int64_t expected) {
  if (result[field].to_exact_long() == expected) return;
  fail(ErrorCode::kNoMatchingDocument, "{} should be {} in {}", field, expected, to_json(result));
}

Document read_concern(const char* level) { return {{"readConcern", Document{{"level", level}}}}; }

void report(Run& run, const std::string& subject, const Anomalies& anomalies) {
  for (const auto& [kind, detail] : anomalies) {
    run.violation(fmt::format("{}: {}: {}", subject, kind, detail));
  }
}

}  // namespace ostraca::test
