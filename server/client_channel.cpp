#include "server/client_channel.h"

#include <algorithm>
#include <utility>

#include "proto/error.h"
#include "proto/limits.h"
#include "proto/wire.h"
#include "server/log.h"
#include "server/monitoring/counters.h"
#include "server/net/tls.h"
#include "server/node_memory.h"
#include "server/parameters.h"
#include "server/query/machine.h"
#include "server/server.h"

namespace ostraca {
namespace {

// A transfer makes progress each time that this much has moved.
constexpr std::size_t kProgressBytes = std::size_t{256} << 10;
// What a connection may keep of each of its buffers, in a crowd and alone.
constexpr std::size_t kLeastKeptBytes = std::size_t{2} << 10;
constexpr std::size_t kMostKeptBytes = std::size_t{256} << 10;
// A spooled reply counts as at least this much, since it takes a descriptor too.
constexpr std::size_t kLeastSpooledBytes = std::size_t{8} << 20;
// A driver's monitor never logs in, and is silent between its heartbeats.
constexpr int kLoginPeriodsOfSilence = 30;
// In an OP_COMPRESSED, after the original op code.
constexpr std::size_t kInflatedSizeOffset = sizeof(wire::Header) + sizeof(wire::OpCode);

std::size_t announced_size(std::string_view start) { return load<std::uint32_t>(start.data()); }

std::size_t total_size(std::span<const std::string_view> parts) {
  std::size_t size = 0;
  for (const std::string_view part : parts) size += part.size();
  return size;
}

}  // namespace

std::size_t request_weight(std::string_view start) {
  if (start.size() < kInflatedSizeOffset + sizeof(std::uint32_t) ||
      load<wire::Header>(start.data()).op_code != wire::OpCode::kCompressed) {
    return announced_size(start);
  }
  const std::size_t inflated = load<std::uint32_t>(start.data() + kInflatedSizeOffset);
  return announced_size(start) + std::min(inflated, kMaxMessageBytes);
}

ClientChannel::ClientChannel(Server& server, net::Socket& socket)
    : server_(server),
      parameters_(server.parameters()),
      memory_(server.memory()),
      socket_(socket),
      reader_(socket, kMaxMessageBytes),
      request_(memory_.requests) {}

std::string_view ClientChannel::receive(bool is_stranger) {
  request_.release();
  reader_.free_buffer_over(kept_buffer_bytes());
  const bool is_first = !std::exchange(has_spoken_, true);
  if (is_stranger) {
    if (!is_first && reader_.peek(1, login_deadline(kLoginPeriodsOfSilence)).empty()) return {};
    return receive_from_stranger();
  }
  // Under requireTLS, a client is a stranger until it has shaken hands.
  if (is_first && net::tls_mode() == net::TlsMode::kRequire) {
    if (reader_.peek(1, login_deadline()).empty()) return {};
  }
  const std::string_view start = reader_.peek(kUncountedMessageBytes);
  if (start.empty()) return {};
  if (request_weight(start) > kUncountedMessageBytes) await_large_request(start);
  return reader_.next();
}

std::string_view ClientChannel::receive_from_stranger() {
  const auto limit = static_cast<std::size_t>(parameters_.max_message_bytes_before_login.load());
  reader_.set_limit(limit);
  const std::string_view frame = reader_.next(login_deadline());
  reader_.set_limit(kMaxMessageBytes);
  if (!frame.empty() && request_weight(frame) - frame.size() > limit) {
    fail(ErrorCode::kProtocolError, "a message before login may hold at most {} bytes", limit);
  }
  return frame;
}

// While this waits the socket is not read, so TCP holds the client back.
void ClientChannel::await_large_request(std::string_view start) {
  const std::size_t size = announced_size(start);
  request_.await(request_weight(start));
  for (std::size_t arrived = start.size(); arrived != 0 && arrived < size;) {
    request_.note_transfer(socket_);
    arrived = reader_.peek(arrived + kProgressBytes).size();
  }
  request_.end_transfer();
}

void ClientChannel::send(std::span<std::string_view> parts, bool is_stranger,
                         FunctionRef<void()> discard) {
  const std::size_t size = total_size(parts);
  for (; !parts.empty(); parts = parts.subspan(1)) {
    parts.front().remove_prefix(socket_.try_write(parts.front()));
    if (!parts.front().empty()) break;
  }
  if (parts.empty()) return;
  const net::Deadline deadline = is_stranger ? login_deadline() : net::kNever;
  MessageMemory::Claim held(memory_.replies);
  if (size <= kUncountedMessageBytes) return send_held(parts, held, deadline);
  held.add(size);

  // While replies overdraw their memory, other clients' commands wait. So the one that overdraws it
  // moves to disk, where a client that never reads it hinders nobody.
  const std::size_t rest = total_size(parts);
  MessageMemory::Claim spooled(memory_.spooled_replies);
  if (memory_.replies.is_overdrawn() && spooled.try_add(std::max(rest, kLeastSpooledBytes))) {
    if (const auto file = try_spool(parts)) {
      discard();
      held.release();
      return send_spooled(*file, rest, spooled, deadline);
    }
    spooled.release();
  }
  send_held(parts, held, deadline);
}

void ClientChannel::send_held(std::span<std::string_view> parts, MessageMemory::Claim& claim,
                              net::Deadline deadline) {
  for (std::string_view& part : parts) {
    while (!part.empty()) {
      request_.note_transfer(socket_);
      claim.note_transfer(socket_);
      const std::string_view piece = part.substr(0, kProgressBytes);
      socket_.write(piece, deadline);
      part.remove_prefix(piece.size());
    }
  }
  request_.end_transfer();
}

std::unique_ptr<query::SpillFile> ClientChannel::try_spool(
    std::span<const std::string_view> parts) const {
  try {
    std::unique_ptr<query::SpillFile> file = server_.machine().create_spill_file();
    for (const std::string_view part : parts) file->append(part);
    return file;
  } catch (const Error& error) {
    log::debug("A reply waits in memory: {}", error.what());
    return nullptr;
  }
}

void ClientChannel::send_spooled(query::SpillFile& file, std::size_t size,
                                 MessageMemory::Claim& claim, net::Deadline deadline) {
  std::string piece;
  for (std::size_t sent = 0; sent < size; sent += piece.size()) {
    if (sent % kProgressBytes == 0) {
      request_.note_transfer(socket_);
      claim.note_transfer(socket_);
    }
    piece.resize(std::min(size - sent, kUncountedMessageBytes));
    file.read(sent, piece);
    socket_.write(piece, deadline);
  }
  request_.end_transfer();
}

std::size_t ClientChannel::kept_buffer_bytes() const {
  const auto connections = static_cast<std::size_t>(server_.counters().open_connections.load());
  return std::clamp(memory_.message_limits().bytes / (connections + 1), kLeastKeptBytes,
                    kMostKeptBytes);
}

net::Deadline ClientChannel::login_deadline(int periods) const {
  return net::Clock::now() + periods * std::chrono::milliseconds(parameters_.login_timeout_millis);
}

}  // namespace ostraca
