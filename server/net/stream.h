#pragma once

#include <memory>
#include <string_view>

#include "proto/bytes.h"
#include "server/net/socket.h"

// Messages over a socket. A frame starts with its own size, in 32 bits that count themselves, as
// wire messages do.
namespace ostraca::net {

// Reads no further than that. Throws Error(HostUnreachable) if the peer closes first.
void read_exactly(Socket& socket, std::span<char> into, Deadline deadline);

class FrameReader {
 public:
  FrameReader(Socket& socket, std::size_t max_frame_bytes);

  // The next whole frame, valid until the next call; empty once the peer has closed. Throws
  // Error(ProtocolError) for an impossible size. Memory grows only as the bytes arrive.
  std::string_view next(Deadline deadline = kNever);
  // The start of that frame, without taking it: at least `count` bytes, or else the whole.
  std::string_view peek(std::size_t count, Deadline deadline = kNever);
  // Unless it holds bytes that have yet to be taken. The last frame ends here.
  void free_buffer_over(std::size_t kept_bytes);
  void set_limit(std::size_t max_frame_bytes) { max_frame_bytes_ = max_frame_bytes; }

 private:
  Socket& socket_;
  std::size_t max_frame_bytes_;
  Buffer bytes_;
  std::size_t consumed_ = 0;
};

// Gathers what any fibers of the socket's loop write in one turn, and sends it in one system call.
// A failed write shuts the socket down, which its reader then sees.
class BatchWriter {
 public:
  explicit BatchWriter(Socket& socket);
  ~BatchWriter();  // Drops what is unsent.

  // Append whole frames to this at once, without suspending in between.
  Buffer& output();
  std::size_t unsent_bytes() const;
  // Back-pressure: suspends while more than `limit` bytes are unsent. Throws
  // Error(HostUnreachable) once a write has failed.
  void wait_for_room(std::size_t limit);

 private:
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace ostraca::net
