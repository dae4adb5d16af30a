#include <boost/intrusive/set.hpp>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "proto/invariant.h"
#include "server/net/coroutine.h"
#include "server/net/reactor.h"
#include "server/net/runtime.h"

// A turn is: the events of one poll, each followed by the fibers that it made ready; then the
// end-of-turn actions; then the fibers that yielded a turn ago.
namespace ostraca::net {
namespace {

using Action = std::function<void()>;

// Fibers that keep waking each other must not keep the loop from polling.
constexpr int kMaxResumesPerEvent = 1024;
// A stack keeps every page that it ever touched, so those left unused for a period are freed.
constexpr std::size_t kMaxIdleFibers = 1024;
constexpr std::size_t kLastingIdleFibers = 4;
constexpr Duration kTrimPeriod = std::chrono::seconds(5);

constinit thread_local Loop* current_loop = nullptr;

// The object lasts as long as its loop, even without a stack, so a late unpark() does no harm.
struct Fiber final : Task, boost::intrusive::set_base_hook<> {
  explicit Fiber(Loop::Impl& owner) : loop(owner) {}

  void park(Deadline deadline) override;
  void yield() override;
  void unpark() override;
  void serve();

  Loop::Impl& loop;
  std::optional<Coroutine> coroutine;
  Supervisor* supervisor = nullptr;  // Null while idle.
  Action body;
  bool parked = false;
  Deadline wake_at;
  std::atomic<bool> in_inbox = false;
};

struct WakesEarlier {
  bool operator()(const Fiber& a, const Fiber& b) const { return a.wake_at < b.wake_at; }
};

class FiberPool {
 public:
  Fiber& take(Loop::Impl& loop) {
    if (idle_.empty()) add_idle(loop);
    Fiber& fiber = *idle_.back();
    idle_.pop_back();
    unused_ = std::min(unused_, idle_.size());
    return fiber;
  }

  void give_back(Fiber& fiber) {
    idle_.push_back(&fiber);
    if (idle_.size() > kMaxIdleFibers) free_coldest();
  }

  bool has_surplus() const { return idle_.size() > kLastingIdleFibers; }

  // Frees the stacks that were not needed since the last call.
  void trim() {
    for (; unused_ > 0 && has_surplus(); --unused_) free_coldest();
    unused_ = idle_.size();
  }

  void clear() {
    while (!idle_.empty()) free_coldest();
    const bool all_fibers_have_ended = stackless_.size() == all_.size();
    INVARIANT(all_fibers_have_ended);
  }

 private:
  void add_idle(Loop::Impl& loop) {
    if (stackless_.empty()) stackless_.push_back(&all_.emplace_back(loop));
    Fiber* fiber = stackless_.back();
    fiber->coroutine.emplace([fiber] { fiber->serve(); });
    stackless_.pop_back();
    idle_.push_back(fiber);
  }

  void free_coldest() {
    Fiber* fiber = idle_.front();
    idle_.pop_front();
    fiber->coroutine->resume();  // With no work, it returns.
    fiber->coroutine.reset();
    stackless_.push_back(fiber);
  }

  std::deque<Fiber> all_;
  std::deque<Fiber*> idle_;
  std::vector<Fiber*> stackless_;
  std::size_t unused_ = 0;  // The fewest idle since the last trim.
};

// What other threads have sent.
struct Inbox {
  bool empty() const { return fibers.empty() && actions.empty(); }

  std::vector<Fiber*> fibers;
  std::vector<Action> actions;
};

}  // namespace

struct Loop::Impl {
  void run() {
    reactor->run();
    pool.clear();
  }

  void wake(Fiber& fiber) {
    if (!fiber.parked) return;
    fiber.parked = false;
    if (fiber.is_linked()) sleepers.erase(sleepers.iterator_to(fiber));
    ready.push_back(&fiber);
  }

  void resume(Fiber& fiber) {
    fiber.slice = {};
    running_fiber = &fiber;
    fiber.coroutine->resume();
    running_fiber = nullptr;
    if (fiber.supervisor != nullptr) return;
    pool.give_back(fiber);
    schedule_trim();
  }

  void after_event() {
    for (int count = 0; count < kMaxResumesPerEvent && !ready.empty(); ++count) {
      Fiber* fiber = ready.front();
      ready.pop_front();
      resume(*fiber);
    }
    if (turn_is_ending) return;
    if (ready.empty() && turn_actions.empty() && yielded.empty() && yielded_before.empty()) return;
    turn_is_ending = true;
    reactor->post([this] { end_turn(); });
  }

