#include "server/cluster/replica_set_client.h"

#include <algorithm>

#include "proto/fields.h"
#include "server/cluster/replica_set_monitor.h"

namespace ostraca::cluster {
namespace {

constexpr net::Duration kFirstRetryPause = std::chrono::milliseconds(2);
constexpr net::Duration kLongestRetryPause = std::chrono::milliseconds(200);
// For a dispensable request: in place of kFailoverPatience, and between checks on a slow member.
constexpr net::Duration kBriefPatience = std::chrono::milliseconds(250);
constexpr net::Duration kSilenceCheckPeriod = std::chrono::milliseconds(50);
constexpr std::size_t kGossipBytes = 64;

Error no_member_error(const ReplicaSetClient& client, const ReadPreference& preference) {
  const std::string& name = client.name();
  if (client.is_retired()) {
    return {ErrorCode::kStaleConfig, fmt::format("The shard {} has left the cluster", name)};
  }
  return {ErrorCode::kFailedToSatisfyReadPreference,
          fmt::format("Could not find host matching read preference {{ mode: \"{}\" }} for set {}",
                      preference.mode_name(), name)};
}

// Members give these codes only before a command starts.
bool is_refusal(ErrorCode code) {
  return code == ErrorCode::kNotWritablePrimary || code == ErrorCode::kNotPrimaryNoSecondaryOk ||
         code == ErrorCode::kNotPrimaryOrSecondary;
}

void mask_state_change(std::optional<Error>& error, const net::Address* host) {
  if (!error || !is_retryable(error->code()) || is_network_error(error->code())) return;
  error = Error(ErrorCode::kHostUnreachable,
                fmt::format("{} cannot serve the request: {}", host->to_string(), error->what()));
}

void read_envelope(RemoteReply& reply, ClusterClock& clock) {
  bool ok = false;
  for (const auto& [name, value] : reply.body) {
    if (name == "ok") {
      ok = value.truthy();
    } else if (name == "operationTime" && value.type() == Type::kTimestamp) {
      reply.operation_time = value.as_timestamp();
    } else if (name == "$clusterTime" && value.is_document()) {
      const Value time = value.as_document()["clusterTime"];
      if (time.type() == Type::kTimestamp) clock.advance(time.as_timestamp());
    } else if (name == "writeConcernError" && value.is_document()) {
      reply.write_concern_error = Error::from_reply(value.as_document());
    }
  }
  if (!ok) reply.error = Error::from_reply(reply.body);
}

Document kill_cursor_of(DocumentView reply) {
  if (!reply["cursor"].is_document()) return {};
  const Fields cursor(reply["cursor"].as_document(), "cursor");
  if (cursor.integer("id") == 0) return {};
  const std::string_view ns = cursor.string("ns");
  return {{"killCursors", ns.substr(ns.find('.') + 1)},
          {"cursors", Array{cursor.integer("id")}},
          {"$db", ns.substr(0, ns.find('.'))}};
}

}  // namespace

ConnectionString ConnectionString::parse(std::string_view text) {
  const std::size_t slash = text.find('/');
  if (slash == 0 || slash == std::string_view::npos) {
    fail(ErrorCode::kFailedToParse, "'{}' is not of the form set/host:port,host:port", text);
  }
  ConnectionString parsed{.set_name = std::string(text.substr(0, slash))};
  for (std::size_t start = slash + 1; start <= text.size();) {
    const std::size_t end = std::min(text.find(',', start), text.size());
    parsed.hosts.push_back(net::Address::parse(text.substr(start, end - start)));
    start = end + 1;
  }
  return parsed;
}

std::string ConnectionString::to_string() const {
  std::string text = set_name;
  char separator = '/';
  for (const net::Address& host : hosts) {
    text += std::exchange(separator, ',');
    text += host.to_string();
  }
  return text;
}

ReplicaSetClient::ReplicaSetClient(std::string name, const ConnectionString& seeds,
                                   ClusterClock& clock, net::Loop& loop)
    : name_(std::move(name)),
      clock_(clock),
      monitor_(std::make_unique<ReplicaSetMonitor>(seeds, loop)) {}

ReplicaSetClient::~ReplicaSetClient() = default;

ConnectionString ReplicaSetClient::connection_string() const {
  return monitor_->connection_string();
}

bool ReplicaSetClient::is_retired() const { return monitor_->is_retired(); }

Document ReplicaSetClient::run(DocumentView command, Retry retry) {
  RemoteReply reply = RemoteCommand(*this, {.body = command, .retry = retry}).wait();
  reply.require_ok();
  if (reply.write_concern_error) throw Error(*reply.write_concern_error);
  return std::move(reply.body);
}

bool ReplicaSetClient::is_down() const { return monitor_->is_down(); }

const net::Address& ReplicaSetClient::primary() {
  const net::Address* host = monitor_->select({}, net::Clock::now() + kFailoverPatience);
  if (host == nullptr) throw no_member_error(*this, {});
  return *host;
}

RemoteCommand::RemoteCommand(ReplicaSetClient& client, RemoteRequest request)
    : client_(&client), request_(std::move(request)) {
  const net::Address* host =
      request_.host != nullptr ? request_.host : client.monitor_->try_select(request_.preference);
  if (host != nullptr) send(*host);
}

void RemoteCommand::send(const net::Address& host) {
  Builder extra;
  extra.reserve(request_.extra.byte_size() + kGossipBytes);
  extra.add_all(request_.extra);
  extra.open_document("$clusterTime").add("own", client_->clock_.latest()).close();
  host_ = &host;
  const wire::Outgoing outgoing{request_.body, extra.finish_view(), request_.sequences};
  ReplicaSetMonitor& monitor = *client_->monitor_;
  if (request_.preference.hedged) rival_host_ = monitor.select_rival(request_.preference, host_);
  // Requests would pile up before a frozen member until they held up the sender, so it gets none.
  if (rival_host_ != nullptr && !monitor.is_silent(rival_host_)) {
    if (monitor.is_silent(host_)) {
      host_ = rival_host_;
    } else {
      rival_.emplace(*rival_host_, outgoing);
    }
  }
  call_.emplace(*host_, outgoing);
}

RemoteReply RemoteCommand::receive() {
  return rival_ ? receive_first() : receive_from(*call_, host_);
}

RemoteReply RemoteCommand::receive_first() {
  net::Call loser = *std::exchange(rival_, std::nullopt);
  net::Call::await_either(*call_, loser);
  if (!call_->ready({})) {
    std::swap(*call_, loser);
    std::swap(host_, rival_host_);
  }
  RemoteReply reply = receive_from(*call_, host_);
  if (reply.error && is_retryable(reply.error->code())) return receive_from(loser, rival_host_);
  loser.cancel(kill_cursor_of);
  return reply;
}

RemoteReply RemoteCommand::receive_from(net::Call& call, const net::Address* host) {
  RemoteReply reply{.host = host};
  try {
    while (request_.dispensable && !call.ready(net::Clock::now() + kSilenceCheckPeriod)) {
      if (!client_->monitor_->is_silent(host)) continue;
      call.cancel(kill_cursor_of);
      fail(ErrorCode::kNetworkTimeout, "{} has stopped answering", host->to_string());
    }
    reply.body = call.wait();
    read_envelope(reply, client_->clock_);
  } catch (const Error& error) {
    net::check_interrupt();
    reply.error = error;
  }
  return reply;
}

bool RemoteCommand::may_repeat(const RemoteReply& reply) const {
  const std::optional<Error>& error = reply.error ? reply.error : reply.write_concern_error;
  if (!error || !is_retryable(error->code()) || request_.host != nullptr) return false;
  if (request_.retry == Retry::kAlways) return true;
  return reply.error && (is_refusal(error->code()) || !call_->may_have_arrived());
}

RemoteReply RemoteCommand::wait() {
  RemoteReply reply;
  // A member that has fallen silent has used up the patience of a dispensable request.
  const net::Deadline brief =
      request_.dispensable ? net::Clock::now() + kBriefPatience : net::kNever;
  if (call_) reply = receive();
  if (!call_ || may_repeat(reply)) {
    ReplicaSetMonitor& monitor = *client_->monitor_;
    net::Deadline deadline = std::min(brief, net::Clock::now() + kFailoverPatience);
    if (request_.dispensable && monitor.is_down()) deadline = net::Clock::now();
    net::Duration pause = kFirstRetryPause;
    do {
      if (call_) monitor.pause_after(host_, net::Clock::now() + pause);
      pause = std::min(2 * pause, kLongestRetryPause);
      const net::Address* host = monitor.select(request_.preference, deadline);
      if (host == nullptr) {
        // An earlier attempt's error is kept: it may say that the outcome is unknown.
        const bool harmless = !call_ || (client_->is_retired() && !call_->may_have_arrived());
        if (harmless) reply.error = no_member_error(*client_, request_.preference);
        break;
      }
      send(*host);
      reply = receive();
    } while (may_repeat(reply) && net::Clock::now() < deadline);
  }
  mask_state_change(reply.error, host_);
  mask_state_change(reply.write_concern_error, host_);
  return reply;
}

}  // namespace ostraca::cluster
