#include "server/fail_points.h"

#include <algorithm>

#include "server/commands/families.h"
#include "server/server.h"

namespace ostraca {
namespace {

FailPoint fail_command;
FailPoint on_retryable_write;
FailPoint fail_get_more;
FailPoint always_time_out;
FailPoint never_time_out;
FailPoint pause_resharding;
FailPoint pause_migration;
FailPoint stop_replication;
FailPoint stop_applying;

constexpr std::chrono::milliseconds kPausePoll{5};

ErrorCode code_in(const Fields& data, std::string_view name) {
  return static_cast<ErrorCode>(data.integer(name));
}

[[noreturn]] void hang_up(Context& context) {
  context.hang_up = true;
  fail(ErrorCode::kHostUnreachable, "A fail point closes the connection");
}

bool names_command(const Fields& data, std::string_view command) {
  const std::vector<std::string_view> names = data.strings("failCommands");
  const auto has = [&](std::string_view name) { return std::ranges::count(names, name) != 0; };
  if (command == "ismaster" || command == "isMaster") return has("isMaster") || has("ismaster");
  if (command == "findandmodify") return has("findAndModify") || has(command);
  return has(command);
}

bool names_namespace(std::string_view name, const Arguments& args) {
  const Value collection = args.name() == "getMore" ? args["collection"] : args.subject();
  if (!collection.is_string()) return name == args.database();
  return name == fmt::format("{}.{}", args.database(), collection.as_string());
}

bool selects(const Fields& data, const Context& context, const Arguments& args) {
  // Otherwise nothing could turn it off again.
  if (args.name() == "configureFailPoint") return false;
  if (context.connection.multiplexed && !data.flag("failInternalCommands")) return false;
  if (data.has("appName") && data.string("appName") != context.connection.application) return false;
  if (data.has("namespace") && !names_namespace(data.string("namespace"), args)) return false;
  return names_command(data, args.name());
}

void pause_at(FailPoint& point, std::string_view phase, FunctionRef<void()> check) {
  const auto applies = [phase](DocumentView data) { return data["phase"].identical(phase); };
  if (!point.fire(applies)) return;
  for (; point.is_on(); net::sleep_for(kPausePoll)) check();
}

// Each throws for data that its fail point could not follow.
void check_fail_command(const Fields& data) {
  data.allow_only({"failCommands", "appName", "namespace", "failInternalCommands", "errorCode",
                   "errorExtraInfo", "errorLabels", "writeConcernError", "closeConnection",
                   "blockConnection", "blockTimeMS"});
  data.strings("failCommands");
  data.string_or("appName", "");
  data.string_or("namespace", "");
  data.flag("failInternalCommands");
  if (data.flag("blockConnection") && !data.optional_count("blockTimeMS")) {
    fail(ErrorCode::kInvalidOptions, "blockConnection needs a blockTimeMS");
  }
}

void check_retryable_write(const Fields& data) {
  data.allow_only({"closeConnection", "failBeforeCommitExceptionCode"});
}

void check_get_more(const Fields& data) { data.allow_only({"errorCode", "closeConnection"}); }
void check_phase(const Fields& data) { data.allow_only({"phase"}).string_or("phase", ""); }
void check_no_data(const Fields& data) { data.allow_only({}); }

struct Named {
  std::string_view name;
  FailPoint* point;
  void (*check)(const Fields& data);
};

constexpr Named kFailPoints[] = {
    {"failCommand", &fail_command, check_fail_command},
    {"onPrimaryTransactionalWrite", &on_retryable_write, check_retryable_write},
    {"failGetMoreAfterCursorCheckout", &fail_get_more, check_get_more},
    {"maxTimeAlwaysTimeOut", &always_time_out, check_no_data},
    {"maxTimeNeverTimeOut", &never_time_out, check_no_data},
    {"stopReplProducer", &stop_replication, check_no_data},
    {"rsSyncApplyStop", &stop_applying, check_no_data},
    {"pauseResharding", &pause_resharding, check_phase},
    {"pauseMigration", &pause_migration, check_phase},
};

Document run_configure_fail_point(Server&, Context&, const Arguments& args) {
  const std::string_view name = args.string(args.name());
  const auto* named = std::ranges::find(kFailPoints, name, &Named::name);
  if (named == std::end(kFailPoints)) unsupported(fmt::format("the fail point {}", name));
  const DocumentView data = args.document_or_empty("data");
  named->check(Fields(data, "data"));
  return {{"count", named->point->configure(args["mode"], data)}};
}

Document run_test_version_2(Server&, Context&, const Arguments&) { return {}; }

constexpr Field kFields[] = {{"mode", FieldType::kAny, true}, {"data", FieldType::kDocument}};

constexpr Command<Server> kCommands[] = {
    {.name = "configureFailPoint",
     .help = "Turns a fault for tests on or off.",
     .privilege = {Action::kSetParameter, Scope::kCluster},
     .fields = kFields,
     .run = run_configure_fail_point},
    {.name = "testVersion2",
     .help = "Answers at once, and will never be in API version 1.",
     .privilege = {Action::kAnyUser, Scope::kDatabase},
     .run = run_test_version_2}};

}  // namespace

FailPoint::Mode FailPoint::parse_mode(Value mode) {
  if (mode.identical("off")) return {.times = 0};
  if (mode.identical("alwaysOn")) return {};
  if (!mode.is_document() || mode.as_document().count() != 1) {
    fail(ErrorCode::kBadValue, "A mode is \"off\", \"alwaysOn\", or an object with one field");
  }
  const Fields fields(mode.as_document(), "mode");
  fields.allow_only({"times", "skip", "activationProbability"});
  Mode parsed{.skips = fields.optional_count("skip").value_or(0),
              .times = fields.optional_count("times").value_or(INT64_MAX)};
  if (const Value chance = fields["activationProbability"]; !chance.is_missing()) {
    if (!chance.is_number() || !(chance.to_double() >= 0 && chance.to_double() <= 1)) {
      fail(ErrorCode::kBadValue, "activationProbability must be a number from 0 to 1");
    }
    parsed.probability = chance.to_double();
  }
  return parsed;
}

std::int64_t FailPoint::configure(Value mode, DocumentView data) {
  const Mode parsed = parse_mode(mode);
  const std::lock_guard lock(mutex_);
  mode_ = parsed;
  data_ = Document(data);
  on_ = mode_.times != 0;
  return hits_;
}

std::optional<Document> FailPoint::fire(FunctionRef<bool(DocumentView)> applies) {
  if (!is_on()) return std::nullopt;
  const std::lock_guard lock(mutex_);
  if (mode_.times == 0 || !applies(data_)) return std::nullopt;
  if (mode_.skips > 0) {
    --mode_.skips;
    return std::nullopt;
  }
  constexpr double kDrawsInOne = 0x1p53;
  if (static_cast<double>(random_bits() >> 11) >= mode_.probability * kDrawsInOne) {
    return std::nullopt;
  }
  on_ = --mode_.times != 0;
  ++hits_;
  return data_;
}

std::optional<Document> FailPoint::fire() {
  return fire([](DocumentView) { return true; });
}

void add_test_commands(Server& server) { server.commands().add(kCommands, server); }

namespace fail_points {

void before_command(Context& context, const Arguments& args) {
  const std::optional<Document> fired = fail_command.fire(
      [&](DocumentView data) { return selects(Fields(data, "data"), context, args); });
  if (!fired) return;
  const Fields data(*fired, "data");
  if (data.flag("blockConnection")) {
    const std::int64_t millis = std::min<std::int64_t>(data.integer("blockTimeMS"), INT32_MAX);
    net::sleep_for(std::chrono::milliseconds(millis));
  }
  if (data.flag("closeConnection")) hang_up(context);
  if (!data.has("errorCode") && !data.has("writeConcernError")) return;
  context.reply_fields = Document{{"errorLabels", data.optional("errorLabels", Type::kArray)}};
  if (data.has("errorCode")) {
    throw Error(code_in(data, "errorCode"), "Failing command via 'failCommand' failpoint",
                Document(data.document_or_empty("errorExtraInfo")));
  }
  context.write_concern_error = Error::from_reply(data.document("writeConcernError"));
  // The client gets it as it was given, with no codeName added.
  context.reply_fields = Builder()
                             .add("writeConcernError", data["writeConcernError"])
                             .add_all(context.reply_fields)
                             .finish();
}

void before_retryable_change(Context& context) {
  const std::optional<Document> fired = on_retryable_write.fire();
  if (!fired) return;
  const Fields data(*fired, "data");
  if (data.flag("closeConnection", true)) context.hang_up = true;
  if (!data.has("failBeforeCommitExceptionCode")) return;
  fail(code_in(data, "failBeforeCommitExceptionCode"),
       "Failing the write via 'onPrimaryTransactionalWrite' failpoint");
}

void after_cursor_checkout(Context& context) {
  const std::optional<Document> fired = fail_get_more.fire();
  if (!fired) return;
  const Fields data(*fired, "data");
  if (data.flag("closeConnection")) hang_up(context);
  fail(data.has("errorCode") ? code_in(data, "errorCode") : ErrorCode::kInternalError,
       "Hit the 'failGetMoreAfterCursorCheckout' failpoint");
}

void at_resharding_phase(std::string_view phase, FunctionRef<void()> check) {
  pause_at(pause_resharding, phase, check);
}

void at_migration_phase(std::string_view phase) {
  pause_at(pause_migration, phase, [] {});
}

void before_applying() {
  if (!stop_applying.is_on() || !stop_applying.fire()) return;
  while (stop_applying.is_on()) net::sleep_for(kPausePoll);
}

bool drops_log_entries() { return stop_replication.fire().has_value(); }

net::Deadline deadline_for(net::Deadline began, net::Duration limit) {
  if (never_time_out.fire()) return net::kNever;
  if (always_time_out.fire()) fail(ErrorCode::kMaxTimeMSExpired, "operation exceeded time limit");
  return began + limit;
}

}  // namespace fail_points
}  // namespace ostraca
