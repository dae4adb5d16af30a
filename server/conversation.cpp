#include "server/conversation.h"

#include <algorithm>
#include <utility>

#include "proto/limits.h"
#include "proto/message_pieces.h"
#include "server/auth/clearance.h"
#include "server/client_channel.h"
#include "server/commands/dispatcher.h"
#include "server/commands/transaction_commands.h"
#include "server/log.h"
#include "server/monitoring/monitoring.h"
#include "server/net/stream.h"
#include "server/net/sync.h"
#include "server/node_memory.h"
#include "server/parameters.h"
#include "server/server.h"

namespace ostraca {
namespace {

// A router adds its own fields to a message that may be of the largest size already.
constexpr std::size_t kMaxRoutedMessageBytes = kMaxMessageBytes + (std::size_t{4} << 20);
// Past these, a multiplexed connection is not read until some of its commands have ended.
constexpr std::size_t kMaxRunningCommands = 8192;
constexpr std::size_t kLeastRunningBytes = std::size_t{16} << 20;  // net/peer.cpp counts on this.
constexpr std::size_t kMostRunningBytes = std::size_t{128} << 20;
constexpr std::size_t kMaxUnsentBytes = std::size_t{16} << 20;
constexpr std::size_t kMaxKeptMetadataBytes = 4096;
constexpr std::size_t kMostCopiedBytes = std::size_t{256} << 10;

// Broken framing ends the connection; a bad document inside a sound frame gets a reply.
std::optional<Error> parse_request(std::string_view frame, wire::Message& request) {
  try {
    wire::parse(frame, request);
    return std::nullopt;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kProtocolError || error.code() == ErrorCode::kChecksumMismatch) {
      throw;
    }
    return error;
  }
}

bool wants_reply(const wire::Message& request) { return (request.flags & wire::kMoreToCome) == 0; }

std::string application_of(DocumentView client) {
  Value found = client;
  for (const std::string_view field : {"application", "name"}) {
    found = found.is_document() ? found.as_document()[field] : Value();
  }
  return std::string(found.is_string() ? found.as_string() : "");
}

// A driver starts with hello, and a node with a login or a command of its own.
bool opens_as_node(std::string_view command) {
  return command.starts_with('_') || command.starts_with("sasl") || command == "authenticate";
}

// The end of a transaction has a small reply, and frees what others may be waiting for.
bool may_reply_at_length(const CommandTable::Row& row) {
  if (row.access == Access::kNone) return row.traffic != Traffic::kCommand;
  return !ends_transaction(row.name);
}

void count_request(Server& server, std::string_view frame) {
  Counters& counters = server.counters();
  counters.add(Count::kRequests);
  counters.add(Count::kBytesIn, frame.size());
}

class MultiplexedConversation {
 public:
  MultiplexedConversation(Server& server, Connection& connection, net::Socket& socket)
      : server_(server), connection_(connection), socket_(socket), writer_(socket) {}
  ~MultiplexedConversation() {
    // The peer must see a broken connection, not commands that failed for a reason of ours.
    socket_.shut_down();
    commands_.stop(ErrorCode::kHostUnreachable);
  }

  void run(net::FrameReader& reader) {
    connection_.multiplexed = true;
    reader.set_limit(kMaxRoutedMessageBytes);
    for (std::string_view frame; !(frame = reader.next()).empty();) {
      while (is_full()) {
        waits_for_end_ = true;
        ended_.take();
      }
      writer_.wait_for_room(kMaxUnsentBytes);
      ++running_;
      running_bytes_ += frame.size();
      commands_.spawn(*net::Loop::current(),
                      [this, bytes = Buffer(frame)] { serve(bytes.view()); });
    }
  }

 private:
  bool is_full() const {
    return running_ >= kMaxRunningCommands ||
           running_bytes_ >= std::clamp(server_.memory().message_limits().bytes, kLeastRunningBytes,
                                        kMostRunningBytes);
  }

