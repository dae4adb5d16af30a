#pragma once

#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace ostraca {

// A cryptographic hash of bytes that come in pieces.
class Digest {
 public:
  enum class Kind { kMd5, kSha256 };

  explicit Digest(Kind kind);
  Digest& add(std::string_view bytes);
  std::string finish();  // Raw bytes. Call it once.

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> state_;
};

}  // namespace ostraca
