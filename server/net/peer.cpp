#include "server/net/peer.h"

#include <boost/unordered/unordered_flat_map.hpp>
#include <map>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "proto/error.h"
#include "proto/validate.h"
#include "server/net/endpoint.h"
#include "server/net/introduction.h"
#include "server/net/runtime.h"
#include "server/net/stream.h"

namespace ostraca::net {
namespace {

constexpr Duration kConnectTimeout = std::chrono::seconds(2);
constexpr Duration kLoginTimeout = std::chrono::seconds(5);
// Past this, a new call waits for the peer to read.
constexpr std::size_t kMaxUnsentBytes = std::size_t{16} << 20;
// A reply may wrap, in a cursor and a batch, what a client nested to the limit.
constexpr int kMaxReplyNesting = kMaxNesting + 10;

// A peer stops reading a connection whose running commands are too many or hold too many bytes, and
// they may all be waiting for one transaction. So large requests go apart from its commit and from
// heartbeats, and small ones take as many lanes as keep each below what any peer runs.
using Lane = int;
constexpr Lane kLargeLane = 0;
constexpr Lane kFirstSmallLane = 1;
constexpr std::size_t kMaxSmallRequestBytes = std::size_t{16} << 10;
constexpr std::size_t kMaxCallsInSmallLane = 1000;

bool is_small(const wire::Outgoing& request) {
  std::size_t bytes = request.body.byte_size() + request.extra.byte_size();
  for (const wire::Sequence& sequence : request.sequences) {
    for (const DocumentView document : sequence.documents) bytes += document.byte_size();
  }
  return bytes <= kMaxSmallRequestBytes;
}

// Nodes answer each other with a plain OP_MSG: a body, with no sequences and no checksum.
DocumentView parse_reply(std::string_view frame) {
  ByteReader reader(frame);
  const bool plain = reader.get<wire::Header>().op_code == wire::OpCode::kMessage &&
                     reader.get<std::uint32_t>() == 0 && reader.get<std::uint8_t>() == 0;
  if (plain) {
    const DocumentView body = validate_document(reader.rest(), kMaxReplyNesting);
    if (body.byte_size() == reader.rest().size()) return body;
  }
  fail(ErrorCode::kProtocolError, "a node's reply is not a plain OP_MSG");
}

// On a connection that nothing else uses yet. Throws the reply's error.
Document ask(Socket& socket, const wire::Outgoing& request, Deadline deadline) {
  Buffer bytes;
  wire::append_message(bytes, 1, 0, request);
  socket.write(bytes.view(), deadline);

  // A FrameReader would read ahead, into bytes that belong to the caller.
  bytes.clear();
  read_exactly(socket, {bytes.extend(sizeof(wire::Header)), sizeof(wire::Header)}, deadline);
  const std::size_t size = load<wire::Header>(bytes.data()).size;
  if (size < sizeof(wire::Header) || size > kMaxMessageBytes) {
    fail(ErrorCode::kProtocolError, "the reply of {} claims {} bytes", socket.peer_name(), size);
  }
  const std::size_t rest = size - sizeof(wire::Header);
  read_exactly(socket, {bytes.extend(rest), rest}, deadline);
  Document reply(parse_reply(bytes.view()));
  require_ok(reply);
  return reply;
}

std::mutex introduction_mutex;

// Never destroyed, like the registry below.
std::function<void(Exchange)>& introduction() {
  static auto* const instance = new std::function<void(Exchange)>();
  return *instance;
}

Socket connect_to_node(const Address& address, Deadline deadline) {
  Socket socket = Socket::connect(address, std::min(deadline, Clock::now() + kConnectTimeout));
  std::unique_lock lock(introduction_mutex);
  const std::function<void(Exchange)> introduce = introduction();
  lock.unlock();
  if (!introduce) return socket;
  deadline = std::min(deadline, Clock::now() + kLoginTimeout);
  introduce([&](std::string_view database, DocumentView command) {
    return ask(socket, {.body = command, .extra = Document{{"$db", database}}}, deadline);
  });
  return socket;
}

// Where a call's reply or failure is left.
struct Pending {
  void finish() {
    done = true;
    if (waiter != nullptr) waiter->unpark();
  }

  bool done = false;
  bool may_have_arrived = false;
  Document reply;
  std::optional<Error> error;
  Task* waiter = nullptr;
};

// One multiplexed connection, from the first call until it fails. Only its loop touches it.
class Connection {
 public:
  explicit Connection(Address address) : address_(std::move(address)) {
    // The server then runs each request in a fiber of its own, and answers in any order.
    const Document request{{"_multiplex", 1}, {"$db", "admin"}};
    wire::append_message(backlog_, 0, 0, {.body = request, .flags = wire::kMoreToCome});
  }

