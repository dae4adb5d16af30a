#include "tests/support/certificates.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <sstream>

#include "proto/error.h"

namespace ostraca::test {
namespace {

constexpr long kSecondsPerDay = 24L * 3600;

std::shared_ptr<EVP_PKEY> new_key() { return {EVP_EC_gen("P-256"), EVP_PKEY_free}; }

std::string to_pem(FunctionRef<int(BIO*)> write) {
  const std::shared_ptr<BIO> out(BIO_new(BIO_s_mem()), BIO_free_all);
  INVARIANT(write(out.get()) == 1);
  char* text = nullptr;
  const auto size = static_cast<std::size_t>(BIO_get_mem_data(out.get(), &text));
  return {text, size};
}

std::string to_pem(X509* certificate) {
  return to_pem([certificate](BIO* out) { return PEM_write_bio_X509(out, certificate); });
}

std::shared_ptr<ASN1_TIME> in_days(int days) {
  return {X509_gmtime_adj(nullptr, days * kSecondsPerDay), ASN1_TIME_free};
}

std::shared_ptr<X509> draft(const std::string& subject, EVP_PKEY* key, long serial, int days) {
  std::shared_ptr<X509> made(X509_new(), X509_free);
  X509_set_version(made.get(), X509_VERSION_3);
  ASN1_INTEGER_set(X509_get_serialNumber(made.get()), serial);
  X509_set1_notBefore(made.get(), in_days(std::min(days, 0) - 1).get());
  X509_set1_notAfter(made.get(), in_days(days).get());
  X509_set_pubkey(made.get(), key);
  std::istringstream parts(subject);
  for (std::string name, text; std::getline(parts, name, '=') && std::getline(parts, text, ',');) {
    INVARIANT(X509_NAME_add_entry_by_txt(
                  X509_get_subject_name(made.get()), name.c_str(), MBSTRING_UTF8,
                  reinterpret_cast<const unsigned char*>(text.c_str()), -1, -1, 0) == 1);
  }
  return made;
}

void extend(X509* certificate, int kind, const std::string& text) {
  if (text.empty()) return;
  const std::shared_ptr<X509_EXTENSION> extension(
      X509V3_EXT_conf_nid(nullptr, nullptr, kind, text.c_str()), X509_EXTENSION_free);
  INVARIANT(extension && X509_add_ext(certificate, extension.get(), -1) == 1);
}

void sign(X509* certificate, X509* issuer, EVP_PKEY* key) {
  X509_set_issuer_name(certificate, X509_get_subject_name(issuer));
  INVARIANT(X509_sign(certificate, key, EVP_sha256()) > 0);
}

}  // namespace

Authority::Authority(const std::string& name, Authority* parent) : key_(new_key()) {
  Authority& signer = parent != nullptr ? *parent : *this;
  own_.serial = ++signer.serials_;
  signed_ = draft("CN=" + name, key_.get(), own_.serial, CertificateRequest().days);
  extend(signed_.get(), NID_basic_constraints, "critical,CA:TRUE");
  extend(signed_.get(), NID_key_usage, "keyCertSign,cRLSign");
  sign(signed_.get(), signer.signed_.get(), signer.key_.get());
  own_.path = save(to_pem(signed_.get()));
  if (parent != nullptr) chain_ = to_pem(signed_.get()) + parent->chain_;
}

Certificate Authority::issue(const CertificateRequest& request) {
  const std::shared_ptr<EVP_PKEY> key = new_key();
  const std::shared_ptr<X509> made = draft(request.subject, key.get(), ++serials_, request.days);
  extend(made.get(), NID_subject_alt_name, request.hosts);
  extend(made.get(), NID_ext_key_usage, request.purposes);
  sign(made.get(), signed_.get(), key_.get());
  const std::string& password = request.password;
  const std::string key_text = to_pem([&](BIO* out) {
    return PEM_write_bio_PrivateKey(out, key.get(), password.empty() ? nullptr : EVP_aes_256_cbc(),
                                    reinterpret_cast<const unsigned char*>(password.data()),
                                    static_cast<int>(password.size()), nullptr, nullptr);
  });
  return {save(to_pem(made.get()) + chain_ + key_text), serials_};
}

std::string Authority::revoke(std::span<const Certificate> certificates) {
  const std::shared_ptr<X509_CRL> list(X509_CRL_new(), X509_CRL_free);
  X509_CRL_set_version(list.get(), X509_CRL_VERSION_2);
  X509_CRL_set_issuer_name(list.get(), X509_get_subject_name(signed_.get()));
  X509_CRL_set1_lastUpdate(list.get(), in_days(-1).get());
  X509_CRL_set1_nextUpdate(list.get(), in_days(1).get());
  for (const Certificate& certificate : certificates) {
    const std::shared_ptr<ASN1_INTEGER> serial(ASN1_INTEGER_new(), ASN1_INTEGER_free);
    ASN1_INTEGER_set(serial.get(), certificate.serial);
    X509_REVOKED* entry = X509_REVOKED_new();
    X509_REVOKED_set_serialNumber(entry, serial.get());
    X509_REVOKED_set_revocationDate(entry, in_days(-1).get());
    X509_CRL_add0_revoked(list.get(), entry);
  }
  INVARIANT(X509_CRL_sign(list.get(), key_.get(), EVP_sha256()) > 0);
  return save(to_pem([&list](BIO* out) { return PEM_write_bio_X509_CRL(out, list.get()); }));
}

std::string Authority::save(std::string_view text) {
  std::string path = fmt::format("{}/{}.pem", folder_.path(), ++files_);
  write_file(path, text);
  return path;
}

}  // namespace ostraca::test
