#include "server/auth/restrictions.h"

#include <arpa/inet.h>

#include <array>
#include <charconv>
#include <optional>
#include <string>

#include "proto/error.h"
#include "proto/fields.h"

namespace ostraca::auth {
namespace {

constexpr unsigned kAddressBits = 128;
constexpr unsigned kIpv4Bits = 32;

// An IPv4 address is held in its IPv6 form, as a listener on both families reports it.
struct IpAddress {
  std::array<unsigned char, kAddressBits / 8> bytes{};
  unsigned written_bits = kAddressBits;

  static std::optional<IpAddress> parse(std::string_view text) {
    if (text.find('\0') != std::string_view::npos) return std::nullopt;
    const bool is_ipv4 = text.find(':') == std::string_view::npos;
    const std::string ipv6 = (is_ipv4 ? "::ffff:" : "") + std::string(text);
    IpAddress address{.written_bits = is_ipv4 ? kIpv4Bits : kAddressBits};
    if (is_ipv4 && text.find('.') == std::string_view::npos) return std::nullopt;
    if (::inet_pton(AF_INET6, ipv6.c_str(), address.bytes.data()) != 1) return std::nullopt;
    return address;
  }

  // Empty for a Unix domain socket.
  static std::optional<IpAddress> of_end(std::string_view name) {
    name = name.substr(0, name.rfind(':'));
    return parse(name.starts_with('[') ? name.substr(1, name.size() - 2) : name);
  }

  bool bit(unsigned index) const { return (bytes[index / 8] >> (7 - index % 8) & 1) != 0; }
};

bool range_contains(std::string_view range, const std::optional<IpAddress>& address) {
  const std::size_t slash = range.find('/');
  const std::optional<IpAddress> first = IpAddress::parse(range.substr(0, slash));
  if (!first) fail(ErrorCode::kBadValue, "'{}' is not an IP address or a CIDR range", range);
  unsigned length = first->written_bits;
  if (slash != std::string_view::npos) {
    const auto [end, problem] = std::from_chars(range.data() + slash + 1, range.end(), length);
    if (problem != std::errc() || end != range.end() || length > first->written_bits) {
      fail(ErrorCode::kBadValue, "The range '{}' has a bad length", range);
    }
  }
  if (!address) return false;
  for (unsigned index = 0; index < kAddressBits - first->written_bits + length; ++index) {
    if (first->bit(index) != address->bit(index)) return false;
  }
  return true;
}

bool is_listed(const Fields& restriction, std::string_view field, std::string_view end) {
  if (!restriction.has(field)) return true;
  const std::optional<IpAddress> address = IpAddress::of_end(end);
  bool listed = false;
  for (const std::string_view range : restriction.strings(field)) {
    listed = range_contains(range, address) || listed;
  }
  return listed;
}

}  // namespace

bool meets_restrictions(DocumentView restrictions, const Ends& ends) {
  constexpr std::string_view kContext = "authenticationRestrictions";
  bool met = restrictions.empty();
  for (const auto& [position, entry] : restrictions) {
    if (!entry.is_document()) Fields(restrictions, kContext).fail_type(position, entry, "object");
    const Fields restriction(entry.as_document(), kContext);
    restriction.allow_only({"clientSource", "serverAddress"});
    const bool client_fits = is_listed(restriction, "clientSource", ends.client);
    const bool server_fits = is_listed(restriction, "serverAddress", ends.server);
    met = met || (client_fits && server_fits);
  }
  return met;
}

}  // namespace ostraca::auth
