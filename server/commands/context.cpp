#include "server/commands/context.h"

#include <algorithm>

#include "proto/fields.h"

namespace ostraca {
namespace {

constexpr std::int64_t kMaxMembers = 50;

constexpr std::pair<std::string_view, ReadConcern::Level> kLevels[] = {
    {"local", ReadConcern::Level::kLocal},
    {"available", ReadConcern::Level::kAvailable},
    {"majority", ReadConcern::Level::kMajority},
    {"linearizable", ReadConcern::Level::kLinearizable},
    {"snapshot", ReadConcern::Level::kSnapshot},
};

std::optional<ClusterTime> optional_time(const Fields& fields, std::string_view name) {
  if (fields[name].is_null()) fields.fail_type(name, fields[name], "timestamp");
  return fields.has(name) ? std::optional(fields.time(name)) : std::nullopt;
}

// Where a concern came from, which changes nothing about it.
void check_provenance(const Fields& concern) {
  constexpr std::string_view kSources[] = {"clientSupplied", "implicitDefault", "customDefault",
                                           "getLastErrorDefaults", "internalWriteDefault"};
  const std::string_view source = concern.string_or("provenance", kSources[0]);
  if (std::ranges::find(kSources, source) == std::end(kSources)) {
    fail(ErrorCode::kBadValue, "'{}' is not a provenance", source);
  }
}

void check_members(Value members) {
  if (members.is_number()) {
    const std::int64_t count = members.to_long();
    if (members.is_nan() || count < 0 || count > kMaxMembers) {
      fail(ErrorCode::kFailedToParse, "w has to be between 0 and {}", kMaxMembers);
    }
  } else if (members.is_document()) {
    const DocumentView tags = members.as_document();
    const auto is_count = [](const Element& tag) { return tag.value.is_number(); };
    if (tags.empty() || !std::ranges::all_of(tags, is_count)) {
      fail(ErrorCode::kFailedToParse, "A w of tags needs at least one, each with a number");
    }
  } else if (!members.is_missing() && !members.is_string()) {
    fail(ErrorCode::kFailedToParse, "w has to be a number, a string or a document of tags");
  }
}

Value or_missing(const std::optional<ClusterTime>& time) { return time ? Value(*time) : Value(); }
Value if_set(bool flag) { return flag ? Value(true) : Value(); }

struct RouteField {
  std::string_view name;
  Type type;
  void (*read)(Route& route, Value value, const Fields& all);
};

template <auto kMember>
void read_time(Route& route, Value value, const Fields&) {
  route.*kMember = value.as_timestamp();
}

template <auto kMember>
void read_flag(Route& route, Value value, const Fields&) {
  route.*kMember = value.as_bool();
}

template <auto kMember>
void read_bytes(Route& route, Value value, const Fields&) {
  route.*kMember = value.bytes();
}

void read_attempt(Route& route, Value value, const Fields&) { route.attempt = value.as_int(); }

void read_shards(Route& route, Value value, const Fields&) { route.shards = value.as_int(); }

void read_fence(Route& route, Value value, const Fields& all) {
  route.fence = {all.time("fence"), value.as_long()};
}

void read_client_write(Route& route, Value value, const Fields& all) {
  route.on_behalf_of = {all.uuid("forSession"), TxnNumber{value.as_long()}};
}

void read_caller(Route& route, Value value, const Fields&) { route.caller = value.as_document(); }

void read_with_next(Route&, Value, const Fields&) {}

constexpr RouteField kRouteFields[] = {
    {"version", Type::kTimestamp, read_time<&Route::version>},
    {"caller", Type::kDocument, read_caller},
    {"now", Type::kTimestamp, read_time<&Route::now>},
    {"readAt", Type::kTimestamp, read_time<&Route::read_at>},
    {"partial", Type::kBool, read_flag<&Route::partial>},
    {"reportTime", Type::kBool, read_flag<&Route::report_time>},
    {"statements", Type::kBinary, read_bytes<&Route::statement_ids>},
    {"ranges", Type::kBinary, read_bytes<&Route::ranges>},
    {"probe", Type::kBool, read_flag<&Route::probe>},
    {"attempt", Type::kInt, read_attempt},
    {"historic", Type::kBool, read_flag<&Route::historic>},
    {"fence", Type::kTimestamp, read_with_next},
    {"tieBreaker", Type::kLong, read_fence},
    {"handOver", Type::kBool, read_flag<&Route::hand_over>},
    {"itemize", Type::kBool, read_flag<&Route::itemize>},
    {"shards", Type::kInt, read_shards},
    {"forSession", Type::kBinary, read_with_next},
    {"forNumber", Type::kLong, read_client_write},
};

}  // namespace

ReadConcern ReadConcern::parse(DocumentView document) {
  const Fields fields(document, "readConcern");
  fields.allow_only({"level", "afterClusterTime", "atClusterTime", "provenance"});
  check_provenance(fields);
  const std::string_view name = fields.string_or("level", "local");
  const auto* level = std::ranges::find(kLevels, name, [](const auto& row) { return row.first; });
  if (level == std::end(kLevels)) {
    fail(ErrorCode::kBadValue, "'{}' is not a read concern level", name);
  }
  const ReadConcern concern{.level = level->second,
                            .after = optional_time(fields, "afterClusterTime"),
                            .at = optional_time(fields, "atClusterTime")};
  if (concern.after == ClusterTime()) {
    fail(ErrorCode::kInvalidOptions, "afterClusterTime cannot be zero");
  }
  if (concern.at && concern.at->seconds == 0) {
    fail(ErrorCode::kInvalidOptions, "atClusterTime cannot be zero");
  }
  if (concern.after && concern.at) {
    fail(ErrorCode::kInvalidOptions, "Can not specify both afterClusterTime and atClusterTime");
  }
  if (concern.at && concern.level != Level::kSnapshot) {
    fail(ErrorCode::kInvalidOptions, "atClusterTime needs the read concern level snapshot");
  }
  if (concern.after &&
      (concern.level == Level::kAvailable || concern.level == Level::kLinearizable)) {
    fail(ErrorCode::kInvalidOptions, "afterClusterTime does not go with the level {}", name);
  }
  return concern;
}

WriteConcern WriteConcern::parse(DocumentView document) {
  const Fields fields(document, "writeConcern");
  fields.allow_only({"w", "j", "fsync", "wtimeout", "provenance"});
  check_provenance(fields);
  const bool journaled = fields.flag("j");
  if (fields.flag("fsync") && journaled) {
    fail(ErrorCode::kFailedToParse, "fsync and j options cannot be used together");
  }
  WriteConcern concern{.members = fields.has("w") ? fields["w"] : Value()};
  check_members(concern.members);
  if (journaled && !concern.acknowledged()) concern.members = 1;
  const std::int64_t millis = fields["wtimeout"].is_number() ? fields.integer("wtimeout") : 0;
  if (millis > INT32_MAX) fail(ErrorCode::kFailedToParse, "wtimeout must fit in 32 bits");
  if (millis > 0) concern.timeout = std::chrono::milliseconds(millis);
  return concern;
}

Document Route::encode() const {
  const Value none{};
  return {
      {"version", or_missing(version)},
      {"caller", caller.empty() ? none : Value(caller)},
      {"partial", if_set(partial)},
      {"now", or_missing(now)},
      {"readAt", or_missing(read_at)},
      {"statements", statement_ids.empty() ? Value() : Value(Binary{statement_ids})},
      {"ranges", ranges ? Value(Binary{*ranges}) : Value()},
      {"probe", if_set(probe)},
      {"reportTime", if_set(report_time)},
      {"attempt", attempt != 0 ? Value(attempt) : none},
      {"historic", if_set(historic)},
      {"fence", fence ? Value(fence->time) : none},
      {"tieBreaker", fence ? Value(fence->tie_breaker) : none},
      {"handOver", if_set(hand_over)},
      {"itemize", if_set(itemize)},
      {"shards", shards != 1 ? Value(shards) : none},
      {"forSession", on_behalf_of ? Value(on_behalf_of->session) : none},
      {"forNumber", on_behalf_of ? Value(static_cast<std::int64_t>(on_behalf_of->number)) : none}};
}

// Every routed request passes here, and most have one or two of the fields.
Route Route::decode(DocumentView document) {
  const Fields fields(document, "$route");
  Route route;
  for (const Element& element : document) {
    const auto* field = std::ranges::find(kRouteFields, element.name, &RouteField::name);
    if (field == std::end(kRouteFields)) fields.fail_unknown(element.name);
    if (element.value.type() != field->type) {
      fields.fail_type(element.name, element.value, type_name(field->type));
    }
    field->read(route, element.value, fields);
  }
  return route;
}

}  // namespace ostraca
