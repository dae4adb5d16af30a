#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ostraca::http {

enum class Status {
  kOk = 200,
  kBadRequest = 400,
  kUnauthorized = 401,
  kForbidden = 403,
  kNotFound = 404,
  kMethodNotAllowed = 405,
  kContentTooLarge = 413,
  kMisdirected = 421,
  kHeaderTooLarge = 431,
  kInternalError = 500,
  kUnavailable = 503,
};

inline constexpr std::string_view kPlainText = "text/plain; charset=utf-8";

struct Request {
  enum class Method { kGet, kHead, kOther };

  // The query's first parameter of this name, decoded. Throws Error(BadValue) unless it is UTF-8
  // with no NUL.
  std::optional<std::string> parameter(std::string_view name) const;
  // The same, refusing all but a whole number from 0 to `most`.
  std::optional<int> number(std::string_view name, int most) const;

  Method method = Method::kGet;
  std::string path;
  std::string query;  // What follows the question mark, as it came.
  std::string host;   // Empty only in HTTP/1.0.
  std::string authorization;
  bool keep_alive = false;
};

struct Response {
  static Response text(Status status, std::string_view line) {
    return {status, kPlainText, std::string(line) + '\n'};
  }

  Status status = Status::kOk;
  std::string_view content_type;  // Of a constant.
  std::string body;
};

}  // namespace ostraca::http
