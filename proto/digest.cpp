#include "proto/digest.h"

#include <openssl/evp.h>

#include "proto/error.h"

namespace ostraca {

Digest::Digest(Kind kind) : state_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!state_ || EVP_DigestInit(state_.get(), kind == Kind::kMd5 ? EVP_md5() : EVP_sha256()) != 1) {
    fail(ErrorCode::kOperationFailed, "OpenSSL does not offer this hash function");
  }
}

Digest& Digest::add(std::string_view bytes) {
  EVP_DigestUpdate(state_.get(), bytes.data(), bytes.size());
  return *this;
}

std::string Digest::finish() {
  unsigned char bytes[EVP_MAX_MD_SIZE];
  unsigned int size = 0;
  EVP_DigestFinal(state_.get(), bytes, &size);
  return {bytes, bytes + size};
}

}  // namespace ostraca
