#include "server/net/tls.h"

#include <openssl/crypto.h>

#include <algorithm>
#include <atomic>
#include <mutex>

#include "proto/error.h"
#include "server/log.h"
#include "server/net/tls_context.h"
#include "server/net/tls_session.h"

namespace ostraca::net {
namespace {

// In the order of TlsMode.
constexpr std::string_view kModeNames[] = {"disabled", "allowTLS", "preferTLS", "requireTLS"};
constexpr std::int64_t kMillisPerDay = std::int64_t{24} * 3600 * 1000;
constexpr std::int64_t kExpiryWarningDays = 30;
// Each side sends at most three flights.
constexpr int kHandshakeRounds = 4;

struct State {
  std::atomic<TlsMode> mode = TlsMode::kDisabled;
  std::mutex loading;  // So that an older reading of the files never replaces a newer one.
  std::mutex mutex;
  std::shared_ptr<const TlsContext> context;
};

// Never destroyed: OpenSSL cleans up at exit by itself, in no known order.
State& state() {
  static auto* const instance = new State();
  return *instance;
}

void warn_of_expiry(const std::optional<CertificateSummary>& certificate) {
  if (!certificate) return;
  const std::int64_t days = (certificate->expires.millis - Date::now().millis) / kMillisPerDay;
  if (days >= kExpiryWarningDays) return;
  log::warning("The certificate of {} expires in {} days", certificate->subject, days);
}

void load(const TlsSettings& settings) {
  const std::lock_guard loading(state().loading);
  auto context = std::make_shared<const TlsContext>(settings);
  warn_of_expiry(context->server_certificate);
  if (!settings.cluster.certificate.empty()) warn_of_expiry(context->cluster_certificate);
  const std::lock_guard lock(state().mutex);
  state().context.swap(context);
}

TlsSession::Send into(std::string& wire) {
  return [&wire](std::string_view bytes) {
    wire += bytes;
    return bytes.size();
  };
}

// One side's turn in a handshake that has strings for a network.
void take_turn(TlsSession& session, std::string& arrived) {
  const std::span<char> room = session.input_room(arrived.size());
  const std::size_t count = arrived.copy(room.data(), room.size());
  arrived.erase(0, count);
  session.add_input(count);
  session.shake_hands();
  session.flush();
}

}  // namespace

std::shared_ptr<const TlsContext> current_tls_context() {
  const std::lock_guard lock(state().mutex);
  return state().context;
}

void configure_tls(const TlsSettings& settings) {
  if (settings.mode != TlsMode::kDisabled) load(settings);
  state().mode = settings.mode;
}

void reload_tls_files() {
  if (tls_mode() != TlsMode::kDisabled) load(tls_settings());
}

TlsSettings tls_settings() {
  if (tls_mode() == TlsMode::kDisabled) return {};
  TlsSettings settings = current_tls_context()->settings;
  settings.mode = tls_mode();
  return settings;
}

TlsMode tls_mode() { return state().mode; }

void raise_tls_mode(TlsMode mode) {
  TlsMode from = mode == TlsMode::kRequire ? TlsMode::kPrefer : TlsMode::kAllow;
  if (mode >= TlsMode::kPrefer && state().mode.compare_exchange_strong(from, mode)) return;
  fail(ErrorCode::kBadValue,
       "tlsMode goes only from allowTLS to preferTLS and then to requireTLS, not from {} to {}",
       name_of(tls_mode()), name_of(mode));
}

std::string_view name_of(TlsMode mode) { return kModeNames[static_cast<std::size_t>(mode)]; }

std::optional<TlsMode> find_tls_mode(std::string_view name) {
  const auto* found = std::ranges::find(kModeNames, name);
  if (found == std::end(kModeNames)) return std::nullopt;
  return static_cast<TlsMode>(found - kModeNames);
}

std::optional<CertificateSummary> server_certificate() {
  if (tls_mode() == TlsMode::kDisabled) return std::nullopt;
  return current_tls_context()->server_certificate;
}

std::string own_certificate_subject() {
  if (tls_mode() == TlsMode::kDisabled) return {};
  return current_tls_context()->cluster_certificate.value_or(CertificateSummary()).subject;
}

void require_mutual_trust(const std::string& host) {
  std::string to_callee;
  std::string to_caller;
  TlsSession caller(into(to_callee), host);
  TlsSession callee(into(to_caller));
  for (int round = 0; round < kHandshakeRounds; ++round) {
    take_turn(caller, to_caller);
    take_turn(callee, to_callee);
  }
}

std::string_view running_openssl_version() { return OpenSSL_version(OPENSSL_VERSION); }

std::string_view compiled_openssl_version() { return OPENSSL_VERSION_TEXT; }

}  // namespace ostraca::net