  void serve(std::string_view frame) {
    count_request(server_, frame);
    // Waiting for room here would hold up the commits that free it. The sender has waited already.
    MessageMemory::Claim claim(server_.memory().requests);
    if (frame.size() > kUncountedMessageBytes) claim.add(frame.size());
    try {
      // All that one read brought has passed the reader's check before any of it has a reply.
      writer_.wait_for_room(kMaxUnsentBytes);
      wire::Message request;
      const std::optional<Error> defect = parse_request(frame, request);
      Context context(server_, connection_);
      Reply reply = defect ? refuse(context, *defect) : dispatch(context, request);
      // The peer would close the connection, and fail every other call with this one.
      if (reply.body.byte_size() + reply.trailer.byte_size() + sizeof(wire::Header) >
          kMaxMessageBytes) {
        reply = refuse(
            context, Error(ErrorCode::kBSONObjectTooLarge, "The reply is too large for a message"));
      }
      if (context.hang_up) {
        socket_.shut_down();
      } else if (wants_reply(request)) {
        Buffer& output = writer_.output();
        const std::size_t start = output.size();
        wire::append_message(output, 0, request.header.request_id,
                             {.body = reply.body, .extra = reply.trailer});
        server_.counters().add(Count::kBytesOut, output.size() - start);
      }
    } catch (const Error& error) {
      if (!is_retryable(error.code())) {
        log::warning("Closing the connection from {}: {}", connection_.peer, error.what());
      }
      socket_.shut_down();
    }
    if (std::exchange(waits_for_end_, false)) ended_.set();
    --running_;
    running_bytes_ -= frame.size();
  }

  Server& server_;
  Connection& connection_;
  net::Socket& socket_;
  net::BatchWriter writer_;
  bool waits_for_end_ = false;
  std::size_t running_ = 0;
  std::size_t running_bytes_ = 0;
  net::Event ended_;
  net::TaskGroup commands_;
};

class Conversation {
 public:
  Conversation(Server& server, net::Socket socket, std::int64_t id, Welcome welcome)
      : server_(server),
        socket_(std::move(socket)),
        channel_(server, socket_),
        welcome_(welcome),
        needs_login_(server.options().access_control),
        connection_{.id = id, .peer = socket_.peer_name(), .uuid = Uuid::generate()} {}

  const std::string& peer() const { return connection_.peer; }

  void run() {
    for (std::string_view frame; !(frame = channel_.receive(is_stranger())).empty();) {
      count_request(server_, frame);
      wire::Message request;
      const std::optional<Error> defect = parse_request(frame, request);
      if (welcome_ == Welcome::kNodes && (defect || !opens_as_node(request.body.front().name))) {
        ++server_.counters().rejected_connections;
        return;
      }
      if (defect) {
        Context context(server_, connection_);
        // With no reply to carry the error, closing is the only way to tell the client.
        if (!wants_reply(request)) throw Error(*defect);
        send(request, refuse(context, *defect), false);
      } else if (request.body.front().name == "_multiplex" &&
                 auth::may_multiplex(server_, connection_)) {
        return MultiplexedConversation(server_, connection_, socket_).run(channel_.reader());
      } else if (const auto next_owner = serve(request)) {
        socket_.detach();
        return next_owner(std::move(socket_));
      }
      net::cooperate();
    }
  }

 private:
  bool is_stranger() const {
    return welcome_ == Welcome::kNodes || (needs_login_ && !connection_.logged_in);
  }

  // While unread replies take more than their share, commands that could add to them wait.
  void await_room_for_reply(const wire::Message& request) {
    MessageMemory& replies = server_.memory().replies;
    if (!replies.is_overdrawn()) return;
    const CommandTable::Row* row = server_.commands().find(request.body.front().name);
    if (row != nullptr && may_reply_at_length(*row)) MessageMemory::Claim(replies).await(0);
  }

