#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "proto/document.h"
#include "proto/function_ref.h"
#include "server/net/task.h"

// Faults that a test asks for with configureFailPoint. That command exists only under
// --setParameter enableTestCommands=1. The names and options are those that the drivers'
// specification tests use.
namespace ostraca {

class Arguments;
class Context;

// Thread-safe. While it is off, asking it costs one relaxed load.
class FailPoint {
 public:
  bool is_on() const { return on_.load(std::memory_order_relaxed); }
  // Its data, if it fires now. A call whose data `applies` rejects does not count.
  std::optional<Document> fire(FunctionRef<bool(DocumentView)> applies);
  std::optional<Document> fire();

  // `mode` is "off", "alwaysOn", {times}, {skip} or {activationProbability}. Returns how often it
  // has fired so far.
  std::int64_t configure(Value mode, DocumentView data);

 private:
  struct Mode {
    std::int64_t skips = 0;
    std::int64_t times = INT64_MAX;
    double probability = 1;
  };

  static Mode parse_mode(Value mode);

  std::atomic<bool> on_ = false;
  std::mutex mutex_;
  Mode mode_;
  Document data_;
  std::int64_t hits_ = 0;
};

// Each is called where its fault strikes. It may throw, sleep, or set Context::hang_up.
namespace fail_points {

// failCommand.
void before_command(Context& context, const Arguments& args);
// onPrimaryTransactionalWrite: a statement of a retryable write is about to change a document.
void before_retryable_change(Context& context);
// failGetMoreAfterCursorCheckout.
void after_cursor_checkout(Context& context);
// pauseResharding: an operation that copies whole collections has reached a phase. It stays there
// while the fail point is on, unless `check` throws.
void at_resharding_phase(std::string_view phase, FunctionRef<void()> check);
// pauseMigration: likewise for the move of a range.
void at_migration_phase(std::string_view phase);
// stopReplProducer: a secondary has been sent entries, and is to act as if they had been lost.
bool drops_log_entries();
// rsSyncApplyStop: a member is about to apply entries, and waits while the fail point is on.
void before_applying();
// maxTimeAlwaysTimeOut and maxTimeNeverTimeOut: the deadline for a maxTimeMS.
net::Deadline deadline_for(net::Deadline began, net::Duration limit);

}  // namespace fail_points
}  // namespace ostraca
