#include "server/monitoring/profiler.h"

#include <algorithm>
#include <cmath>

#include "proto/json.h"
#include "server/auth/caller.h"
#include "server/commands/query.h"
#include "server/log.h"
#include "server/monitoring/monitoring.h"
#include "server/parameters.h"
#include "server/query/match/filter.h"
#include "server/server.h"

namespace ostraca {
namespace {

constexpr std::string_view kCollection = Profiler::kCollection;
constexpr int kCollectionBytes = 1 << 20;
constexpr std::size_t kMaxLoggedCommandBytes = 10 << 10;
// A client should not wait long for the record of its command, as it would under an fsync lock.
constexpr std::chrono::seconds kRecordingPatience{1};

void add_write_counts(Builder& out, Traffic traffic, DocumentView reply) {
  if (traffic == Traffic::kInsert) out.add("ninserted", reply["n"]);
  if (traffic == Traffic::kRemove) out.add("ndeleted", reply["n"]);
  if (traffic != Traffic::kUpdate || !reply.has("n")) return;
  const auto upserted =
      static_cast<std::int64_t>(Fields(reply, "update").array_or_empty("upserted").count());
  out.add("nMatched", Value::narrowest(reply["n"].to_long() - upserted));
  out.add("nModified", reply["nModified"]).add("nUpserted", Value::narrowest(upserted));
}

void add_effort(Builder& out, const Operation& operation) {
  const Context& context = operation.context;
  const Context::Effort& effort = context.effort;
  const bool reads = operation.row.privilege.purpose == Purpose::kRead;
  out.add_all(effort.cursor_fields);
  if (context.route) out.add("nShards", context.route->shards);
  if (reads || !effort.plan_summary.empty()) {
    out.add("keysExamined", Value::narrowest(effort.keys_examined));
    out.add("docsExamined", Value::narrowest(effort.documents_examined));
  }
  if (effort.sorted_in_memory) out.add("hasSortStage", true);
  if (reads) out.add("nreturned", Value::narrowest(effort.rows_returned));
  if (!effort.plan_summary.empty()) out.add("planSummary", effort.plan_summary);
}

struct Ending {
  const Operation& operation;
  std::int64_t millis;
  const Document* reply;
  const Error* error;

  Document describe(std::size_t max_command_bytes) const {
    const Context& context = operation.context;
    Builder out;
    out.add("op", operation.kind()).add("ns", operation.ns());
    out.add("command", operation.command(max_command_bytes)).add("opid", operation.id());
    add_effort(out, operation);
    if (reply != nullptr) {
      add_write_counts(out, operation.row.traffic, *reply);
      out.add("responseLength", static_cast<int>(reply->byte_size()));
    } else {
      out.add("ok", 0.0).add("errMsg", error->what()).add("errName", code_name(error->code()));
      out.add("errCode", static_cast<int>(error->code()));
    }
    out.add("millis", Value::narrowest(millis)).add("ts", Date::now());
    if (context.route) out.add("replicaSet", context.server.options().replica_set);
    const std::string& peer = context.connection.peer;
    out.add("client", peer.substr(0, peer.rfind(':')));
    if (!context.connection.application.empty()) out.add("appName", context.connection.application);
    const auth::Caller caller(operation.caller);
    if (caller.is_nobody()) return out.add("allUsers", Array{}).add("user", "").finish();
    const auth::Name user = caller.name();
    return out.add("allUsers", Array{user.encode(auth::Kind::kUser)})
        .add("user", user.text())
        .finish();
  }
};

void create_collection(Server& server, std::string_view database) {
  const Document reply = server.run(Document{
      {"create", kCollection}, {"capped", true}, {"size", kCollectionBytes}, {"$db", database}});
  // One that the user has made, with a size of their own, stays.
  if (!reply["code"].identical(static_cast<int>(ErrorCode::kNamespaceExists))) require_ok(reply);
}

void record(Server& server, std::string_view database, DocumentView entry) {
  const net::TimeLimit limit(net::Clock::now() + kRecordingPatience);
  try {
    create_collection(server, database);
    require_ok(server.run(
        Document{{"insert", kCollection}, {"documents", Array{entry}}, {"$db", database}}));
  } catch (const Error& error) {
    log::debug("A command on {} was not profiled: {}", database, error.what());
  }
}

// Handshakes and waits between nodes are slow by design, and this process's own commands include
// the profiler's.
bool is_worth_reporting(const Operation& operation) {
  const Purpose purpose = operation.row.privilege.purpose;
  if (purpose == Purpose::kConnect || operation.context.connection.id == 0) return false;
  return purpose != Purpose::kInternal || operation.row.access != Access::kNone;
}

}  // namespace

struct Profiler::Selector {
  Selector(const Context& context, DocumentView written) : bytes(written) {
    prepare_environment(environment, command_time(context), {}, {});
    filter = query::parse_filter(bytes, environment);
  }

