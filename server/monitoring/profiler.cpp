#include "server/monitoring/profiler.h"

#include <algorithm>
#include <cmath>

#include "proto/json.h"
#include "server/commands/query.h"
#include "server/log.h"
#include "server/monitoring/operations.h"
#include "server/parameters.h"
#include "server/query/match/filter.h"
#include "server/server.h"

namespace ostraca {
namespace {

constexpr std::string_view kCollection = "system.profile";
constexpr int kCollectionBytes = 1 << 20;
constexpr std::size_t kMaxProfiledCommandBytes = 50 << 10;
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
    if (operation.row.privilege.purpose == Purpose::kRead) {
      out.add("keysExamined", Value::narrowest(context.effort.keys_examined));
      out.add("docsExamined", Value::narrowest(context.effort.documents_examined));
      out.add("nreturned", Value::narrowest(context.effort.rows_returned));
    }
    if (reply != nullptr) {
      add_write_counts(out, operation.row.traffic, *reply);
      out.add("responseLength", static_cast<int>(reply->byte_size()));
    } else {
      out.add("ok", 0.0).add("errMsg", error->what()).add("errName", code_name(error->code()));
      out.add("errCode", static_cast<int>(error->code()));
    }
    out.add("millis", Value::narrowest(millis)).add("ts", Date::now());
    const std::string& peer = context.connection.peer;
    out.add("client", peer.substr(0, peer.rfind(':')));
    if (!context.connection.application.empty()) out.add("appName", context.connection.application);
    return out.add("allUsers", Array{}).add("user", "").finish();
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
  const bool chosen = setting.filter
                          ? setting.filter->matches(ending.describe(kMaxProfiledCommandBytes))
                          : slow && !waited && is_sampled();
  if (chosen || verbose) {
    log::info("{}: {}", chosen ? "Slow command" : "Command",
              to_json(ending.describe(kMaxLoggedCommandBytes)));
  }
  if (setting.level == Level::kAll || (setting.level == Level::kSlow && chosen)) {
    record(operation.context.server, database, ending.describe(kMaxProfiledCommandBytes));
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
  // Any other level only asks.
  if (level >= 0 && level <= static_cast<int>(Level::kAll)) {
    wanted.level = static_cast<Level>(level);
    if (wanted.level != Level::kOff) {
      if (context.server.options().program == Program::kRouter) {
        fail(ErrorCode::kBadValue, "A router keeps no profile, and takes only the level 0");
      }
      create_collection(context.server, args.database());
    }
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