  const Address& address() const { return address_; }
  bool is_closed() const { return failure_.has_value(); }
  std::size_t calls() const { return pending_.size() + cancelled_.size(); }

  // The connection's own fiber.
  void run() {
    if (is_closed()) return;
    task_ = &current_task();
    std::string reason = "the peer closed it";
    try {
      connect();
      FrameReader reader(socket_, kMaxMessageBytes);
      for (auto frame = reader.next(); !frame.empty(); frame = reader.next()) deliver(frame);
    } catch (const Error& error) {
      reason = error.what();
    }
    task_ = nullptr;
    close(reason);
    socket_ = {};
  }

  // Returns the request's id.
  std::int32_t send(const wire::Outgoing& request, Pending& pending) {
    if (writer_) writer_->wait_for_room(kMaxUnsentBytes);
    if (failure_) throw Error(*failure_);
    const std::int32_t id = unused_id();
    Buffer& output = writer_ ? writer_->output() : backlog_;
    const std::size_t start = output.size();
    wire::append_message(output, id, 0, request);
    // The peer would close the connection, and fail every other call with this one.
    if (const std::size_t size = output.size() - start; size > kMaxMessageBytes) {
      output.truncate(start);
      fail(ErrorCode::kBSONObjectTooLarge, "a request of {} bytes is past the limit of {}", size,
           kMaxMessageBytes);
    }
    pending.may_have_arrived = true;
    pending_.emplace(id, &pending);
    return id;
  }

  void abandon(std::int32_t id) {
    if (pending_.erase(id) == 0 || current_task().interruption() != ErrorCode::kInterrupted) return;
    send_cancel(id);
  }

  void cancel(std::int32_t id, Call::Undo undo) {
    pending_.erase(id);
    cancelled_.emplace(id, undo);
    send_cancel(id);
  }

  // Sends a command that gets no reply. It never suspends.
  void tell(DocumentView command) {
    if (command.empty() || is_closed()) return;
    wire::append_message(writer_ ? writer_->output() : backlog_, 0, 0,
                         {.body = command, .flags = wire::kMoreToCome});
  }

  void close(std::string_view reason) {
    if (is_closed()) return;
    failure_.emplace(ErrorCode::kHostUnreachable,
                     fmt::format("the connection to {} failed: {}", address_.to_string(), reason));
    for (const auto& [id, pending] : pending_) {
      pending->error = failure_;
      pending->may_have_arrived = writer_.has_value();
      pending->finish();
    }
    pending_.clear();
    cancelled_.clear();
    writer_.reset();
    backlog_ = {};
    if (task_ != nullptr) interrupt(*task_, ErrorCode::kHostUnreachable);
  }

 private:
  void connect() {
    socket_ = connect_to_node(address_, kNever);
    check_interrupt();  // It may have been closed in the turn in which it connected.
    writer_.emplace(socket_);
    writer_->output().swap(backlog_);
  }

  void send_cancel(std::int32_t id) { tell(Document{{kCancelCommand, id}, {"$db", "admin"}}); }

  std::int32_t unused_id() {
    do {
      last_id_ = last_id_ % INT32_MAX + 1;
    } while (pending_.contains(last_id_) || cancelled_.contains(last_id_));
    return last_id_;
  }

  void deliver(std::string_view frame) {
    const std::int32_t id = ByteReader(frame).get<wire::Header>().response_to;
    const auto found = pending_.find(id);
    if (found == pending_.end()) {
      if (const auto late = cancelled_.extract(id)) tell(late.mapped()(parse_reply(frame)));
      return;
    }
    Pending& pending = *found->second;
    pending_.erase(found);
    try {
      pending.reply = Document(parse_reply(frame));
    } catch (const Error& error) {
      pending.error = error;  // The framing is intact, so the other calls go on.
    }
    pending.finish();
  }

  Address address_;
  Socket socket_;
  std::optional<BatchWriter> writer_;  // While connected.
  Buffer backlog_;                     // Requests made while connecting.
  boost::unordered_flat_map<std::int32_t, Pending*> pending_;
  std::map<std::int32_t, Call::Undo> cancelled_;  // Until their replies come.
  std::int32_t last_id_ = 0;
  std::optional<Error> failure_;
  Task* task_ = nullptr;
};

// The connections of one loop.
struct Peers {
  std::shared_ptr<Connection> connection_for(const Address& address,
                                             const wire::Outgoing& request) {
    if (!is_small(request)) return connection_to(address, kLargeLane);
    for (Lane lane = kFirstSmallLane;; ++lane) {
      auto connection = connection_to(address, lane);
      if (connection->calls() < kMaxCallsInSmallLane) return connection;
    }
  }

  std::shared_ptr<Connection> connection_to(const Address& address, Lane lane) {
    std::shared_ptr<Connection>& slot = connections[{address, lane}];
    if (slot && !slot->is_closed()) return slot;
    auto connection = std::make_shared<Connection>(address);
    slot = connection;
    if (!tasks.spawn(loop, [this, connection, lane] { serve(connection, lane); })) {
      connection->close("this process is shutting down");
    }
    return connection;
  }