  void introduce(Value client) {
    connection_.certificate_subject = socket_.peer_subject();
    if (client.is_document() && client.bytes().size() <= kMaxKeptMetadataBytes) {
      connection_.client = Document(client.as_document());
      connection_.application = application_of(connection_.client);
    }
    connection_.local_address = socket_.local_name();
    listing_.emplace(server_.monitoring().operations, connection_);
  }

  // Returns whoever is to have the socket from now on, if anyone.
  std::function<void(net::Socket)> serve(wire::Message& request) {
    if (!listing_) introduce(request.body["client"]);
    for (Document repeated;; request.body = repeated) {
      await_room_for_reply(request);
      Context context(server_, connection_);
      Reply reply = dispatch(context, request);
      if (context.hang_up) fail(ErrorCode::kHostUnreachable, "A fail point closes the connection");
      if (!wants_reply(request)) {
        require_writable_after(reply);
        return nullptr;
      }
      const bool more = !context.next_command.empty();
      send(request, std::move(reply), more);
      if (!more) return std::move(context.next_owner);
      request.header.request_id = last_reply_id_;
      repeated = std::move(context.next_command);
      net::yield();
    }
  }

  // A client that asks for no replies would otherwise go on writing to a former primary.
  static void require_writable_after(const Reply& reply) {
    const Value code = reply.body["code"];
    if (code.is_integer() && is_not_primary(ErrorCode{code.as_int()})) require_ok(reply.body);
  }

  void send(const wire::Message& request, Reply reply, bool more) {
    last_reply_id_ = last_reply_id_ % INT32_MAX + 1;
    const wire::Outgoing message{
        .body = reply.body, .extra = reply.trailer, .flags = more ? wire::kMoreToCome : 0};
    output_.clear();
    if (request.header.op_code == wire::OpCode::kQuery) {
      wire::append_legacy_reply(output_, last_reply_id_, request.header.request_id, reply.joined());
    } else if (reply.body.byte_size() > kMostCopiedBytes && !request.compressor) {
      // Fresh pages for a copy would cost more than making the reply did.
      auto parts =
          wire::message_pieces(output_, last_reply_id_, request.header.request_id, message);
      return transmit(parts, reply);
    } else {
      wire::append_message(output_, last_reply_id_, request.header.request_id, message);
    }
    if (request.compressor) output_ = wire::compress_message(output_.view(), *request.compressor);
    reply = {};  // A slow reader should keep only one copy alive.
    std::string_view whole = output_.view();
    transmit({&whole, 1}, reply);
  }

  // The parts lie in the reply and in the output buffer.
  void transmit(std::span<std::string_view> parts, Reply& reply) {
    for (const std::string_view part : parts) server_.counters().add(Count::kBytesOut, part.size());
    channel_.send(parts, is_stranger(), [&] {
      reply = {};
      output_ = Buffer();
    });
    if (output_.capacity() > channel_.kept_buffer_bytes()) output_ = Buffer();
  }

  Server& server_;
  net::Socket socket_;
  ClientChannel channel_;
  const Welcome welcome_;
  const bool needs_login_;
  Connection connection_;
  Buffer output_;
  std::int32_t last_reply_id_ = 0;
  std::optional<OperationTable::Listing> listing_;  // From its first command on.
};

}  // namespace

void converse(Server& server, net::Socket socket, std::int64_t connection_id, Welcome welcome) {
  Conversation conversation(server, std::move(socket), connection_id, welcome);
  if (log::enabled(log::Component::kNetwork)) {
    log::info("Connection {} comes from {}", connection_id, conversation.peer());
  }
  try {
    conversation.run();
  } catch (const Error& error) {
    if (is_retryable(error.code())) return;  // The peer left, or this process is leaving.
    if (server.parameters().quiet) return;
    log::info("Closing the connection from {}: {}", conversation.peer(), error.what());
  }
}

}  // namespace ostraca
