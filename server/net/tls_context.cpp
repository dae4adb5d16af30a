#include "server/net/tls_context.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <boost/algorithm/string/erase.hpp>
#include <ctime>
#include <string_view>
#include <utility>
#include <vector>

#include "proto/error.h"
#include "server/process/files.h"

namespace ostraca::net {
namespace {

constexpr ErrorCode kInvalid = kInvalidTlsConfiguration;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
// For TLS 1.2: forward secrecy and authenticated encryption, as all of TLS 1.3's suites have.
constexpr const char* kCiphers = "ECDHE+AESGCM:ECDHE+CHACHA20";
constexpr std::string_view kSessionDomain = "ostraca";

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;
template <class T>
using PemReader = T* (*)(BIO*, T**, pem_password_cb*, void*);

void require(bool succeeded, std::string_view what) {
  if (!succeeded) fail(kInvalid, "cannot {}: {}", what, take_openssl_error());
}

// OpenSSL's own would ask at the terminal.
int give_password(char* into, int room, int, void* password) {
  const auto& text = *static_cast<const std::string*>(password);
  if (text.empty() || std::cmp_greater(text.size(), room)) return -1;
  return static_cast<int>(text.copy(into, text.size()));
}

// Blocks of any kinds in any order.
class PemFile {
 public:
  explicit PemFile(const std::string& path, std::string password = {})
      : path_(path), password_(std::move(password)) {
    std::optional<std::string> text = read_file(path);
    if (!text) fail(kInvalid, "there is no file {}", path);
    text_ = std::move(*text);
    // Each of the files that were joined to make this one may have begun with a mark.
    boost::algorithm::erase_all(text_, kByteOrderMark);
  }
  PemFile(const PemFile&) = delete;
  PemFile& operator=(const PemFile&) = delete;
  ~PemFile() { OPENSSL_cleanse(text_.data(), text_.size()); }

  std::vector<Owned<X509>> certificates() {
    return read_all<X509>(PEM_read_bio_X509, X509_free, "certificate");
  }

  std::vector<Owned<X509_CRL>> revocation_lists() {
    return read_all<X509_CRL>(PEM_read_bio_X509_CRL, X509_CRL_free, "revocation list");
  }

  Owned<EVP_PKEY> private_key() {
    Owned<EVP_PKEY> key(PEM_read_bio_PrivateKey(open().get(), nullptr, give_password, &password_),
                        EVP_PKEY_free);
    ERR_clear_error();
    if (key) return key;
    if (text_.find("ENCRYPTED") == std::string::npos) {
      fail(kInvalid, "{} has no private key; append the certificate's to it", path_);
    }
    fail(kInvalid, "the private key in {} is encrypted, and {}", path_,
         password_.empty() ? "no password is given" : "the password is wrong");
  }

 private:
  Owned<BIO> open() const {
    return {BIO_new_mem_buf(text_.data(), static_cast<int>(text_.size())), BIO_free_all};
  }

  template <class T>
  std::vector<Owned<T>> read_all(PemReader<T> read, void (*release)(T*), std::string_view kind) {
    const Owned<BIO> input = open();
    std::vector<Owned<T>> found;
    while (T* next = read(input.get(), nullptr, give_password, &password_)) {
      found.emplace_back(next, release);
    }
    const bool reached_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    require(reached_end, fmt::format("read a {} in {}", kind, path_));
    ERR_clear_error();
    if (found.empty()) fail(kInvalid, "{} has no {} in PEM form", path_, kind);
    return found;
  }

