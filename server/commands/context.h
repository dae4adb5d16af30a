#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "proto/error.h"
#include "server/net/socket.h"

namespace ostraca {

class Operation;
class Server;
enum class CursorId : std::int64_t;
namespace auth {
class Login;
}

enum class TxnNumber : std::int64_t {};
// A statement's position in the client's batch. With the session and the TxnNumber it names a
// retryable write, whichever shard it reaches.
enum class StatementId : std::int32_t {};

struct TransactionId {
  Uuid session;
  TxnNumber number{};

  auto operator<=>(const TransactionId&) const = default;
};

// A command's place in a multi-document transaction.
struct TransactionFields {
  TransactionId id;
  bool starts = false;
  bool ends = false;  // It commits or aborts.
};

// What Node::admit() takes hold of for a command of a transaction. Each role has its own kind.
class TransactionHold {
 public:
  virtual ~TransactionHold() = default;
};

struct ReadConcern {
  enum class Level { kLocal, kAvailable, kMajority, kLinearizable, kSnapshot };

  Level level = Level::kLocal;
  std::optional<ClusterTime> after;
  std::optional<ClusterTime> at;  // Only with kSnapshot.

  static ReadConcern parse(DocumentView document);
};

// Every write waits for a majority's disks; a write concern can only ask for more, or for no reply.
struct WriteConcern {
  Value members;  // "w": missing, a number, "majority", a mode's name or its tags.
  std::optional<net::Duration> timeout;

  bool acknowledged() const { return !members.is_number() || members.to_long() != 0; }
  static WriteConcern parse(DocumentView document);
};

// Orders the attempts at a retryable write that may land on any of several shards. A shard that has
// seen one attempt answers StaleConfig to the earlier ones.
struct Fence {
  ClusterTime time;
  std::int64_t tie_breaker = 0;

  auto operator<=>(const Fence&) const = default;
};

// What a router adds to a client's command, as its field $route. Since the client's own bytes are
// passed on as they came, whatever the router has to override is here as well.
struct Route {
  // The router's idea of this shard's placement version: the collection's if it is sharded, or
  // else the database's. A shard that has another answers StaleConfig.
  std::optional<ClusterTime> version;
  // Run only the shards' part of the query, and send the rows' sort keys.
  bool partial = false;
  // $$NOW and $$CLUSTER_TIME derive from this, so that all shards agree on them.
  std::optional<ClusterTime> now;
  // The time of a snapshot read, where the router chose it.
  std::optional<ClusterTime> read_at;
  // One StatementId for each statement, as 32-bit numbers; empty means 0, 1, 2...
  std::string_view statement_ids;
  // Encoded cluster::KeyRanges: a multi-document write touches only shard keys inside them.
  std::optional<std::string_view> ranges;
  // For a one-document write that names no shard key: change nothing, and answer whether this
  // shard has run it already or holds a match. See WriteResult::Probe.
  bool probe = false;
  // For a plain read of several shards: answer with a cluster::ReadState.
  bool report_time = false;
  // Counts the times that the router has started the transaction over.
  std::int32_t attempt = 0;
  // For a read at a past time, sent to all of a collection's shards: give what this shard owned
  // then, whatever has moved since.
  bool historic = false;
  std::optional<Fence> fence;
  // In a transaction: a document whose new shard key is another shard's is deleted here, and comes
  // back as WriteResult::moved.
  bool hand_over = false;
  // In a transaction of the router's own: the client's retryable write that it carries out.
  std::optional<TransactionId> on_behalf_of;
  // For a write: answer with WriteResult::items.
  bool itemize = false;
  // Whom the router runs the command for, as an auth::Caller.
  DocumentView caller;
  // How many shards get the command at once, for the profiler.
  std::int32_t shards = 1;

  Document encode() const;
  static Route decode(DocumentView document);
};

// A write set's place in a shard's history. A zero term means none.
struct Stamp {
  std::uint64_t term = 0;
  ClusterTime time;
};

// What lasts from one command of a connection to the next.
struct Connection {
  std::int64_t id = 0;
  std::string peer;
  std::string certificate_subject;  // As net::Socket::peer_subject().
  std::string application;          // The name that the client gave in its handshake.
  Document client;                  // All that it said of itself there.
  Uuid uuid;
  std::string local_address;           // As net::Socket::local_name().
  std::shared_ptr<auth::Login> login;  // Null until the first attempt.
  bool logged_in = false;
  bool multiplexed = false;  // From another node: its commands run side by side.
  Stamp unawaited_write;     // From a write that wanted no reply; the next read waits for it.
};

// One running command: its generic fields, and what it leaves for the dispatcher. The views refer
// to the request's bytes.
class Context {
 public:
  Context(Server& server, Connection& connection) : server(server), connection(connection) {}

  // Once the reply is sent, the server stops serving this connection and gives its socket,
  // detached, to `owner`, which must not suspend. The other end is net::open_stream().
  void take_over(std::function<void(net::Socket)> owner) { next_owner = std::move(owner); }

  Server& server;
  Connection& connection;

  // Whom it runs for, as an auth::Caller. Empty for a node's own, and without access control.
  DocumentView caller;
  std::optional<Uuid> session;          // The client's id, within the caller's own range of ids.
  std::optional<TxnNumber> txn_number;  // Set for a retryable write, and then so is the session.
  // Set in a transaction, and then txn_number is not. Every such command, whatever its access, goes
  // through Node::admit() and Node::conclude().
  std::optional<TransactionFields> transaction;
  std::unique_ptr<TransactionHold> transaction_hold;
  ReadConcern read_concern;
  WriteConcern write_concern;
  DocumentView read_preference;  // Empty if there is none.
  bool secondary_ok = false;     // Its mode is other than "primary".
  std::optional<Route> route;
  bool wants_reply = true;
  bool exhaust_allowed = false;
  bool strict_api = false;
  Operation* operation = nullptr;  // While the dispatcher runs it.

  // What the command has done, for the counters, the profiler and the log of slow commands.
  struct Effort {
    std::int64_t statements = 1;
    std::int64_t keys_examined = 0;
    std::int64_t documents_examined = 0;
    std::int64_t rows_returned = 0;
    // The rest are filled in only if the command may be reported.
    std::string plan_summary;
    bool sorted_in_memory = false;
    Document cursor_fields;
  };
  Effort effort;

  // The newest write set that the command made or depended on; a member waits for it at the end.
  Stamp last_write;
  std::optional<ClusterTime> operation_time;  // For the reply; by default the node's latest.
  std::optional<Error> write_concern_error;
  // For Node::conclude(): the command's error, or in a transaction its write error.
  std::optional<ErrorCode> failure;
  std::optional<CursorId> opened_cursor;
  // Fields for the reply even if the command fails, such as a shard's errorLabels on the router.
  Document reply_fields;
  bool hang_up = false;  // For fail points: close the connection instead of replying.
  // If exhaust is allowed: the command to run next, as if the client had sent it.
  Document next_command;
  std::function<void(net::Socket)> next_owner;
};

}  // namespace ostraca
