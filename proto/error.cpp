#include "proto/error.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "proto/validate.h"

namespace ostraca {
namespace {

// Messages quote their input, and a batch of them must still fit in one reply.
constexpr std::size_t kMaxErrorMessageBytes = std::size_t{16} << 10;

// These describe the reply that carried an error, so they must not travel on with it.
constexpr std::string_view kEnvelopeFields[] = {"ok",    "code",          "codeName",   "errmsg",
                                                "index", "operationTime", "errorLabels"};

bool is_detail(std::string_view name) {
  return !name.starts_with('$') &&
         std::ranges::find(kEnvelopeFields, name) == std::end(kEnvelopeFields);
}

// Drivers reject a whole reply for one string that is not UTF-8.
std::string presentable(std::string_view message) {
  std::string text(message.substr(0, kMaxErrorMessageBytes));
  if (!is_valid_utf8(text)) {
    std::ranges::replace_if(text, [](char byte) { return (byte & 0x80) != 0; }, '?');
  }
  return text;
}

}  // namespace

void invariant_failed(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "invariant failed at %s:%d: %s\n", file, line, condition);
  std::abort();
}

std::string code_name(ErrorCode code) {
  switch (code) {
    case ErrorCode::kOk: return "OK";
#define OSTRACA_CASE(name, number) \
  case ErrorCode::k##name: return #name;
      OSTRACA_ERROR_CODES(OSTRACA_CASE)
#undef OSTRACA_CASE
  }
  return "Location" + std::to_string(static_cast<std::int32_t>(code));
}

bool is_not_primary(ErrorCode code) {
  return code == ErrorCode::kNotWritablePrimary || code == ErrorCode::kNotPrimaryNoSecondaryOk ||
         code == ErrorCode::kNotPrimaryOrSecondary || code == ErrorCode::kPrimarySteppedDown ||
         code == ErrorCode::kInterruptedDueToReplStateChange;
}

bool is_network_error(ErrorCode code) {
  return code == ErrorCode::kHostUnreachable || code == ErrorCode::kHostNotFound ||
         code == ErrorCode::kNetworkTimeout || code == ErrorCode::kSocketException;
}

bool is_retryable(ErrorCode code) {
  return is_not_primary(code) || is_network_error(code) || code == ErrorCode::kShutdownInProgress ||
         code == ErrorCode::kInterruptedAtShutdown;
}

void Error::append_to(Builder& out) const {
  out.add("errmsg", presentable(what()));
  // A few of MongoDB's refusals have no code.
  if (code_ != ErrorCode::kOk) {
    out.add("code", static_cast<std::int32_t>(code_));
    out.add("codeName", code_name(code_));
  }
  out.add_all(details_);
}

Error Error::from_reply(DocumentView reply) {
  const Value code = reply["code"];
  const Value message = reply["errmsg"];
  Builder details;
  for (const auto& [name, value] : reply) {
    if (is_detail(name)) details.add(name, value);
  }
  return {code.is_number() ? static_cast<ErrorCode>(code.to_long()) : ErrorCode::kUnknownError,
          std::string(message.is_string() ? message.as_string() : "the reply gave no reason"),
          details.finish()};
}

void require_ok(DocumentView reply) {
  if (!reply["ok"].truthy()) throw Error::from_reply(reply);
}

void fail_formatted(ErrorCode code, fmt::string_view format, fmt::format_args args) {
  throw Error(code, fmt::vformat(format, args));
}

void unsupported(std::string_view feature) {
  fail(ErrorCode::kCommandNotSupported, "Ostraca does not support {}", feature);
}

}  // namespace ostraca
