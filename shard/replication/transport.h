#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "proto/error.h"
#include "server/net/sync.h"
#include "shard/replication/greeting.h"
#include "shard/replication/membership.h"
#include "shard/replication/message.h"

namespace ostraca::replication {

// Carries messages between members. Each keeps a connection open to every other, for its requests
// and the replies to them, so that an election need not wait for one. A message for which there is
// no connection is dropped. Thread-safe; no call suspends.
class Transport {
 public:
  // Called on the loop, with none of the transport's locks held.
  class Owner {
   public:
    virtual Greeting greeting() = 0;
    // `generation` is that of the connection: see reset().
    virtual void on_messages(std::span<const Message> messages, std::uint64_t generation) = 0;
    virtual void on_partial_message(ServerId from) = 0;
    virtual void on_link(ServerId id, bool is_up) = 0;
    virtual void on_refusal(const Error& error) = 0;
    virtual void on_hang_up(ServerId id) = 0;

   protected:
    ~Owner() = default;
  };

  // The tasks must be stopped before this is destroyed.
  Transport(Owner& owner, net::Loop& loop, net::TaskGroup& tasks);
  ~Transport();

  // A connection whose requests go unanswered for `patience` is replaced.
  void set_hosts(const std::vector<std::string>& hosts, net::Duration patience);
  // For a socket taken over from kStreamCommand, while generation() had that value.
  void accept(net::Socket socket, const Greeting& caller, ServerId self, std::uint64_t generation);
  // Closes every connection and starts a new generation, so that all must be greeted afresh.
  void reset();
  std::uint64_t generation() const { return generation_.load(); }

  // Queues the messages in order. flush() must follow, best with no lock held: it writes short ones
  // itself, which spares a commit the wake-ups of two loops.
  void send(std::span<const Message> messages);
  void flush();

  std::vector<Sighting> sightings() const;
  std::string caller_host(ServerId id) const;               // Empty if it is not connected.
  std::string last_failure(const std::string& host) const;  // Empty while connected.

 private:
  struct Stream;
  struct Link;
  using StreamPtr = std::shared_ptr<Stream>;

  void keep_link(Link& link);
  StreamPtr dial(Link& link);
  void serve(const StreamPtr& stream, ServerId self);
  void run(const StreamPtr& stream);
  void read_messages(Stream& stream);
  void write_messages(Stream& stream);
  void write_at_once(const StreamPtr& stream, std::unique_lock<std::mutex>& lock);
  void close(const StreamPtr& stream);
  StreamPtr route(const Message& message);

  Owner& owner_;
  net::Loop& loop_;
  net::TaskGroup& tasks_;
  std::atomic<std::uint64_t> generation_ = 0;

  mutable std::mutex mutex_;  // Guards the links and the streams too.
  std::map<std::string, std::shared_ptr<Link>> links_;
  std::map<ServerId, StreamPtr> callers_;
  std::vector<StreamPtr> unflushed_;
  net::Duration patience_{};
};

}  // namespace ostraca::replication
