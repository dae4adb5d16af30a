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
};

constexpr Parameter kParameters[] = {
    {"cursorTimeoutMillis", &Parameters::cursor_timeout_millis, 1},
    {"maxOpenCursors", &Parameters::max_open_cursors, 1},
    {"slowCommandMillis", &Parameters::slow_command_millis, 0},
    {"transactionLifetimeLimitSeconds", &Parameters::transaction_lifetime_seconds, 1},
};

std::optional<std::int64_t> to_number(Value value) {
  if (!value.is_string()) return value.to_exact_long();
  const std::string_view text = value.as_string();
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

}  // namespace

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
  const std::optional<std::int64_t> number = to_number(value);
  if (!number || *number < parameter->least || *number > parameter->greatest) {
    fail(ErrorCode::kBadValue, "{} must be a whole number from {} to {}, not {}", name,
         parameter->least, parameter->greatest, describe(value));
  }
  return (this->*parameter->value).exchange(*number);
}

}  // namespace ostraca
