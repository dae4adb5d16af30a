#pragma once

#include <openssl/types.h>

#include <memory>
#include <span>
#include <string>

#include "tests/support/machine.h"

// Certificates for one test, in files that go with their authority.
namespace ostraca::test {

struct CertificateRequest {
  std::string subject = "O=Ostraca,OU=servers,CN=server";  // From the widest part to the narrowest.
  std::string hosts = "IP:127.0.0.1,DNS:localhost";        // May be empty.
  std::string purposes = "serverAuth,clientAuth";
  int days = 365;        // A negative number gives one that has expired.
  std::string password;  // Encrypts the key.
};

struct Certificate {
  std::string path;  // The certificate, the chain above it but for the root, and its key.
  long serial = 0;
};

class Authority {
 public:
  // A root, or one that `parent` has signed.
  explicit Authority(const std::string& name, Authority* parent = nullptr);

  const std::string& path() const { return own_.path; }  // Its own certificate.
  const Certificate& certificate() const { return own_; }
  Certificate issue(const CertificateRequest& request = {});
  // The path of a new revocation list.
  std::string revoke(std::span<const Certificate> certificates);

 private:
  std::string save(std::string_view text);

  TemporaryFolder folder_;
  long serials_ = 0;
  int files_ = 0;
  std::shared_ptr<EVP_PKEY> key_;
  std::shared_ptr<X509> signed_;
  std::string chain_;
  Certificate own_;
};

}  // namespace ostraca::test
