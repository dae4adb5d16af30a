#include "server/parameters.h"

#include <algorithm>
#include <boost/algorithm/string/split.hpp>
#include <charconv>

#include "proto/error.h"
#include "proto/json.h"
#include "proto/limits.h"
#include "server/auth/credential.h"
#include "server/auth/store.h"
#include "server/log.h"
#include "server/net/tls.h"
#include "server/version.h"

namespace ostraca {
namespace {

struct Parameter {
  std::string_view name;
  std::atomic<std::int64_t> Parameters::* value;
  std::int64_t least;
  std::int64_t greatest = INT32_MAX;
  bool only_at_start_up = false;
};

// Shards keep the outcomes of retryable writes for this long, and no longer.
constexpr std::int64_t kMaxSessionMinutes = 30;

constexpr std::int64_t kLeastNewIterations = 5000;

constexpr Parameter kParameters[] = {
    {"cursorTimeoutMillis", &Parameters::cursor_timeout_millis, 1},
    {"maxOpenCursors", &Parameters::max_open_cursors, 1},
    {"slowCommandMillis", &Parameters::slow_command_millis, INT32_MIN},
    {"transactionLifetimeLimitSeconds", &Parameters::transaction_lifetime_seconds, 1},
    {"localLogicalSessionTimeoutMinutes", &Parameters::session_timeout_minutes, 1,
     kMaxSessionMinutes, true},
    {"queryStageMemoryBytes", &Parameters::stage_memory_bytes, 1024},
    {"queryMemoryBytes", &Parameters::query_memory_bytes, 0, INT64_MAX},
    {"allQueriesMemoryBytes", &Parameters::all_queries_memory_bytes, 0, INT64_MAX},
    {"allTransactionsMemoryBytes", &Parameters::all_transactions_memory_bytes, 0, INT64_MAX},
    {"messageMemoryBytes", &Parameters::message_memory_bytes, 0, INT64_MAX},
    {"stalledClientMillis", &Parameters::stalled_client_millis, 1},
    {"loginTimeoutMillis", &Parameters::login_timeout_millis, 1},
    {"preAuthMaximumMessageSizeBytes", &Parameters::max_message_bytes_before_login, 1024,
     kMaxMessageBytes},
    {"maxSessions", &Parameters::max_sessions, 1},
    {"maxOpenTransactions", &Parameters::max_open_transactions, 1},
    {"minFreeDiskMB", &Parameters::min_free_disk_megabytes, 0},
    {"maxApplyLagBytes", &Parameters::max_apply_lag_bytes, 1, INT64_MAX, true},
    {"queryThreads", &Parameters::query_threads, 0, 1024},
    {"parallelScanMinDocuments", &Parameters::parallel_scan_documents, 1},
    {"ttlMonitorSleepSecs", &Parameters::expiry_period_seconds, 1},
    {"scramIterationCount", &Parameters::scram_sha1_iterations, kLeastNewIterations,
     auth::kMostIterations},
    {"scramSHA256IterationCount", &Parameters::scram_sha256_iterations, kLeastNewIterations,
     auth::kMostIterations},
    {"enableTestCommands", &Parameters::enable_test_commands, 0, 1, true},
};

std::optional<std::int64_t> to_number(Value value) {
  if (value.identical(true) || value.identical("true")) return 1;
  if (value.identical(false) || value.identical("false")) return 0;
  if (!value.is_string()) return value.to_exact_long();
  const std::string_view text = value.as_string();
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

constexpr int kMaxVerbosity = 5;
constexpr std::size_t kMaxDescriptorBytes = 64;
constexpr std::pair<std::string_view, log::Component> kComponents[] = {
    {"command", log::Component::kCommand}, {"network", log::Component::kNetwork}};

int to_verbosity(Value value, int least) {
  std::optional<std::int64_t> number;
  if (value.is_number() && !value.is_nan()) number = value.to_long();
  if (value.type() == Type::kBool) number = value.as_bool();
  if (!number || *number < least || *number > INT32_MAX) {
    fail(ErrorCode::kBadValue, "{} is not a verbosity", describe(value));
  }
  return std::clamp(static_cast<int>(*number), log::kInheritedVerbosity, kMaxVerbosity);
}

OwnedValue get_verbosities(const Parameters&) {
  Builder out;
  out.add("verbosity", log::verbosity());
  for (const auto& [name, component] : kComponents) {
    out.add(name, Document{{"verbosity", log::verbosity(component)}});
  }
  return OwnedValue(out.finish_view());
}

void set_verbosities(Parameters&, Value value) {
  if (!value.is_document()) fail(ErrorCode::kTypeMismatch, "logComponentVerbosity is an object");
  int whole = log::verbosity();
  std::vector<std::pair<log::Component, int>> changes;
  for (const auto& [name, setting] : value.as_document()) {
    if (name == "verbosity") {
      whole = std::max(to_verbosity(setting, INT32_MIN), 0);
      continue;
    }
    const auto* known = std::ranges::find(kComponents, name, [](auto& row) { return row.first; });
    if (known == std::end(kComponents)) fail(ErrorCode::kBadValue, "The log has no part {}", name);
    const bool wrapped = setting.is_document() && setting.as_document().count() == 1;
    const Value level = wrapped ? setting.as_document()["verbosity"] : setting;
    changes.emplace_back(known->second, to_verbosity(level, INT32_MIN));
  }
  log::set_verbosity(whole);
  for (const auto& [component, verbosity] : changes) log::set_verbosity(component, verbosity);
}

void set_descriptor(Parameters& parameters, Value value) {
  if (!value.is_string()) fail(ErrorCode::kTypeMismatch, "A service's descriptor is a string");
  if (value.as_string().size() > kMaxDescriptorBytes) {
    fail(ErrorCode::kOverflow, "A service's descriptor has at most {} bytes", kMaxDescriptorBytes);
  }
  parameters.set_service_descriptor(value.as_string());
}

void set_tls_mode(Parameters&, Value value) {
  const auto mode = net::find_tls_mode(value.is_string() ? value.as_string() : "");
  if (!mode) fail(ErrorCode::kBadValue, "{} is not a mode of TLS", describe(value));
  net::raise_tls_mode(*mode);
}

OwnedValue get_mechanisms(const Parameters& parameters) {
  Builder names;
  for (const std::string_view name : auth::kMechanismNames) {
    if ((parameters.mechanisms & bit_of(*auth::find_mechanism(name))) != 0) names.push(name);
  }
  return OwnedValue(names.finish_array());
}

void set_mechanisms(Parameters& parameters, Value list) {
  std::vector<std::string> names;
  boost::split(names, list.bytes(), [](char c) { return c == ','; });
  parameters.mechanisms = 0;
  for (const std::string& name : names) {
    const std::optional<auth::Mechanism> mechanism = auth::find_mechanism(name);
    if (!mechanism) unsupported(fmt::format("the authentication mechanism '{}'", name));
    parameters.mechanisms |= bit_of(*mechanism);
  }
}

void set_localhost_exception(Parameters& parameters, Value value) {
  const std::optional<std::int64_t> number = to_number(value);
  if (!number) fail(ErrorCode::kBadValue, "enableLocalhostAuthBypass is true or false");
  parameters.localhost_exception = *number;
}

// One that is not a plain number.
struct OtherParameter {
  std::string_view name;
  OwnedValue (*get)(const Parameters&);
  void (*set)(Parameters&, Value) = nullptr;
  bool at_start_up = true;
  bool at_run_time = true;
};

template <std::atomic<bool> Parameters::* kFlag>
constexpr OtherParameter flag(std::string_view name) {
  return {
      name, [](const Parameters& all) { return OwnedValue((all.*kFlag).load()); },
      [](Parameters& all, Value value) { all.*kFlag = value.truthy() && to_number(value) != 0; }};
}

constexpr OtherParameter kOtherParameters[] = {
    {"featureCompatibilityVersion",
     [](const Parameters&) {
       return OwnedValue(Document{{"version", kFeatureCompatibilityVersion}});
     },
     nullptr, false},
    {"authenticationMechanisms", get_mechanisms, set_mechanisms, true, false},
    {"enableLocalhostAuthBypass",
     [](const Parameters& all) { return OwnedValue(all.localhost_exception != 0); },
     set_localhost_exception, true, false},
    {"authSchemaVersion", [](const Parameters&) { return OwnedValue(auth::kSchemaVersion); },
     nullptr, false},
    {"automationServiceDescriptor",
     [](const Parameters& all) { return OwnedValue(all.service_descriptor()); }, set_descriptor},
    {"logLevel", [](const Parameters&) { return OwnedValue(log::verbosity()); },
     [](Parameters&, Value value) { log::set_verbosity(to_verbosity(value, 0)); }},
    {"logComponentVerbosity", get_verbosities, set_verbosities, false},
    {"tlsMode", [](const Parameters&) { return OwnedValue(net::name_of(net::tls_mode())); },
     set_tls_mode, false},
    {"tlsUseSystemCA",
     [](const Parameters&) { return OwnedValue(net::tls_settings().uses_system_authorities); }},
    {"tlsWithholdClientCertificate",
     [](const Parameters&) { return OwnedValue(net::tls_settings().withholds_certificate); }},
    flag<&Parameters::allow_disk_use_by_default>("allowDiskUseByDefault"),
    flag<&Parameters::quiet>("quiet"),
    flag<&Parameters::require_api_version>("requireApiVersion"),
    flag<&Parameters::expiry_enabled>("ttlMonitorEnabled"),
};

[[noreturn]] void fail_unknown(std::string_view name) {
  fail(ErrorCode::kInvalidOptions, "attempted to set unrecognized parameter [{}]", name);
}

[[noreturn]] void fail_fixed(std::string_view name) {
  fail(ErrorCode::kIllegalOperation, "not allowed to change [{}] now", name);
}

}  // namespace

void Parameters::finish_start_up() { started_ = true; }

std::vector<Parameters::Entry> Parameters::all() const {
  std::vector<Entry> entries;
  for (const OtherParameter& other : kOtherParameters) {
    entries.push_back({other.name, other.get(*this), other.at_start_up,
                       other.set != nullptr && other.at_run_time});
  }
  for (const Parameter& parameter : kParameters) {
    const OwnedValue value(Value::narrowest(this->*parameter.value));
    entries.push_back({parameter.name, value, true, !parameter.only_at_start_up});
  }
  return entries;
}

OwnedValue Parameters::get(std::string_view name) const {
  for (Entry& entry : all()) {
    if (entry.name == name) return std::move(entry.value);
  }
  fail_unknown(name);
}

std::string Parameters::service_descriptor() const {
  const std::lock_guard lock(mutex_);
  return service_descriptor_;
}

void Parameters::set_service_descriptor(std::string_view text) {
  const std::lock_guard lock(mutex_);
  service_descriptor_ = text;
}

void Parameters::set(std::string_view name, Value value) {
  const auto* other = std::ranges::find(kOtherParameters, name, &OtherParameter::name);
  if (other != std::end(kOtherParameters)) {
    if (other->set == nullptr || !(started_ ? other->at_run_time : other->at_start_up))
      fail_fixed(name);
    // The command line has only text.
    const std::optional<std::int64_t> number = started_ ? std::nullopt : to_number(value);
    return other->set(*this, number && !get(name).get().is_string() ? Value(*number) : value);
  }
  const auto* parameter = std::ranges::find(kParameters, name, &Parameter::name);
  if (parameter == std::end(kParameters)) fail_unknown(name);
  if (started_ && parameter->only_at_start_up) fail_fixed(name);
  const std::optional<std::int64_t> number = to_number(value);
  if (!number || *number < parameter->least || *number > parameter->greatest) {
    fail(ErrorCode::kBadValue, "{} must be a whole number from {} to {}, not {}", name,
         parameter->least, parameter->greatest, describe(value));
  }
  this->*parameter->value = *number;
}

}  // namespace ostraca