  // A filter that fails must not fail the command that it looks at.
  bool matches(DocumentView entry) const {
    try {
      return filter.matches(entry);
    } catch (const Error&) {
      return false;
    }
  }

  Document bytes;
  query::Environment environment;
  query::Filter filter;
};

bool Profiler::keeps_entries(std::int64_t level) {
  return level == static_cast<int>(Level::kSlow) || level == static_cast<int>(Level::kAll);
}

bool Profiler::may_report(const Context& context) const {
  if (context.operation == nullptr) return false;
  if (any_setting_ || log::enabled(log::Component::kCommand)) return true;
  // A command that has examined so little is not slow for its plan, and is spared the clock.
  const Context::Effort& effort = context.effort;
  const std::chrono::milliseconds slow(parameters_.slow_command_millis);
  if (effort.keys_examined <= 1 && effort.documents_examined <= 1) return slow.count() <= 0;
  return net::Clock::now() - context.operation->began >= slow;
}

void Profiler::observe(const Operation& operation, net::Duration taken, const Document* reply,
                       const Error* error) {
  const Ending ending{operation, taken / std::chrono::milliseconds(1), reply, error};
  const bool slow = ending.millis >= parameters_.slow_command_millis;
  const bool verbose = log::enabled(log::Component::kCommand);
  if (!(slow || verbose || any_setting_) || !is_worth_reporting(operation)) return;

  const std::string_view database = operation.args.database();
  const Setting setting = setting_of(database);
  // A getMore that comes back empty has only waited for events.
  const bool waited = operation.row.traffic == Traffic::kGetMore && error == nullptr &&
                      operation.context.effort.rows_returned == 0;
  const bool chosen = setting.filter ? setting.filter->matches(ending.describe(kMaxCommandBytes))
                                     : slow && !waited && is_sampled();
  if (chosen || verbose) {
    const Document entry = ending.describe(kMaxLoggedCommandBytes);
    log::info("{}: {}", chosen ? "Slow command" : "Command", to_json(entry));
    if (chosen) operation.context.server.monitoring().slow_commands.add(operation, entry);
  }
  if (setting.level == Level::kAll || (setting.level == Level::kSlow && chosen)) {
    record(operation.context.server, database, ending.describe(kMaxCommandBytes));
  }
}

Document Profiler::configure(Context& context, const Arguments& args) {
  const std::int64_t level = args.integer(args.name());
  const std::optional<std::int64_t> slow_millis = args.optional_integer("slowms");
  const double rate = args.has("sampleRate") ? args["sampleRate"].to_double() : sample_rate_.load();
  if (!(rate >= 0 && rate <= 1)) fail(ErrorCode::kBadValue, "sampleRate must be from 0 to 1");

  const Setting old = setting_of(args.database());
  Setting wanted = old;
  if (const Value filter = args["filter"]; filter.is_document()) {
    wanted.filter = std::make_shared<Selector>(context, filter.as_document());
  } else if (filter.identical("unset")) {
    wanted.filter = nullptr;
  } else if (!filter.is_missing()) {
    fail(ErrorCode::kBadValue, "The profiler's filter must be an object or \"unset\"");
  }
  // Any other level only asks. A router's entries are kept by the shards.
  if (level == 0) wanted.level = Level::kOff;
  if (keeps_entries(level) && context.server.options().program != Program::kRouter) {
    wanted.level = static_cast<Level>(level);
    create_collection(context.server, args.database());
  }

  Builder out;
  out.add("was", static_cast<int>(old.level));
  out.add("slowms", Value::narrowest(parameters_.slow_command_millis));
  out.add("sampleRate", sample_rate_.exchange(rate));
  if (old.filter) out.add("filter", old.filter->filter.to_document());
  if (old.filter || wanted.filter) out.add("note", "A filter replaces slowms and sampleRate.");
  if (slow_millis) {
    parameters_.slow_command_millis = std::clamp<std::int64_t>(*slow_millis, INT32_MIN, INT32_MAX);
  }
  set(args.database(), std::move(wanted));
  return out.finish();
}

void Profiler::forget(std::string_view database) { set(database, {}); }

Profiler::Setting Profiler::setting_of(std::string_view database) {
  if (!any_setting_) return {};
  const std::lock_guard lock(mutex_);
  const auto found = settings_.find(database);
  return found == settings_.end() ? Setting() : found->second;
}

void Profiler::set(std::string_view database, Setting setting) {
  const std::lock_guard lock(mutex_);
  if (setting.level == Level::kOff && !setting.filter) {
    settings_.erase(std::string(database));
  } else {
    settings_[std::string(database)] = std::move(setting);
  }
  any_setting_ = !settings_.empty();
}

bool Profiler::is_sampled() const {
  constexpr int kBits = 53;
  return std::ldexp(static_cast<double>(random_bits() >> (64 - kBits)), -kBits) < sample_rate_;
}

}  // namespace ostraca
