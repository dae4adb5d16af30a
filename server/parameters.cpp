#include "server/parameters.h"

#include <algorithm>
#include <charconv>

#include "proto/error.h"
#include "proto/json.h"
#include "server/version.h"

namespace ostraca {
namespace {

struct Parameter {
  std::string_view name;
  std::atomic<std::int64_t> Parameters::* value;
  std::int64_t least;
  std::int64_t greatest = INT32_MAX;
  bool only_at_start_up = false;
};

// Shards keep the outcomes of retryable writes for this long, and no longer.
constexpr std::int64_t kMaxSessionMinutes = 30;

constexpr Parameter kParameters[] = {
    {"cursorTimeoutMillis", &Parameters::cursor_timeout_millis, 1},
    {"maxOpenCursors", &Parameters::max_open_cursors, 1},
    {"slowCommandMillis", &Parameters::slow_command_millis, 0},
    {"transactionLifetimeLimitSeconds", &Parameters::transaction_lifetime_seconds, 1},
    {"localLogicalSessionTimeoutMinutes", &Parameters::session_timeout_minutes, 1,
     kMaxSessionMinutes, true},
    {"allowDiskUseByDefault", &Parameters::allow_disk_use_by_default, 0, 1},
    {"queryStageMemoryBytes", &Parameters::stage_memory_bytes, 1024},
    {"queryThreads", &Parameters::query_threads, 0, 1024},
    {"parallelScanMinDocuments", &Parameters::parallel_scan_documents, 1},
    {"enableTestCommands", &Parameters::enable_test_commands, 0, 1, true},
    {"testClockOffsetMillis", &Parameters::clock_offset_millis, INT32_MIN, INT32_MAX, true},
};

std::optional<std::int64_t> to_number(Value value) {
  if (value.identical(true) || value.identical("true")) return 1;
  if (value.identical(false) || value.identical("false")) return 0;
  if (!value.is_string()) return value.to_exact_long();
  const std::string_view text = value.as_string();
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

}  // namespace

void Parameters::finish_start_up() {
  if (clock_offset_millis != 0 && enable_test_commands == 0) {
    fail(ErrorCode::kInvalidOptions, "testClockOffsetMillis needs enableTestCommands");
  }
  started_ = true;
}

Document Parameters::all() const {
  Builder out;
  out.add("featureCompatibilityVersion", Document{{"version", kFeatureCompatibilityVersion}});
  for (const Parameter& parameter : kParameters) {
    out.add(parameter.name, (this->*parameter.value).load());
  }
  return out.finish();
}

std::int64_t Parameters::set(std::string_view name, Value value) {
  const auto* parameter = std::ranges::find(kParameters, name, &Parameter::name);
  if (parameter == std::end(kParameters)) {
    fail(ErrorCode::kInvalidOptions, "attempted to set unrecognized parameter [{}]", name);
  }
  if (started_ && parameter->only_at_start_up) {
    fail(ErrorCode::kIllegalOperation, "not allowed to change [{}] at runtime", name);
  }
  const std::optional<std::int64_t> number = to_number(value);
  if (!number || *number < parameter->least || *number > parameter->greatest) {
    fail(ErrorCode::kBadValue, "{} must be a whole number from {} to {}, not {}", name,
         parameter->least, parameter->greatest, describe(value));
  }
  return (this->*parameter->value).exchange(*number);
}

}  // namespace ostraca
