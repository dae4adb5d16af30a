#include "configsvr/runner.h"

#include "server/log.h"
#include "shard/transaction/sequencer.h"

namespace ostraca::configsvr {
namespace {

constexpr net::Duration kFirstRetryDelay = std::chrono::milliseconds(10);
constexpr net::Duration kLongestRetryDelay = std::chrono::seconds(2);
constexpr net::Duration kRoleCheckPeriod = std::chrono::milliseconds(50);

Error stepped_down() {
  return {ErrorCode::kInterruptedDueToReplStateChange,
          "the config primary stepped down during the operation"};
}

// Repeats `work` until it succeeds or the task is interrupted.
void persist(FunctionRef<void()> work, FunctionRef<void(const Error&)> on_failure) {
  for (net::Duration delay = kFirstRetryDelay;; delay = std::min(2 * delay, kLongestRetryDelay)) {
    try {
      return work();
    } catch (const Error& error) {
      net::check_interrupt();
      on_failure(error);
    }
    net::sleep_for(delay);
  }
}

// How an operation ended, for the client that may be waiting. The first word counts.
class Verdict {
 public:
  void give(const Operation& operation, const Error* obstacle = nullptr) {
    if (given_.is_set()) return;
    prepared_ = operation.prepared;
    failure_ = operation.failure;
    if (!failure_ && obstacle != nullptr) failure_ = *obstacle;
    given_.set();
  }

  Document wait() {
    given_.wait();
    if (failure_) throw Error(*failure_);
    return std::move(prepared_);
  }

 private:
  net::Event given_;
  Document prepared_;
  std::optional<Error> failure_;
};

}  // namespace

// One term as primary.
struct Runner::Reign {
  NameLocks locks;
  net::TaskGroup tasks;
};

struct Runner::Job {
  Job(std::shared_ptr<Reign> owner, std::string_view name, std::vector<std::string> shards)
      : reign(std::move(owner)),
        lock(reign->locks, name, shards),
        operation{.name = std::string(name), .shards = std::move(shards)} {}
  ~Job() {
    const Error cut_short = stepped_down();
    verdict->give(operation, &cut_short);
  }

