// The low-level interface skips OpenSSL 3's look-up on every call, and loads no provider.
#define OPENSSL_API_COMPAT 10101
#include <openssl/md5.h>

#include "proto/code_with_scope.h"
#include "proto/decimal.h"
#include "proto/intel_decimal.h"
#include "proto/key.h"

namespace ostraca {
namespace {

constexpr std::int32_t kSeed = 0;

// As MongoDB does: doubles are truncated but decimals rounded, and the double 2^63 wraps around.
std::int64_t squash(Value number) {
  if (number.type() == Type::kDouble && number.as_double() == 0x1p63) return INT64_MIN;
  if (number.type() != Type::kDecimal) return number.to_long();
  _IDEC_flags flags = 0;
  return decimal::to_long(decimal::from_bid(
      bid128_round_integral_nearest_even(decimal::to_bid(number.as_decimal()), &flags)));
}

class Hasher {
 public:
  Hasher() {
    MD5_Init(&context_);
    add_number(kSeed);
  }

  void add_rank(Type type) { add_number<std::int32_t>(type_rank(type)); }

  void add_value(Value value) {
    if (value.is_number()) return add_number(squash(value));
    if (value.is_document() || value.is_array()) return add_elements(value.as_document());
    if (value.type() == Type::kCodeWithScope) {
      const CodeWithScope parts(value);
      add_terminated(parts.code);
      return add_elements(parts.scope);
    }
    std::string encoded(value.encoded_size(), '\0');
    value.write(encoded.data());
    MD5_Update(&context_, encoded.data(), encoded.size());
  }

  std::int64_t finish() {
    unsigned char digest[MD5_DIGEST_LENGTH];
    MD5_Final(digest, &context_);
    return load<std::int64_t>(reinterpret_cast<const char*>(digest));
  }

 private:
  template <class Number>
  void add_number(Number number) {
    MD5_Update(&context_, &number, sizeof number);
  }

  // For text inside BSON bytes, where a NUL follows.
  void add_terminated(std::string_view text) {
    MD5_Update(&context_, text.data(), text.size() + 1);
  }

  void add_elements(DocumentView document) {
    for (const auto& [name, value] : document) {
      add_rank(value.type());
      add_terminated(name);
      add_value(value);
    }
    add_rank(Type::kMissing);
  }

  MD5_CTX context_;
};

}  // namespace

std::int64_t hash_for_index(Value value) {
  Hasher hasher;
  hasher.add_rank(value.type());
  hasher.add_value(value);
  return hasher.finish();
}

}  // namespace ostraca
