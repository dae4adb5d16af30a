#include "router/errand.h"

#include <algorithm>

#include "router/transactions.h"
#include "server/auth/caller.h"
#include "server/cluster/remote_cursor.h"
#include "server/commands/view_reading.h"

namespace ostraca::router {
namespace {

constexpr std::string_view kEnvelopeFields[] = {"ok", "operationTime", "writeConcernError",
                                                "errorLabels"};

}  // namespace

Errand Errand::read(DocumentView command, DocumentView read_preference) {
  return {.command = command, .read_preference = read_preference};
}

Errand Errand::write(const Context& context, DocumentView command, Retry retry) {
  return {.command = command,
          .retry = retry,
          .force_reply = !context.write_concern.acknowledged(),
          .transaction = transaction_of(context)};
}

cluster::RemoteCommand Errand::start(const Target& target, std::size_t of_shards) const {
  Route versioned = route;
  versioned.version = target.version;
  versioned.caller = auth::Caller::current().description();
  versioned.shards = static_cast<std::int32_t>(of_shards);
  Builder extra;
  if (transaction != nullptr) transaction->address(*target.shard, versioned, extra);
  extra.add("$route", versioned.encode());
  if (force_reply) extra.open_document("writeConcern").add("w", 1).close();
  if (transaction != nullptr) {
    return {*target.shard,
            {.body = command,
             .sequences = sequences,
             .extra = extra.finish(),
             .retry = Retry::kIfNotRun}};
  }
  // The command may be of the router's own making, and so lack the client's.
  if (!read_preference.empty()) extra.add("$readPreference", read_preference);
  return {*target.shard,
          {.body = command,
           .sequences = sequences,
           .extra = extra.finish(),
           .preference = cluster::ReadPreference::parse(read_preference),
           .retry = retry,
           .dispensable = dispensable}};
}

RemoteReply Errand::ask(const Target& target) const {
  RemoteReply reply = start(target).wait();
  if (transaction != nullptr) transaction->note(*target.shard, reply);
  return reply;
}

std::vector<RemoteReply> Errand::ask_all(std::span<const Target> targets) const {
  if (dispensable) {
    // Finding that a shard is gone takes a wait, and those must not add up.
    std::vector<RemoteReply> replies(targets.size());
    net::run_concurrently(targets.size(), [&](std::size_t i) {
      replies[i] = start(targets[i], targets.size()).wait();
    });
    return replies;
  }
  std::vector<cluster::RemoteCommand> commands;
  commands.reserve(targets.size());
  for (const Target& target : targets) commands.push_back(start(target, targets.size()));
  std::vector<RemoteReply> replies;
  replies.reserve(targets.size());
  for (cluster::RemoteCommand& sent : commands) replies.push_back(sent.wait());
  for (std::size_t i = 0; transaction != nullptr && i < targets.size(); ++i) {
    transaction->note(*targets[i].shard, replies[i]);
  }
  return replies;
}

std::optional<RemoteReply> Errand::ask_any_owner(Routing& routing) const {
  for (; routing.table() != nullptr; routing.refresh()) {
    RemoteReply reply = ask(routing.table()->any_owner());
    if (!is_stale(reply)) return reply;
  }
  return std::nullopt;
}

std::vector<Target> every_replica_set(RoutingCache& cache) {
  std::vector<Target> targets = cache.fetch_shards();
  targets.push_back({&cache.config()});
  return targets;
}

Target require_replica_set(RoutingCache& cache, std::string_view name) {
  for (const Target& target : every_replica_set(cache)) {
    if (target.shard->name() == name) return target;
  }
  fail(ErrorCode::kShardNotFound, "There is no shard '{}'", name);
}

bool any_stale(std::span<const RemoteReply> replies) {
  return std::any_of(replies.begin(), replies.end(), is_stale);
}

void take_note(Context& context, const RemoteReply& reply) {
  if (reply.operation_time > context.operation_time.value_or(ClusterTime())) {
    context.operation_time = reply.operation_time;
  }
  if (!context.write_concern_error) context.write_concern_error = reply.write_concern_error;
}

void throw_error(Context& context, const RemoteReply& reply) {
  // What a transaction's client is to repeat depends on more than one shard.
  if (!context.transaction && reply.body.has("errorLabels")) {
    context.reply_fields = Document{{"errorLabels", reply.body["errorLabels"]}};
  }
  throw Error(*reply.error);
}

Document relay(Context& context, const RemoteReply& reply) {
  take_note(context, reply);
  if (reply.error) throw_error(context, reply);
  Builder own;
  for (const auto& [name, value] : reply.body) {
    if (name.starts_with('$') || std::ranges::count(kEnvelopeFields, name) != 0) continue;
    own.add(name, value);
  }
  return own.finish();
}

std::vector<Document> relay_all(Context& context, std::span<const RemoteReply> replies) {
  std::vector<Document> answers;
  for (const RemoteReply& reply : replies) answers.push_back(relay(context, reply));
  return answers;
}

Document relay_to_config(cluster::ReplicaSetClient& config, Context& context, DocumentView command,
                         Retry retry) {
  return relay(context, Errand::write(context, command, retry).ask({&config}));
}

std::vector<Document> relay_to_holders(Routing& routing, Context& context, const Arguments& args) {
  const Errand errand = Errand::read(args.all(), context.read_preference);
  for (; routing.table() != nullptr; routing.refresh()) {
    const std::vector<RemoteReply> replies = errand.ask_all(routing.table()->targets());
    if (!any_stale(replies)) return relay_all(context, replies);
  }
  return {};
}

Document by_address(std::span<const Target> targets, std::span<const Document> answers) {
  Builder raw;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    raw.open_document(targets[i].shard->connection_string().to_string());
    raw.add_all(answers[i]).add("ok", 1.0).close();
  }
  return raw.finish();
}

std::vector<std::unique_ptr<query::Source>> open_cursors(std::span<const Target> targets,
                                                         std::vector<RemoteReply> replies,
                                                         bool* cut_short) {
  std::vector<std::unique_ptr<query::Source>> cursors;
  cursors.reserve(replies.size());
  const RemoteReply* failed = nullptr;
  for (std::size_t i = 0; i < replies.size(); ++i) {
    if (!replies[i].error) {
      ResolvedView::raise_if_in(replies[i].body);
      cluster::ReplicaSetClient& shard = *targets[i].shard;
      cursors.push_back(
          cut_short == nullptr
              ? cluster::make_remote_cursor(shard, std::move(replies[i]))
              : cluster::make_dispensable_cursor(shard, std::move(replies[i]), *cut_short));
    } else if (failed == nullptr || is_stale(replies[i])) {
      failed = &replies[i];
    }
  }
  if (failed == nullptr) return cursors;
  if (!is_stale(*failed)) failed->require_ok();
  return {};
}

std::vector<Document> drain(const Target& target, RemoteReply reply) {
  reply.require_ok();
  std::vector<Document> rows;
  query::for_each_row(*cluster::make_remote_cursor(*target.shard, std::move(reply)),
                      [&](const query::Row& row) { rows.emplace_back(row.document); });
  return rows;
}

std::vector<Document> read_config(RoutingCache& cache, DocumentView command) {
  const Target config{&cache.config()};
  const Document addressed = Builder().add_all(command).add("$db", "config").finish();
  return drain(config, Errand::read(addressed, {}).ask(config));
}

}  // namespace ostraca::router
