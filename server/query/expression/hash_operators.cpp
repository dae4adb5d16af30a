#include <xxhash.h>

#include <string>

#include "proto/digest.h"
#include "proto/key.h"
#include "server/query/expression/operator.h"
#include "server/query/expression/text_encoding.h"

namespace ostraca::query {
namespace {

template <Digest::Kind kKind>
std::string digest_of(std::string_view bytes) {
  return Digest(kKind).add(bytes).finish();
}

std::string xxh64_digest(std::string_view bytes) {
  std::string digest(sizeof(std::uint64_t), '\0');
  store(digest.data(), big_endian(std::uint64_t{XXH64(bytes.data(), bytes.size(), 0)}));
  return digest;
}

struct Algorithm {
  std::string_view name;
  std::string (*digest)(std::string_view bytes);
};

constexpr Algorithm kAlgorithms[] = {
    {"md5", digest_of<Digest::Kind::kMd5>},
    {"sha256", digest_of<Digest::Kind::kSha256>},
    {"xxh64", xxh64_digest},
};

constexpr Signature kHash{9, 9, {{{"input", 9}, {"algorithm", 9}}}};

template <bool kAsHex>
Value hash(const Call& call) {
  const Value input = call.evaluate(0);
  const Value algorithm = call.evaluate(1);
  if (input.is_nullish()) return Value::null();
  if (!input.is_string() && input.type() != Type::kBinary) {
    call.reject(10754000, "a string or binary data", input);
  }
  const std::string digest =
      call.row_named(kAlgorithms, call.string(algorithm, 10754001), 10754002).digest(input.bytes());
  return kAsHex ? call.frame.keep(to_upper_hex(digest)) : call.frame.keep(Binary{digest});
}

Value hashed_key(const Call& call) {
  const Value input = call.evaluate(0);
  return hash_for_index(input.is_missing() ? Value::null() : input);
}

constexpr Operator kOperators[] = {
    {"$hash", hash<false>, {}, &kHash},
    {"$hexHash", hash<true>, {}, &kHash},
    {.name = "$toHashedIndexKey", .evaluate = hashed_key, .parse = parse_whole_argument},
};

}  // namespace

std::span<const Operator> hash_operators() { return kOperators; }

}  // namespace ostraca::query
