#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <map>
#include <mutex>

#include "server/net/socket.h"
#include "server/net/sync.h"

namespace ostraca {

// What a connection may have of a message without asking.
inline constexpr std::size_t kUncountedMessageBytes = std::size_t{64} << 10;

// Bounds the bytes that large messages of one direction take in this process. When there is no
// room, a connection whose message has stopped moving is closed; until then its client may be as
// slow as it likes. Thread-safe.
class MessageMemory {
 public:
  struct Limits {
    std::size_t bytes;
    net::Duration stall;
  };

  explicit MessageMemory(std::function<Limits()> limits) : limits_(std::move(limits)) {}

  // One message's bytes, for one task.
  class Claim {
   public:
    explicit Claim(MessageMemory& memory) : memory_(memory) {}
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() { release(); }

    // In order of arrival. A message that is larger than the limit waits until it is alone.
    void await(std::size_t bytes);
    bool try_add(std::size_t bytes);
    void add(std::size_t bytes);  // Even past the limit: for bytes that exist already.
    void release() {
      if (bytes_ != 0) give_back();
    }

    // The claim now depends on the client at `socket`, which has just made progress. The socket
    // must last until end_transfer() or release().
    void note_transfer(net::Socket& socket);
    void end_transfer();

   private:
    void give_back();

    MessageMemory& memory_;
    std::size_t bytes_ = 0;
  };

  std::size_t used_bytes() const { return used_bytes_; }
  bool is_overdrawn() const { return used_bytes_ != 0 && used_bytes_ > limits_().bytes; }
  std::int64_t closed_connections() const { return closed_connections_; }

 private:
  struct Transfer {
    net::Socket* socket;
    net::Deadline moved;
    int times_found_stalled = 0;
  };

  // These need the mutex.
  bool try_take(std::size_t bytes);
  void close_stalled();

  const std::function<Limits()> limits_;
  std::atomic<std::size_t> used_bytes_ = 0;  // Changed under the mutex.
  std::atomic<std::int64_t> closed_connections_ = 0;
  net::Mutex turn_;  // Held by the one waiter that is next.

  std::mutex mutex_;
  net::Condition freed_;
  std::map<const Claim*, Transfer> transfers_;
  net::Deadline next_inspection_;
};

}  // namespace ostraca
