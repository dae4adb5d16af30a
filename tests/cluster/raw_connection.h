#pragma once

#include <optional>
#include <string>

#include "proto/wire.h"
#include "tests/support/server.h"

// The wire without a driver: for what a driver never sends, or sends only when it chooses to.
// Frames are built here and not by proto/, so that a mistake there cannot cancel itself out.
namespace ostraca::test {

template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

inline constexpr std::int32_t kRequestId = 77;

std::string frame(wire::OpCode op_code, std::string_view payload);
std::string op_msg(std::string_view sections, std::uint32_t flags = 0);
std::string body_section(std::string_view document);
std::string sequence_section(std::string_view name, std::string_view documents);
// An OP_MSG with one section.
std::string command_message(const std::string& database, DocumentView command,
                            std::uint32_t flags = 0);

struct RawReply {
  wire::Header header;
  std::uint32_t flags = 0;
  std::optional<wire::Compressor> compressor;
  Document body;
};

// A server that stays silent for kPatience makes any call throw Error(NetworkTimeout).
class RawConnection {
 public:
  explicit RawConnection(const Server& server);
  RawConnection(const RawConnection&) = delete;
  ~RawConnection();

  // Stops early if the server hangs up, which try_receive() then reports.
  void send(std::string_view bytes) const;
  std::optional<RawReply> try_receive() const;  // Empty if the server has hung up.
  RawReply receive() const;                     // Throws Error(HostUnreachable) in that case.
  // Returns the reply, whatever its "ok".
  Document run(const std::string& database, DocumentView command) const;

 private:
  bool read_exactly(char* into, std::size_t count) const;

  int socket_;
};

}  // namespace ostraca::test
