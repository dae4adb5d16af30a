#include "server/query/changes/resume_token.h"

#include <algorithm>

#include "proto/error.h"
#include "proto/hex.h"
#include "server/query/expression/text_encoding.h"

namespace ostraca::query {
namespace {

constexpr ErrorCode kBadTypeBits{40648};
constexpr ErrorCode kEmptyToken{40649};
constexpr ErrorCode kTokenWithoutData{40647};
constexpr ErrorCode kMalformedToken{50811};

constexpr std::string_view kPrefix = "82";

constexpr std::size_t kShardAt = 8;
constexpr std::size_t kLoggedAt = 16;
constexpr std::size_t kOrdinalAt = 24;
constexpr std::size_t kInvalidationAt = 28;
constexpr std::size_t kFragmentAt = 29;
constexpr std::uint8_t kHighest = 0xFF;

}  // namespace

ResumeToken::ResumeToken(ClusterTime time, std::uint64_t shard, ClusterTime logged_at,
                         std::uint32_t ordinal) {
  char* const bytes = reinterpret_cast<char*>(bytes_.data());
  store(bytes, big_endian(time.bits()));
  store(bytes + kShardAt, big_endian(shard));
  store(bytes + kLoggedAt, big_endian(logged_at.bits()));
  store(bytes + kOrdinalAt, big_endian(ordinal));
  bytes_[kFragmentAt] = kHighest;
}

ResumeToken ResumeToken::before(ClusterTime time) {
  return ResumeToken(time, 0, {}, 0).fragment(0);
}

ResumeToken ResumeToken::after(ClusterTime time) {
  ResumeToken token = before(time);
  std::fill(token.bytes_.begin() + kShardAt, token.bytes_.end(), kHighest);
  return token;
}

ClusterTime ResumeToken::time() const {
  return ClusterTime::from_bits(big_endian(load<std::uint64_t>(bytes().data())));
}

ResumeToken ResumeToken::invalidation() const {
  ResumeToken token = *this;
  token.bytes_[kInvalidationAt] = 1;
  return token;
}

bool ResumeToken::is_invalidation() const { return bytes_[kInvalidationAt] == 1; }

ResumeToken ResumeToken::fragment(std::size_t number) const {
  ResumeToken token = *this;
  token.bytes_[kFragmentAt] = static_cast<std::uint8_t>(number);
  return token;
}

bool ResumeToken::is_fragment_of(const ResumeToken& event) const {
  return *this != event && fragment(kHighest) == event;
}

ResumeToken ResumeToken::from_bytes(std::string_view bytes) {
  if (bytes.size() != kSize) fail(kMalformedToken, "The resume token is not one of this server's");
  ResumeToken token;
  std::memcpy(token.bytes_.data(), bytes.data(), kSize);
  return token;
}

Document ResumeToken::encode() const {
  return {{"_data", std::string(kPrefix) + to_upper_hex(bytes())}};
}

ResumeToken ResumeToken::decode(DocumentView token) {
  const Value data = token["_data"];
  if (!data.is_string()) fail(kTokenWithoutData, "Bad resume token: _data must be a string");
  const std::string_view hex = data.as_string();
  if (hex.empty()) fail(kEmptyToken, "Bad resume token: _data is empty");
  if (token.has("_typeBits") && token["_typeBits"].type() != Type::kBinary) {
    fail(kBadTypeBits, "Bad resume token: _typeBits must be binary");
  }
  const std::optional<std::string> bytes = from_hex(hex);
  if (!bytes) fail(ErrorCode::kFailedToParse, "resume token string was not a valid hex string");
  return from_bytes(hex.starts_with(kPrefix) ? std::string_view(*bytes).substr(1) : "");
}

}  // namespace ostraca::query