  std::string path_;
  std::string password_;
  std::string text_;
};

Date to_date(const ASN1_TIME* time) {
  std::tm parts{};
  ASN1_TIME_to_tm(time, &parts);
  return {std::int64_t{::timegm(&parts)} * 1000};
}

void require_current(const X509* certificate, const std::string& path) {
  if (X509_cmp_current_time(X509_get0_notBefore(certificate)) >= 0) {
    fail(kInvalid, "the certificate in {} is not valid yet", path);
  }
  if (X509_cmp_current_time(X509_get0_notAfter(certificate)) <= 0) {
    fail(kInvalid, "the certificate in {} has expired", path);
  }
}

CertificateSummary use_certificate(SSL_CTX* context, const TlsSettings::Files& files) {
  const std::string& path = files.certificate;
  PemFile file(path, files.password);
  const std::vector<Owned<X509>> chain = file.certificates();
  X509* own = chain.front().get();
  const Owned<EVP_PKEY> key = file.private_key();
  require_current(own, path);
  require(X509_check_private_key(own, key.get()) == 1,
          fmt::format("match the key in {} to its first certificate", path));
  bool used = SSL_CTX_use_certificate(context, own) == 1;
  used = used && SSL_CTX_use_PrivateKey(context, key.get()) == 1;
  for (std::size_t at = 1; used && at < chain.size(); ++at) {
    used = SSL_CTX_add1_chain_cert(context, chain[at].get()) == 1;
  }
  require(used, fmt::format("use the certificate in {}", path));
  return {subject_of(*own), to_date(X509_get0_notAfter(own))};
}

void use_authorities(SSL_CTX* context, const std::string& path) {
  if (path.empty()) {
    return require(SSL_CTX_set_default_verify_paths(context) == 1, "use the system's authorities");
  }
  for (const Owned<X509>& authority : PemFile(path).certificates()) {
    require(X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority.get()) == 1 &&
                SSL_CTX_add_client_CA(context, authority.get()) == 1,
            fmt::format("use an authority in {}", path));
  }
}

void use_revocations(SSL_CTX* context, const std::string& path) {
  if (path.empty()) return;
  X509_STORE* store = SSL_CTX_get_cert_store(context);
  for (const Owned<X509_CRL>& list : PemFile(path).revocation_lists()) {
    require(X509_STORE_add_crl(store, list.get()) == 1, fmt::format("use a list in {}", path));
  }
  X509_STORE_set_flags(store, X509_V_FLAG_CRL_CHECK | X509_V_FLAG_CRL_CHECK_ALL);
}

// The peer's own issuer must have a revocation list; those above it count if they have one.
int judge(int is_valid, X509_STORE_CTX* check) {
  if (is_valid == 0 && X509_STORE_CTX_get_error_depth(check) > 0 &&
      X509_STORE_CTX_get_error(check) == X509_V_ERR_UNABLE_TO_GET_CRL) {
    X509_STORE_CTX_set_error(check, X509_V_OK);
    return 1;
  }
  return is_valid;
}

// The handshake goes on, but its result keeps the fault, so the certificate names nobody.
int judge_leniently(X509_STORE_CTX* check, void*) {
  X509_verify_cert(check);
  return 1;
}

std::shared_ptr<SSL_CTX> make_context(const SSL_METHOD* side, const TlsSettings& settings,
                                      const std::string& authorities, int demands) {
  std::shared_ptr<SSL_CTX> owner(SSL_CTX_new(side), SSL_CTX_free);
  SSL_CTX* context = owner.get();
  require(context != nullptr && SSL_CTX_set_cipher_list(context, kCiphers) == 1, "set up TLS");
  SSL_CTX_set_min_proto_version(context,
                                settings.allows_version_1_2 ? TLS1_2_VERSION : TLS1_3_VERSION);
  if (!settings.allows_version_1_3) SSL_CTX_set_max_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE);
  // Or each idle connection would hold two records' worth of memory.
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | demands, judge);
  if (settings.allows_invalid_certificates) {
    SSL_CTX_set_cert_verify_callback(context, judge_leniently, nullptr);
  }
  use_authorities(context, authorities);
  use_revocations(context, settings.revocations);
  return owner;
}

// Clients resume by ticket, which costs no memory here. A new context has a new key for them, so
// after a reload every client is verified again.
void resume_by_ticket(SSL_CTX* context) {
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context, 1);
  SSL_CTX_set_session_id_context(context,
                                 reinterpret_cast<const unsigned char*>(kSessionDomain.data()),
                                 kSessionDomain.size());
}

}  // namespace

TlsContext::TlsContext(TlsSettings given) : settings(std::move(given)) {
  const TlsSettings::Files& server = settings.server;
  const TlsSettings::Files& cluster = settings.cluster;
  if (!server.certificate.empty()) {
    accepting = make_context(TLS_server_method(), settings,
                             (cluster.authorities.empty() ? server : cluster).authorities,
                             settings.allows_no_certificate ? 0 : SSL_VERIFY_FAIL_IF_NO_PEER_CERT);
    server_certificate = use_certificate(accepting.get(), server);
    resume_by_ticket(accepting.get());
  }
  connecting = make_context(TLS_client_method(), settings, server.authorities, 0);
  const TlsSettings::Files& shown = cluster.certificate.empty() ? server : cluster;
  if (!shown.certificate.empty() && !settings.withholds_certificate) {
    cluster_certificate = use_certificate(connecting.get(), shown);
  }
}

std::string subject_of(const X509& certificate) {
  const Owned<BIO> out(BIO_new(BIO_s_mem()), BIO_free_all);
  // A user's name is UTF-8, so its letters must not come out as escapes.
  X509_NAME_print_ex(out.get(), X509_get_subject_name(&certificate), 0,
                     XN_FLAG_RFC2253 & ~ASN1_STRFLGS_ESC_MSB);
  char* text = nullptr;
  const auto size = static_cast<std::size_t>(BIO_get_mem_data(out.get(), &text));
  return size == 0 ? std::string() : std::string(text, size);
}

std::string take_openssl_error() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "OpenSSL gave no reason";
}

}  // namespace ostraca::net
