#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>

#include "proto/document.h"
#include "proto/error_code.h"
#include "proto/invariant.h"

namespace ostraca {

// Whatever a client, a peer or the disk can cause. Becomes {ok: 0, code, codeName, errmsg} in the
// dispatcher, or one entry of a batch's writeErrors.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message, Document details = {})
      : std::runtime_error(message), code_(code), details_(std::move(details)) {}

  ErrorCode code() const noexcept { return code_; }
  // Further fields of the reply, such as keyPattern and keyValue.
  DocumentView details() const noexcept { return details_; }

  // Adds code, codeName, errmsg and the details.
  void append_to(Builder& out) const;
  // Reads those fields back from a reply, a write error or a write concern error.
  static Error from_reply(DocumentView reply);

 private:
  ErrorCode code_;
  Document details_;
};

// Throws the error in a command's reply, if "ok" is false.
void require_ok(DocumentView reply);

[[noreturn]] void fail_formatted(ErrorCode code, fmt::string_view format, fmt::format_args args);

// Throws Error, with the formatting kept out of the caller's code.
template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  fail_formatted(code, format, fmt::make_format_args(args...));
}

// Refuses a MongoDB feature by name, with CommandNotSupported.
[[noreturn]] void unsupported(std::string_view feature);

}  // namespace ostraca