  void serve(const std::shared_ptr<Connection>& connection, Lane lane) {
    connection->run();
    const auto found = connections.find({connection->address(), lane});
    if (found != connections.end() && found->second == connection) connections.erase(found);
  }

  void disconnect(const Address& address) {
    for (const auto& [place, connection] : connections) {
      if (place.first == address) connection->close("the peer stopped answering");
    }
  }

  Loop& loop = *Loop::current();
  std::map<std::pair<Address, Lane>, std::shared_ptr<Connection>> connections;
  std::atomic<bool> closed = false;
  TaskGroup tasks;
};

struct Registry {
  std::mutex mutex;
  std::vector<std::shared_ptr<Peers>> all;
};

// Never destroyed: a process that exits abruptly must not wait for its connections.
Registry& registry() {
  static auto* const instance = new Registry();
  return *instance;
}

Peers& peers_of_this_loop() {
  INVARIANT(Loop::current() != nullptr);
  thread_local std::shared_ptr<Peers> peers;
  if (!peers || peers->closed) {
    peers = std::make_shared<Peers>();
    const std::lock_guard lock(registry().mutex);
    registry().all.push_back(peers);
  }
  return *peers;
}

}  // namespace

bool is_loopback(std::string_view peer_name) {
  return peer_name.starts_with("127.") || peer_name.starts_with("[::1]:") ||
         peer_name == kUnixSocketName;
}

struct Call::State : Pending {
  ~State() {
    if (!done && connection) connection->abandon(id);
  }

  std::shared_ptr<Connection> connection;
  std::int32_t id = 0;
};

Call::Call(const Address& address, const wire::Outgoing& request)
    : state_(std::make_unique<State>()) {
  state_->connection = peers_of_this_loop().connection_for(address, request);
  try {
    state_->id = state_->connection->send(request, *state_);
  } catch (const Error& error) {
    state_->error = error;
    state_->finish();
  }
}

Call::Call(Call&&) noexcept = default;
Call& Call::operator=(Call&&) noexcept = default;
Call::~Call() = default;

bool Call::ready(Deadline deadline) {
  State& state = *state_;
  state.waiter = &current_task();
  const bool done = state.waiter->park_until([&state] { return state.done; }, deadline);
  state.waiter = nullptr;
  if (!done) check_interrupt();
  return done;
}

void Call::await_either(Call& first, Call& second) {
  State& one = *first.state_;
  State& other = *second.state_;
  one.waiter = other.waiter = &current_task();
  const bool done = one.waiter->park_until([&] { return one.done || other.done; }, kNever);
  one.waiter = other.waiter = nullptr;
  if (!done) check_interrupt();
}

void Call::cancel(Undo undo) {
  State& state = *state_;
  if (!std::exchange(state.done, true)) return state.connection->cancel(state.id, undo);
  if (!state.error) state.connection->tell(undo(state.reply));
}

Document Call::wait(Deadline deadline) {
  if (!ready(deadline)) {
    fail(ErrorCode::kNetworkTimeout, "{} did not answer in time",
         state_->connection->address().to_string());
  }
  if (state_->error) throw Error(*state_->error);
  return std::move(state_->reply);
}

bool Call::may_have_arrived() const { return state_->may_have_arrived; }

Document call(const Address& address, DocumentView command, Deadline deadline) {
  const auto send = [&] {
    const TimeLimit back_pressure_limit(deadline, ErrorCode::kNetworkTimeout);
    return Call(address, {.body = command});
  };
  Document reply = send().wait(deadline);
  require_ok(reply);
  return reply;
}

void disconnect(const Address& address) {
  const std::lock_guard lock(registry().mutex);
  for (const std::shared_ptr<Peers>& peers : registry().all) {
    if (&peers->loop == Loop::current()) {
      peers->disconnect(address);
    } else {
      peers->loop.post([peers, address] { peers->disconnect(address); });
    }
  }
}

Socket open_stream(const Address& address, DocumentView command, Deadline deadline) {
  Socket socket = connect_to_node(address, deadline);
  ask(socket, {.body = command}, deadline);
  return socket;
}

void set_introduction(std::function<void(Exchange)> introduce) {
  const std::lock_guard lock(introduction_mutex);
  introduction() = std::move(introduce);
}

void close_peer_connections() {
  std::unique_lock lock(registry().mutex);
  const std::vector<std::shared_ptr<Peers>> all = std::exchange(registry().all, {});
  lock.unlock();
  for (const std::shared_ptr<Peers>& peers : all) {
    peers->tasks.stop();
    peers->closed = true;
  }
}

}  // namespace ostraca::net
