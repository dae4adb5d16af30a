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
  return fields.has(name) ? std::optional(fields.time(name)) : std::nullopt;
}

Value or_missing(const std::optional<ClusterTime>& time) { return time ? Value(*time) : Value(); }
Value if_set(bool flag) { return flag ? Value(true) : Value(); }

}  // namespace

ReadConcern ReadConcern::parse(DocumentView document) {
  const Fields fields(document, "readConcern");
  fields.allow_only({"level", "afterClusterTime", "atClusterTime", "provenance"});
  const std::string_view name = fields.string_or("level", "local");
  const auto* level = std::ranges::find(kLevels, name, [](const auto& row) { return row.first; });
  if (level == std::end(kLevels)) {
    fail(ErrorCode::kBadValue, "'{}' is not a read concern level", name);
  }
  const ReadConcern concern{.level = level->second,
                            .after = optional_time(fields, "afterClusterTime"),
                            .at = optional_time(fields, "atClusterTime")};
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
  if (fields.flag("j") && fields.flag("fsync")) {
    fail(ErrorCode::kFailedToParse, "fsync and j options cannot be used together");
  }
  WriteConcern concern{.members = fields["w"]};
  if (concern.members.is_number()) {
    const std::int64_t count = concern.members.to_long();
    if (count < 0 || count > kMaxMembers) {
      fail(ErrorCode::kFailedToParse, "w has to be between 0 and {}, not {}", kMaxMembers, count);
    }
  } else if (!concern.members.is_missing() && !concern.members.is_string()) {
    fail(ErrorCode::kFailedToParse, "w has to be a number or a string");
  }
  if (const std::int64_t millis = fields.optional_integer("wtimeout").value_or(0); millis > 0) {
    concern.timeout = std::chrono::milliseconds(std::min<std::int64_t>(millis, INT32_MAX));
  }
  return concern;
}

Document Route::encode() const {
  return {{"version", or_missing(version)},
          {"partial", if_set(partial)},
          {"now", or_missing(now)},
          {"readAt", or_missing(read_at)},
          {"statements", statement_ids.empty() ? Value() : Value(Binary{statement_ids})},
          {"ranges", ranges ? Value(Binary{*ranges}) : Value()},
          {"probe", if_set(probe)},
          {"reportTime", if_set(report_time)},
          {"attempt", attempt != 0 ? Value(attempt) : Value()}};
}

Route Route::decode(DocumentView document) {
  const Fields fields(document, "$route");
  const Value ranges = fields.optional("ranges", Type::kBinary);
  return {.version = optional_time(fields, "version"),
          .partial = fields.flag("partial"),
          .now = optional_time(fields, "now"),
          .read_at = optional_time(fields, "readAt"),
          .statement_ids = fields.optional("statements", Type::kBinary).bytes(),
          .ranges = ranges.is_missing() ? std::nullopt : std::optional(ranges.bytes()),
          .probe = fields.flag("probe"),
          .report_time = fields.flag("reportTime"),
          .attempt = static_cast<std::int32_t>(fields.optional_integer("attempt").value_or(0))};
}

}  // namespace ostraca