  std::shared_ptr<Reign> reign;
  NameLocks::Lock lock;
  Operation operation;
  bool resumed = false;
  std::shared_ptr<Verdict> verdict = std::make_shared<Verdict>();
};

std::shared_ptr<Runner::Reign> Runner::await_reign() {
  std::unique_lock lock(mutex_);
  while (!reign_) {
    cluster_.engine.sequencer().require_term();
    crowned_.wait(lock, net::Clock::now() + kRoleCheckPeriod);
  }
  return reign_;
}

Runner::Turn Runner::wait_turn(std::string_view name, std::vector<std::string> shards) {
  return *take_turn(net::kNever, name, std::move(shards));
}

std::optional<Runner::Turn> Runner::try_turn(net::Duration patience, std::string_view name,
                                             std::vector<std::string> shards) {
  return take_turn(net::Clock::now() + patience, name, std::move(shards));
}

bool Runner::wait_for_earlier_changes(net::Duration patience) {
  return await_reign()->locks.outwait(net::Clock::now() + patience);
}

std::optional<Runner::Turn> Runner::take_turn(net::Deadline deadline, std::string_view name,
                                              std::vector<std::string> shards) {
  Turn turn;
  turn.job_ = std::make_shared<Job>(await_reign(), name, std::move(shards));
  if (!turn.job_->lock.wait(deadline)) return std::nullopt;
  // A step-down frees the locks of operations that have not ended.
  cluster_.engine.confirm_primary();
  if (await_reign() != turn.job_->reign) fail(ErrorCode::kNotWritablePrimary, "not primary");
  return turn;
}

Document Runner::run(Turn turn, const OperationKind& kind, Document details) {
  std::shared_ptr<Job> job = std::move(turn.job_);
  job->operation.kind = &kind;
  job->operation.details = std::move(details);
  const std::shared_ptr<Verdict> verdict = job->verdict;
  const std::shared_ptr<Reign> reign = job->reign;
  reign->tasks.spawn(cluster_.loop, [this, job = std::move(job)] { drive(*job); });
  return verdict->wait();
}

void Runner::prepare(Job& job) {
  Operation& operation = job.operation;
  if (job.resumed && !operation.kind->prepare_repeatable) {
    operation.failure = stepped_down();
    return;
  }
  try {
    operation.prepared = operation.kind->prepare(cluster_, operation);
  } catch (const Error& error) {
    net::check_interrupt();
    operation.failure = error;
  }
}

void Runner::commit(Operation& operation) {
  const OperationKind& kind = *operation.kind;
  std::unique_lock lock(shared_commits_, std::defer_lock);
  if (!operation.shards.empty()) lock.lock();
  const CatalogView view = cluster_.catalog();
  edit_catalog(cluster_.engine, [&](CatalogEdit& edit) {
    operation.version = edit.tick();
    kind.commit(edit, view, operation);
    if (kind.logged) edit.set(Table::kChangelog, operation.changelog_entry());
    if (kind.publish != nullptr) {
      edit.set(Table::kOperations, operation.encode());
    } else {
      edit.erase(Table::kOperations, operation.id());
    }
  });
  if (!kind.logged) return;
  log::info("{} of {}: {}", kind.name, operation.name,
            operation.failure ? operation.failure->what() : "done");
}

void Runner::drive(Job& job) {
  Operation& operation = job.operation;
  const OperationKind& kind = *operation.kind;
  const auto report = [&](const Error& error) {
    log::warning("{} of {} is held up: {}", kind.name, operation.name, error.what());
    job.verdict->give(operation, &error);
  };

  if (!job.resumed) {
    // If this step fails, either nothing has happened or the next primary finds the record.
    try {
      operation.fence = cluster_.engine.clock().tick();
      if (kind.prepare == nullptr) {
        commit(operation);
      } else {
        edit_catalog(cluster_.engine,
                     [&](CatalogEdit& edit) { edit.set(Table::kOperations, operation.encode()); });
      }
    } catch (const Error& error) {
      return job.verdict->give(operation, &error);
    }
  }
  if (!operation.version) {
    if (kind.prepare != nullptr) prepare(job);
    persist([&] { commit(operation); }, report);
  }
  if (kind.publish == nullptr) return job.verdict->give(operation);
  persist([&] { kind.publish(cluster_, operation); }, report);
  job.verdict->give(operation);

  // Nobody waits for this commit: whatever depends on it comes later in the log.
  const auto erase_record = [&] {
    Stamp last_write;
    shard::Writer writer(cluster_.engine, last_write);
    writer.run([&] { CatalogEdit(writer).erase(Table::kOperations, operation.id()); });
  };
  persist(erase_record, report);
}

// Operations that were recorded together do not conflict, so each gets its lock at once.
void Runner::resume(const std::shared_ptr<Reign>& reign) {
  for (const Document& stored : cluster_.catalog().find(Table::kOperations)) {
    try {
      Operation operation = Operation::decode(stored, kinds_);
      log::info("Resuming {} of {}", operation.kind->name, operation.name);
      auto job = std::make_shared<Job>(reign, operation.name, operation.shards);
      job->operation = std::move(operation);
      job->resumed = true;
      reign->tasks.spawn(cluster_.loop, [this, job = std::move(job)] { drive(*job); });
    } catch (const Error& error) {
      log::error("Skipping a document of config.operations: {}", error.what());
    }
  }
}

void Runner::lead() {
  const auto reign = std::make_shared<Reign>();
  const auto crown = [this](std::shared_ptr<Reign> next) {
    const std::lock_guard lock(mutex_);
    reign_ = std::move(next);
    crowned_.notify_all();
  };
  try {
    persist(
        [&] {
          edit_catalog(cluster_.engine, [](CatalogEdit& edit) { edit.initialize(); });
          resume(reign);
        },
        [](const Error& error) { log::warning("Cannot open the catalog: {}", error.what()); });
    crown(reign);
    net::Event().wait();  // Until the duty is interrupted.
  } catch (const Error& error) {
    crown(nullptr);
    reign->tasks.stop(error.code());
    throw;
  }
}

}  // namespace ostraca::configsvr
