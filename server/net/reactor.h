#pragma once

#include <functional>
#include <memory>
#include <span>

#include "server/net/task.h"

// All that the runtime needs of Asio, which is too costly to compile more than once.
namespace ostraca::net {

// Waits for events and runs their handlers, on the one thread that calls run().
class Reactor {
 public:
  using Handler = std::function<void()>;

  // `after_event` runs after every handler.
  Reactor(Handler on_timer, Handler after_event);
  ~Reactor();

  void run();
  void stop();
  // Any thread. From a handler, `handler` runs after the events already found and one more poll,
  // but before the events which that poll finds.
  void post(Handler handler);
  // Replaces the earlier deadline.
  void set_timer(Deadline deadline);

 private:
  friend class Watch;
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

// Joins a non-blocking socket to a reactor, without owning it. Each operation calls its handler
// exactly once, later, on the reactor's thread.
class Watch {
 public:
  // Gets an errno, which is ECANCELED after cancel() or the end of the Watch, and a byte count.
  using Handler = std::function<void(int error, std::size_t bytes)>;

  // Throws Error(HostUnreachable) if the kernel refuses.
  Watch(std::shared_ptr<Reactor> reactor, int descriptor);
  ~Watch();

  const Reactor& reactor() const;
  void read(std::span<char> into, Handler handler);  // No error and no bytes is the end.
  void wait_readable(Handler handler);
  void wait_writable(Handler handler);
  void cancel();  // Every operation.

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace ostraca::net
