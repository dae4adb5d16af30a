#include <boost/intrusive/list.hpp>
#include <condition_variable>
#include <deque>
#include <exception>
#include <list>
#include <optional>
#include <thread>

#include "proto/error.h"
#include "server/log.h"
#include "server/net/runtime.h"
#include "server/net/stall.h"
#include "server/net/sync.h"
#include "server/net/task_tag.h"

// The three ways to run work in another task: TaskGroup, run_concurrently and run_blocking.
namespace ostraca::net {
namespace {

using Action = std::function<void()>;

// The workers mostly wait for the disk, so there are more of them than cores.
constexpr unsigned kWorkersPerCore = 4;
constexpr std::size_t kMaxStalledWorkers = 512;

thread_local bool is_worker = false;

// Tasks that are stopped and awaited together. Thread-safe.
class Children : public Supervisor {
 public:
  virtual ~Children() = default;

  // Counts a task that is about to start. Each is followed by supervise() or withdraw().
  void expect() {
    const std::lock_guard lock(mutex_);
    ++expected_;
  }

  bool expect_unless_stopped() {
    const std::lock_guard lock(mutex_);
    if (is_stopped()) return false;
    ++expected_;
    return true;
  }

  void withdraw() {
    const std::lock_guard lock(mutex_);
    count_out();
  }

  void supervise(Action& body) noexcept final {
    Child child;
    std::unique_lock lock(mutex_);
    // Fibers and workers are reused, so they still hold what their last work was told.
    child.task.interrupt_reason.store(ErrorCode::kOk, std::memory_order_relaxed);
    child.task.stop_reason.store(stop_reason_, std::memory_order_relaxed);
    running_.push_back(child);
    lock.unlock();

    run(body);
    body = nullptr;  // The owner may free what the body refers to as soon as the count drops.

    lock.lock();
    running_.erase(running_.iterator_to(child));
    count_out();
  }

  void stop(ErrorCode reason) {
    const std::lock_guard lock(mutex_);
    stop_reason_ = reason;
    for (const Child& child : running_) {
      child.task.stop_reason = reason;
      child.task.unpark();
    }
  }

  bool is_stopped() const { return stop_reason_ != ErrorCode::kOk; }

  void wait() {
    std::unique_lock lock(mutex_);
    ended_.wait_for(lock, [this] { return expected_ == 0; });
  }

  void wait_uninterruptibly() {
    std::unique_lock lock(mutex_);
    while (expected_ > 0) ended_.wait_uninterruptibly(lock);
  }

 private:
  struct Child : boost::intrusive::list_base_hook<> {
    Task& task = current_task();
  };

  virtual void run(const Action& body) = 0;

  void count_out() {
    if (--expected_ == 0) ended_.notify_all();
  }

  std::mutex mutex_;
  Condition ended_;
  boost::intrusive::list<Child> running_;
  std::size_t expected_ = 0;
  std::atomic<ErrorCode> stop_reason_ = ErrorCode::kOk;
};

// Children that do part of the current task's work, under its time limit and interruption.
class Delegates final : public Children {
 public:
  Delegates() : limit_(current_task().limit), limit_reason_(current_task().limit_reason) {
    const ErrorCode reason = current_task().interruption();
    if (reason != ErrorCode::kOk) stop(reason);
  }

  void run(const Action& body) override {
    try {
      const TimeLimit limit(limit_, limit_reason_);
      const TaskTag tag(tag_);
      body();
    } catch (...) {
      note_failure();
    }
  }

  // From a catch block.
  void note_failure() {
    if (!failed_.exchange(true)) failure_ = std::current_exception();
  }

  // Waits for all of them, whatever happens, since they use the caller's stack.
  void join() {
    try {
      wait();
    } catch (const Error& interruption) {
      stop(interruption.code());
      wait_uninterruptibly();
    }
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  Deadline limit_;
  ErrorCode limit_reason_;
  std::string_view tag_ = TaskTag::current();
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
};

// Threads for run_blocking(), started as they are needed. The queue is bounded by the number of
// fibers, since each waits for its job.
class WorkerPool {
 public:
  // Never destroyed, so that its threads need not be stopped before the process exits.
  static WorkerPool& instance() {
    static auto* const pool = new WorkerPool();
    return *pool;
  }

  void submit(Children& owner, Action body) {
    std::unique_lock lock(mutex_);
    if (jobs_.size() >= idle_workers_) add_worker();
    owner.expect();
    jobs_.push_back({&owner, std::move(body)});
    lock.unlock();
    has_jobs_.notify_one();
  }

  void begin_stall() {
    const std::lock_guard lock(mutex_);
    if (stalled_workers_ == kMaxStalledWorkers) {
      fail(ErrorCode::kExceededTimeLimit, "{} operations are already waiting", kMaxStalledWorkers);
    }
    ++stalled_workers_;
    if (jobs_.size() > idle_workers_) add_worker();
  }

