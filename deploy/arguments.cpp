#include "deploy/arguments.h"

#include <charconv>
#include <filesystem>

#include "proto/error.h"

namespace ostraca::deploy {

std::optional<std::string> Arguments::text(std::string_view flag) const {
  const auto found = flags_.find(flag);
  if (found == flags_.end()) return std::nullopt;
  if (found->second.empty()) fail(ErrorCode::kInvalidOptions, "--{} needs a value", flag);
  return found->second;
}

std::optional<int> Arguments::number(std::string_view flag) const {
  const std::optional<std::string> digits = text(flag);
  if (!digits) return std::nullopt;
  int value = 0;
  const char* end = digits->data() + digits->size();
  const auto [stop, problem] = std::from_chars(digits->data(), end, value);
  if (problem != std::errc() || stop != end) {
    fail(ErrorCode::kInvalidOptions, "--{} needs a whole number, not '{}'", flag, *digits);
  }
  return value;
}

std::string Arguments::folder() const {
  return std::filesystem::weakly_canonical(
      std::filesystem::absolute(text("dir").value_or("ostraca-data")));
}

}  // namespace ostraca::deploy
