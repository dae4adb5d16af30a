#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "proto/error.h"
#include "server/clock.h"
#include "server/cluster/read_preference.h"
#include "server/net/peer.h"

// Commands to a replica set, from routers, config servers and shards alike.
namespace ostraca::cluster {

class ReplicaSetMonitor;

// "set/host:port,host:port"
struct ConnectionString {
  std::string set_name;
  std::vector<net::Address> hosts;

  static ConnectionString parse(std::string_view text);  // Throws Error(FailedToParse).
  std::string to_string() const;
  bool operator==(const ConnectionString&) const = default;
};

// When a command is sent again after a lost connection or a change of primary.
enum class Retry {
  kAlways,    // Reads, retryable writes, and whatever else is safe to repeat.
  kIfNotRun,  // Only if it cannot have run.
};

// How long a command waits for a suitable member, and goes on being retried after it first fails.
inline constexpr std::chrono::seconds kFailoverPatience{20};

// Follows one replica set from construction on. Thread-safe; commands must be sent from a fiber.
// It must outlive its commands and cursors. The destructor waits for the monitor.
class ReplicaSetClient {
 public:
  // `name` is the shard's, or "config". The monitor runs on `loop`.
  ReplicaSetClient(std::string name, const ConnectionString& seeds, ClusterClock& clock,
                   net::Loop& loop);
  ~ReplicaSetClient();

  const std::string& name() const { return name_; }
  // With the members that the set last listed.
  ConnectionString connection_string() const;
  // The shard has left the cluster. A command that names no host then fails at once as StaleConfig.
  bool is_retired() const;

  // Runs a command, which needs $db, on the primary. Returns the reply, or throws its error or its
  // write concern error. Bound it more tightly with a net::TimeLimit.
  Document run(DocumentView command, Retry retry = Retry::kAlways);

  bool is_down() const;  // It has no primary, and a member has been found unreachable.
  // Waits for a primary. Throws Error(FailedToSatisfyReadPreference).
  const net::Address& primary();

 private:
  friend class RemoteCommand;
  friend class ShardRegistry;

  std::string name_;
  ClusterClock& clock_;
  std::unique_ptr<ReplicaSetMonitor> monitor_;
};

// The views must last until the RemoteCommand has been waited for.
struct RemoteRequest {
  DocumentView body;  // With $db, and a $readPreference if a secondary may be chosen.
  std::span<const wire::Sequence> sequences;
  Document extra;  // Generic fields, such as $route, which override the body's.
  ReadPreference preference;
  Retry retry = Retry::kAlways;
  // A member that answered earlier: the command goes only there, and only once.
  const net::Address* host = nullptr;
  // The caller can do without the answer: a set that is dead or frozen fails it within a second.
  bool dispensable = false;
};

struct RemoteReply {
  Document body;                       // Empty if none came.
  const net::Address* host = nullptr;  // Lasts as long as the client. Null if none was chosen.
  ClusterTime operation_time;
  // The command's own error, or why no reply came. In both of these, a step-down or a shutdown has
  // become HostUnreachable, or a driver would take it for this node's.
  std::optional<Error> error;
  std::optional<Error> write_concern_error;

  bool failed_with(ErrorCode code) const { return error && error->code() == code; }
  bool found_no_member() const {
    return failed_with(ErrorCode::kFailedToSatisfyReadPreference) ||
           (error && is_network_error(error->code()));
  }
  void require_ok() const {
    if (error) throw Error(*error);
  }
};

// A command on its way. To ask several sets at once, construct them all and then wait for each.
// It carries $clusterTime both ways, and stays on its loop.
class RemoteCommand {
 public:
  // Sends at once if a suitable member is known. Never waits for one.
  RemoteCommand(ReplicaSetClient& client, RemoteRequest request);

  // Retries as the request allows. Throws only if this task is interrupted. Call it once.
  RemoteReply wait();

 private:
  void send(const net::Address& host);
  RemoteReply receive();
  RemoteReply receive_from(net::Call& call, const net::Address* host);
  RemoteReply receive_first();
  bool may_repeat(const RemoteReply& reply) const;

  ReplicaSetClient* client_;
  RemoteRequest request_;
  const net::Address* host_ = nullptr;
  std::optional<net::Call> call_;
  const net::Address* rival_host_ = nullptr;  // These two are a hedged read's second request.
  std::optional<net::Call> rival_;
};

}  // namespace ostraca::cluster