  void end_stall() {
    const std::lock_guard lock(mutex_);
    --stalled_workers_;
  }

 private:
  struct Job {
    Supervisor* owner;
    Action body;
  };

  void add_worker() {
    if (workers_ >= max_workers_ + stalled_workers_) return;
    std::thread([this] { work(); }).detach();
    ++workers_;
  }

  // Empty if this thread is to end, since a stall that it stood in for is over.
  std::optional<Job> next_job() {
    std::unique_lock lock(mutex_);
    if (workers_ > max_workers_ + stalled_workers_) {
      --workers_;
      return std::nullopt;
    }
    ++idle_workers_;
    has_jobs_.wait(lock, [this] { return !jobs_.empty(); });
    --idle_workers_;
    Job job = std::move(jobs_.front());
    jobs_.pop_front();
    return job;
  }

  void work() {
    name_this_thread("worker");
    is_worker = true;
    while (std::optional<Job> job = next_job()) job->owner->supervise(job->body);
  }

  const std::size_t max_workers_ =
      std::size_t{kWorkersPerCore} * std::max(1U, std::thread::hardware_concurrency());
  std::mutex mutex_;
  std::condition_variable has_jobs_;
  std::deque<Job> jobs_;
  std::size_t workers_ = 0;
  std::size_t idle_workers_ = 0;
  std::size_t stalled_workers_ = 0;
};

}  // namespace

struct TaskGroup::Impl final : Children {
  struct Thread {
    std::atomic<bool> ended = false;
    std::jthread thread;
  };

  void run(const Action& body) override {
    try {
      body();
    } catch (const Error& error) {
      if (is_stopped()) return;
      log::error("a background task failed: {}: {}", code_name(error.code()), error.what());
    }
  }

  // On the fiber's loop.
  void start(Action body) {
    try {
      start_fiber(*this, std::move(body));
    } catch (const std::bad_alloc&) {
      log::error("a task was dropped, since there is no memory for its stack");
      withdraw();
    }
  }

  std::mutex threads_mutex;
  std::list<Thread> threads;
};

TaskGroup::TaskGroup() : impl_(std::make_unique<Impl>()) {}
TaskGroup::~TaskGroup() { stop(); }

bool TaskGroup::spawn(Loop& loop, std::function<void()> body) {
  if (!impl_->expect_unless_stopped()) return false;
  if (Loop::current() == &loop) {
    impl_->start(std::move(body));
  } else {
    loop.post([impl = impl_.get(), body = std::move(body)]() mutable {
      impl->start(std::exchange(body, nullptr));
    });
  }
  return true;
}

bool TaskGroup::spawn_thread(std::string name, std::function<void()> body) {
  Impl& impl = *impl_;
  const std::lock_guard lock(impl.threads_mutex);
  if (!impl.expect_unless_stopped()) return false;
  impl.threads.remove_if([](const Impl::Thread& old) { return old.ended.load(); });
  Impl::Thread& entry = impl.threads.emplace_back();
  try {
    entry.thread =
        std::jthread([&impl, &entry, name = std::move(name), body = std::move(body)]() mutable {
          name_this_thread(name);
          impl.supervise(body);
          entry.ended = true;
        });
  } catch (const std::system_error& problem) {
    impl.withdraw();
    fail(ErrorCode::kOperationFailed, "cannot start a thread: {}", problem.what());
  }
  return true;
}

void TaskGroup::stop(ErrorCode reason) {
  impl_->stop(reason);
  impl_->wait_uninterruptibly();
  // The bodies have returned, so joining their threads hardly blocks.
  const std::lock_guard lock(impl_->threads_mutex);
  impl_->threads.clear();
}

void run_blocking(FunctionRef<void()> work) {
  if (running_fiber == nullptr) return work();
  Delegates worker;
  WorkerPool::instance().submit(worker, work);
  worker.join();
}

Stall::Stall() {
  if (is_worker) WorkerPool::instance().begin_stall();
}

Stall::~Stall() {
  if (is_worker) WorkerPool::instance().end_stall();
}

void run_concurrently(std::size_t count, FunctionRef<void(std::size_t)> work) {
  if (count == 1) return work(0);
  Delegates fibers;
  for (std::size_t index = 0; index < count; ++index) {
    Action body = [&work, index] { work(index); };
    if (running_fiber == nullptr) {
      fibers.run(body);  // A thread has no loop, so it takes them in turn.
      continue;
    }
    try {
      start_fiber(fibers, std::move(body));
      fibers.expect();
    } catch (const std::bad_alloc&) {
      fibers.note_failure();
    }
  }
  fibers.join();
}

}  // namespace ostraca::net
