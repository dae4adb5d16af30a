#include "router/administration.h"

#include <algorithm>
#include <charconv>

namespace ostraca::router {
namespace {

constexpr ErrorCode kMalformedOperationId{28625};

// Locks are counted, so neither taking nor releasing one may be repeated.
std::vector<RemoteReply> ask_once(std::span<const Target> targets, DocumentView command) {
  return Errand{.command = command, .retry = Retry::kIfNotRun}.ask_all(targets);
}

// The first set's reply, and all of them as "all.raw".
Document combine(Context& context, std::span<const Target> targets,
                 std::span<const RemoteReply> replies) {
  const std::vector<Document> answers = relay_all(context, replies);
  const Document all{{"raw", by_address(targets, answers)}};
  return Builder().add_all(answers.front()).add("all", all).finish();
}

}  // namespace

// A shard's operation is "shard:number", and one of this router's a plain number.
Document RouterAdministration::kill_operation(Context& context, const Arguments& args) {
  if (!args["op"].is_string()) return kill_local_operation(context.server, args);
  const std::string_view text = args.string("op");
  const std::size_t colon = text.rfind(':');
  const std::string_view name = text.substr(0, colon);
  std::int32_t id = 0;
  const char* end = text.data() + text.size();
  const auto [stop, problem] = std::from_chars(text.data() + (colon + 1), end, id);
  if (colon == std::string_view::npos || problem != std::errc() || stop != end) {
    fail(kMalformedOperationId, "A shard's operation is named shard:number, not '{}'", text);
  }
  const Target target = require_replica_set(cache_, name);
  const Document command{{"killOp", 1}, {"op", id}, {"$db", "admin"}};
  // After a failover the number would be another operation's.
  Errand errand = Errand::read(command, context.read_preference);
  errand.retry = Retry::kIfNotRun;
  relay(context, errand.ask(target));
  return {{"shard", name}, {"shardid", id}};
}

Document RouterAdministration::fsync(Context& context, const Arguments& args) {
  const std::vector<Target> targets = every_replica_set(cache_);
  const std::vector<RemoteReply> replies = ask_once(targets, args.all());
  std::vector<Target> succeeded;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    if (!replies[i].error) succeeded.push_back(targets[i]);
  }
  if (args.flag("lock") && succeeded.size() < targets.size()) {
    ask_once(succeeded, Document{{"fsyncUnlock", 1}, {"$db", "admin"}});
  }
  return combine(context, targets, replies);
}

Document RouterAdministration::fsync_unlock(Context& context, const Arguments& args) {
  const std::vector<Target> targets = every_replica_set(cache_);
  return combine(context, targets, ask_once(targets, args.all()));
}

Document RouterAdministration::get_default_concerns(Context& context, const Arguments& args) {
  return relay_to_config(cache_.config(), context, args.all());
}

Document RouterAdministration::set_default_concerns(Context& context, const Arguments& args) {
  return relay_to_config(cache_.config(), context, args.all());
}

Document RouterAdministration::set_write_block(Context& context, const Arguments& args) {
  return relay_to_config(cache_.config(), context, args.all());
}

Document RouterAdministration::data_size(Context& context, const Arguments& args) {
  const Namespace ns = check_data_size(args);
  const net::Deadline began = net::Clock::now();
  std::int64_t bytes = 0;
  std::int64_t documents = 0;
  Routing routing(cache_, ns, IfNoDatabase::kReturnNull);
  for (const Document& part : relay_to_holders(routing, context, args)) {
    bytes += Fields(part, args.name()).integer("size");
    documents += Fields(part, args.name()).integer("numObjects");
  }
  return {{"size", bytes},
          {"numObjects", documents},
          {"millis", std::int64_t{(net::Clock::now() - began) / std::chrono::milliseconds(1)}},
          {"estimate", args.flag("estimate")}};
}

}  // namespace ostraca::router
