#include "tests/cluster/raw_connection.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

#include "proto/validate.h"

namespace ostraca::test {
namespace {

// An OP_REPLY's flags, cursor id, starting position and count.
constexpr std::size_t kLegacyReplyPrefixBytes = 20;

void fail_if_timed_out() {
  if (errno == EAGAIN) fail(ErrorCode::kNetworkTimeout, "the server neither answers nor hangs up");
}

}  // namespace

std::string frame(wire::OpCode op_code, std::string_view payload) {
  const wire::Header header{.size = static_cast<std::uint32_t>(sizeof header + payload.size()),
                            .request_id = kRequestId,
                            .op_code = op_code};
  return bytes_of(header).append(payload);
}

std::string op_msg(std::string_view sections, std::uint32_t flags) {
  return frame(wire::OpCode::kMessage, bytes_of(flags).append(sections));
}

std::string body_section(std::string_view document) {
  return std::string(1, '\0').append(document);
}

std::string sequence_section(std::string_view name, std::string_view documents) {
  const auto size = static_cast<std::uint32_t>(4 + name.size() + 1 + documents.size());
  return ("\1" + bytes_of(size)).append(name).append(1, '\0').append(documents);
}

std::string command_message(const std::string& database, DocumentView command,
                            std::uint32_t flags) {
  const Document body = Builder().add_all(command).add("$db", database).finish();
  return op_msg(body_section(body.bytes()), flags);
}

RawConnection::RawConnection(const Server& server)
    : socket_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  const timeval patience{.tv_sec = kPatience.count()};
  ::setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  ::setsockopt(socket_, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  const sockaddr_in address{.sin_family = AF_INET,
                            .sin_port = htons(static_cast<std::uint16_t>(server.port())),
                            .sin_addr = {htonl(INADDR_LOOPBACK)}};
  if (::connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    ::close(socket_);
    fail(ErrorCode::kHostUnreachable, "cannot connect to {}", server.address());
  }
}

RawConnection::~RawConnection() { ::close(socket_); }

void RawConnection::send(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t sent = ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0) {
      fail_if_timed_out();
      return;
    }
    bytes.remove_prefix(static_cast<std::size_t>(sent));
  }
}

bool RawConnection::read_exactly(char* into, std::size_t count) const {
  for (std::size_t done = 0; done < count;) {
    const ssize_t received = ::recv(socket_, into + done, count - done, 0);
    if (received < 0) fail_if_timed_out();
    if (received <= 0) return false;
    done += static_cast<std::size_t>(received);
  }
  return true;
}

std::optional<RawReply> RawConnection::try_receive() const {
  constexpr std::size_t kHeaderBytes = sizeof(wire::Header);
  std::string bytes(kHeaderBytes, '\0');
  if (!read_exactly(bytes.data(), kHeaderBytes)) return std::nullopt;
  const auto header = load<wire::Header>(bytes.data());
  if (header.size < kHeaderBytes || header.size > kMaxMessageBytes) {
    fail(ErrorCode::kProtocolError, "a reply claims {} bytes", header.size);
  }
  bytes.resize(header.size);
  if (!read_exactly(&bytes[kHeaderBytes], header.size - kHeaderBytes)) return std::nullopt;

  if (header.op_code == wire::OpCode::kReply) {
    const std::string_view body =
        std::string_view(bytes).substr(kHeaderBytes + kLegacyReplyPrefixBytes);
    return RawReply{.header = header, .body = Document(validate_document(body))};
  }
  wire::Message message;
  wire::parse(bytes, message);
  return RawReply{header, message.flags, message.compressor, Document(message.body)};
}

RawReply RawConnection::receive() const {
  std::optional<RawReply> reply = try_receive();
  if (!reply) fail(ErrorCode::kHostUnreachable, "the server hung up");
  return std::move(*reply);
}

Document RawConnection::run(const std::string& database, DocumentView command) const {
  send(command_message(database, command));
  return receive().body;
}

}  // namespace ostraca::test
