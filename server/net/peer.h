#pragma once

#include <memory>

#include "proto/wire.h"
#include "server/net/socket.h"

// Commands to other nodes. Each loop keeps multiplexed connections to each address, and the
// requests of one turn leave together. Everything here must be called from a fiber.
namespace ostraca::net {

// {_cancel: id} asks a peer to interrupt the request that came with this id on the same connection.
inline constexpr std::string_view kCancelCommand = "_cancel";

// Whether a Socket::peer_name() is on this machine's loopback interface.
bool is_loopback(std::string_view peer_name);

// A command that has been sent. Destroying it abandons the reply, and if this task has been killed,
// cancels the command. It stays on its loop.
class Call {
 public:
  // Connects if need be, without waiting for that; failures surface in wait(). The body needs $db.
  // Suspends only while the peer has left many megabytes of earlier requests unread.
  Call(const Address& address, const wire::Outgoing& request);
  Call(Call&&) noexcept;
  Call& operator=(Call&&) noexcept;
  ~Call();

  // Whether wait() would now return or throw at once; waits up to the deadline for that.
  bool ready(Deadline deadline);
  // Waits until one of the two is ready.
  static void await_either(Call& first, Call& second);
  // The reply's body, whatever its "ok". Throws HostUnreachable if the connection fails, and
  // NetworkTimeout at the deadline. Call it once.
  Document wait(Deadline deadline = kNever);
  // After a failure: false if the request never left this process, so it cannot have run.
  bool may_have_arrived() const;

  // Makes, from a reply that nobody wants, the command that undoes its work; or nothing.
  using Undo = Document (*)(DocumentView reply);
  // Instead of wait(): asks the peer to interrupt the command, and undoes it if that comes too
  // late.
  void cancel(Undo undo);

  struct State;

 private:
  std::unique_ptr<State> state_;
};

// Sends, waits, and throws the reply's error if it has one.
Document call(const Address& address, DocumentView command, Deadline deadline);

// Fails every call to `address` on every loop, with HostUnreachable. For a peer that is known to
// be frozen or cut off, which TCP would take minutes to notice. Any thread.
void disconnect(const Address& address);

// Opens a connection of its own and runs `command` there. The command's handler takes over its
// end (Context::take_over), and the caller gets this one, to speak first in any protocol.
Socket open_stream(const Address& address, DocumentView command, Deadline deadline);

// Ends the connections of all loops. For shutdown, before the loops are destroyed.
void close_peer_connections();

}  // namespace ostraca::net
