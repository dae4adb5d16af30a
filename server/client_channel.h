#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "server/message_memory.h"
#include "server/net/stream.h"

namespace ostraca {

class Parameters;
class Server;
struct NodeMemory;
namespace query {
class SpillFile;
}

// A client's messages, within what this node allows of memory and, before a login, of size and
// time. For one fiber. Failures throw Error, and end its use.
class ClientChannel {
 public:
  ClientChannel(Server& server, net::Socket& socket);

  // A stranger is a client that has yet to log in. The message is valid, and counted, until the
  // next call; it is empty once the client has closed.
  std::string_view receive(bool is_stranger);
  // The parts make up one message. It uses them up, and calls `discard` if it has made a copy.
  void send(std::span<std::string_view> parts, bool is_stranger, FunctionRef<void()> discard);
  // How large a buffer may stay with the connection between two messages.
  std::size_t kept_buffer_bytes() const;

  // For whoever reads the connection from now on.
  net::FrameReader& reader() { return reader_; }

 private:
  std::string_view receive_from_stranger();
  void await_large_request(std::string_view start);
  void send_held(std::span<std::string_view> parts, MessageMemory::Claim& claim,
                 net::Deadline deadline);
  std::unique_ptr<query::SpillFile> try_spool(std::span<const std::string_view> parts) const;
  void send_spooled(query::SpillFile& file, std::size_t size, MessageMemory::Claim& claim,
                    net::Deadline deadline);
  net::Deadline login_deadline(int periods = 1) const;

  Server& server_;
  const Parameters& parameters_;
  NodeMemory& memory_;
  net::Socket& socket_;
  net::FrameReader reader_;
  MessageMemory::Claim request_;
  bool has_spoken_ = false;
};

// What a request takes once it is read and decompressed, as far as its first bytes tell.
std::size_t request_weight(std::string_view start);

}  // namespace ostraca