  void end_turn() {
    turn_is_ending = false;
    running_actions.swap(turn_actions);
    for (const Action& action : running_actions) action();
    running_actions.clear();
    // What the last poll found has yet to be handled, so this turn's yielders wait one more.
    ready.insert(ready.end(), yielded_before.begin(), yielded_before.end());
    yielded_before.clear();
    yielded_before.swap(yielded);
  }

  // Any thread.
  template <class Item>
  void send(std::vector<Item> Inbox::* list, Item item) {
    std::unique_lock lock(inbox_mutex);
    const bool was_empty = inbox.empty();
    (inbox.*list).push_back(std::move(item));
    lock.unlock();
    if (was_empty) reactor->post([this] { receive(); });
  }

  void receive() {
    std::unique_lock lock(inbox_mutex);
    std::swap(inbox, received);
    lock.unlock();
    for (Fiber* fiber : received.fibers) {
      // An exchange, to see the writes of a sender who found the fiber already listed.
      fiber->in_inbox.exchange(false);
      wake(*fiber);
    }
    received.fibers.clear();
    for (const Action& action : received.actions) action();
    received.actions.clear();
  }

  // Most waits end early, and their timer is left to fire once in vain: that is cheaper than a
  // system call for each.
  void fire_timer_by(Deadline deadline) {
    if (deadline >= timer_at) return;
    timer_at = deadline;
    reactor->set_timer(deadline);
  }

  void schedule_trim() {
    if (trim_at != kNever || !pool.has_surplus()) return;
    trim_at = Clock::now() + kTrimPeriod;
    fire_timer_by(trim_at);
  }

  void on_timer() {
    const Deadline now = Clock::now();
    timer_at = kNever;
    while (!sleepers.empty() && sleepers.begin()->wake_at <= now) wake(*sleepers.begin());
    if (!sleepers.empty()) fire_timer_by(sleepers.begin()->wake_at);
    if (trim_at <= now) {
      trim_at = kNever;
      pool.trim();
      schedule_trim();
    }
    fire_timer_by(trim_at);
  }

  const std::shared_ptr<Reactor> reactor =
      std::make_shared<Reactor>([this] { on_timer(); }, [this] { after_event(); });
  std::thread thread;

  FiberPool pool;
  std::deque<Fiber*> ready;
  std::vector<Fiber*> yielded;
  std::vector<Fiber*> yielded_before;
  std::vector<Action> turn_actions;
  std::vector<Action> running_actions;
  bool turn_is_ending = false;

  boost::intrusive::multiset<Fiber, boost::intrusive::compare<WakesEarlier>> sleepers;
  Deadline timer_at = kNever;
  Deadline trim_at = kNever;

  std::mutex inbox_mutex;
  Inbox inbox;
  Inbox received;
};

void Fiber::park(Deadline deadline) {
  parked = true;
  if (deadline != kNever) {
    wake_at = deadline;
    loop.sleepers.insert(*this);
    loop.fire_timer_by(deadline);
  }
  coroutine->suspend();
}

void Fiber::yield() {
  loop.yielded.push_back(this);
  coroutine->suspend();
}

// No wake-up is lost: the loop reads its inbox only between fibers, so never between a fiber's
// look at its condition and its park().
void Fiber::unpark() {
  if (current_loop != nullptr && &current_loop->impl() == &loop) {
    loop.wake(*this);
  } else if (!in_inbox.exchange(true)) {
    loop.send(&Inbox::fibers, this);
  }
}

void Fiber::serve() {
  while (supervisor != nullptr) {
    supervisor->supervise(body);
    supervisor = nullptr;
    coroutine->suspend();
  }
}

Loop::Loop(std::string name) : impl_(std::make_unique<Impl>()) {
  impl_->thread = std::thread([this, name = std::move(name)] {
    name_this_thread(name);
    current_loop = this;
    impl_->run();
    current_loop = nullptr;
  });
}

Loop::~Loop() {
  post([this] { impl_->reactor->stop(); });
  impl_->thread.join();
}

Loop* Loop::current() { return current_loop; }

void Loop::post(std::function<void()> action) { impl_->send(&Inbox::actions, std::move(action)); }

void Loop::at_end_of_turn(std::function<void()> action) {
  INVARIANT(current_loop == this);
  impl_->turn_actions.push_back(std::move(action));
}

void start_fiber(Supervisor& supervisor, std::function<void()> body) {
  Loop::Impl& loop = current_loop->impl();
  Fiber& fiber = loop.pool.take(loop);
  fiber.supervisor = &supervisor;
  fiber.body = std::move(body);
  loop.ready.push_back(&fiber);
}

const std::shared_ptr<Reactor>& current_reactor() {
  INVARIANT(current_loop != nullptr);
  return current_loop->impl().reactor;
}

}  // namespace ostraca::net
