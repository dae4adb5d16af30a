#include "deploy/client/uri.h"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <charconv>

#include "proto/error.h"
#include "proto/namespace.h"

namespace ostraca::deploy {
namespace {

constexpr std::string_view kScheme = "mongodb://";

[[noreturn]] void refuse(std::string_view problem) {
  fail(ErrorCode::kInvalidOptions, "bad URI: {}", problem);
}

// Removes and returns what comes before the separator, or everything if there is none.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), head.size() + 1));
  return head;
}

std::string percent_decode(std::string_view text) {
  std::string decoded;
  for (std::size_t i = 0; i < text.size(); ++i) {
    unsigned char byte = text[i];
    if (byte == '%') {
      const std::string_view digits = text.substr(i + 1, 2);
      const char* stop = std::from_chars(digits.begin(), digits.end(), byte, 16).ptr;
      if (stop - digits.begin() != 2 || byte == 0) refuse("a literal % must be written %25");
      i += 2;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

struct Option {
  std::string_view name;
  std::string Uri::* text = nullptr;
  bool Uri::* flag = nullptr;
};

constexpr Option kOptions[] = {
    {"replicaSet", &Uri::replica_set}, {"directConnection", nullptr, &Uri::direct},
    {"authSource", &Uri::auth_source}, {"authMechanism", &Uri::auth_mechanism},
    {"tls", nullptr, &Uri::tls},       {"ssl", nullptr, &Uri::tls},
    {"tlsCAFile", &Uri::tls_ca_file},  {"tlsCertificateKeyFile", &Uri::tls_certificate_key_file},
};

void set_option(Uri& uri, std::string_view name, const std::string& value) {
  const auto* option = std::ranges::find_if(
      kOptions, [name](const Option& row) { return boost::iequals(row.name, name); });
  if (option == std::end(kOptions)) refuse(fmt::format("the option '{}' is not supported", name));
  if (value.empty()) refuse(fmt::format("{} needs a value", name));
  if (option->text != nullptr) {
    uri.*option->text = value;
    return;
  }
  if (value != "true" && value != "false") refuse(fmt::format("{} must be true or false", name));
  uri.*option->flag = value == "true";
}

void set_credentials(Uri& uri, std::string_view credentials) {
  const bool has_password = credentials.find(':') != std::string_view::npos;
  uri.user = percent_decode(take_until(credentials, ':'));
  if (uri.user.empty()) refuse("there is no user before the @");
  if (has_password) uri.password = percent_decode(credentials);
}

// It is not quoted: if a shell has cut the URI short, it is the user and a part of the password.
net::Address parse_host(std::string_view text) {
  try {
    return net::Address::parse(text);
  } catch (const Error&) {
    refuse("an address is written HOST or HOST:PORT, with a port from 1 to 65535");
  }
}

}  // namespace

std::string hide_passwords(std::string_view text) {
  std::string hidden;
  while (!text.empty()) {
    const std::string_view word = take_until(text, ' ');
    const std::size_t scheme = word.find("://");
    const std::size_t colon =
        scheme == std::string_view::npos ? scheme : word.find(':', scheme + 1);
    const std::size_t at = word.rfind('@');
    if (at != std::string_view::npos && colon < at) {
      hidden += fmt::format("{}:***{}", word.substr(0, colon), word.substr(at));
    } else {
      hidden += word;
    }
    if (!text.empty()) hidden += ' ';
  }
  return hidden;
}

Uri Uri::parse(std::string_view text) {
  if (!text.starts_with(kScheme)) refuse("it must have the form mongodb://HOST:PORT/");
  text.remove_prefix(kScheme.size());
  Uri uri;
  // With an unescaped @ further on, a part of a password could be quoted as a host or an option.
  if (const std::size_t at = text.find('@'); at != std::string_view::npos) {
    if (text.rfind('@') != at || text.find_first_of("/?") < at) {
      refuse("@, / and ? in a user, a password or an option must be written %40, %2F and %3F");
    }
    set_credentials(uri, take_until(text, '@'));
  }
  std::string_view path = take_until(text, '?');
  std::string_view hosts = take_until(path, '/');
  uri.database = percent_decode(path);
  do {
    uri.hosts.push_back(parse_host(take_until(hosts, ',')));
  } while (!hosts.empty());
  try {
    if (!uri.database.empty()) require_valid_database_name(uri.database);
  } catch (const Error& error) {
    refuse(error.what());
  }
  uri.auth_source = uri.database.empty() ? "admin" : uri.database;
  while (!text.empty()) {
    std::string_view value = take_until(text, '&');
    const std::string_view name = take_until(value, '=');
    set_option(uri, name, percent_decode(value));
  }
  if (uri.direct && uri.hosts.size() > 1) refuse("directConnection takes one host");
  return uri;
}

std::string Uri::to_string() const {
  std::string text(kScheme);
  for (const net::Address& host : hosts) text += host.to_string() + ",";
  text.back() = '/';
  return text;
}

}  // namespace ostraca::deploy
