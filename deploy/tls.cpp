#include "deploy/tls.h"

#include <algorithm>
#include <filesystem>

#include "deploy/processes.h"
#include "proto/error.h"
#include "proto/json.h"
#include "server/net/tls.h"
#include "server/process/files.h"
#include "server/process/option_table.h"

namespace ostraca::deploy {
namespace {

// The servers read it as their configuration file, which keeps passwords off their command lines.
std::string record_path(const Layout& layout) { return layout.folder + "/tls.yaml"; }

net::TlsSettings parse_as_server(const std::vector<std::string>& flags) {
  std::vector<const char*> argv{"ostraca"};
  for (const std::string& flag : flags) argv.push_back(flag.c_str());
  return parse_options(Program::kShard, static_cast<int>(argv.size()), argv.data()).tls;
}

struct Choice {
  std::vector<std::string> flags;
  std::string yaml;
};

Choice read_choice(const Arguments& arguments) {
  Choice choice;
  Builder settings;
  for (const Flag& flag : kClusterTlsFlags) {
    if (!arguments.has(flag.name)) continue;
    std::string value = flag.value.empty() ? "true" : *arguments.text(flag.name);
    if (flag.value == "FILE") value = std::filesystem::absolute(value);
    choice.flags.push_back(fmt::format("--{}", flag.name));
    if (!flag.value.empty()) choice.flags.back() += "=" + value;
    settings.add(std::ranges::find(option_table(), flag.name, &OptionRow::flag)->key, value);
  }
  choice.yaml = to_json(settings.finish()) + "\n";  // JSON is YAML.
  return choice;
}

void require_stopped(const Layout& layout) {
  for (const Node& node : layout.nodes()) {
    if (!running_pid(node)) continue;
    fail(ErrorCode::kInvalidOptions,
         "{} is running with other TLS options; leave them out, or run `ostraca down` first",
         node.name);
  }
}

void check_and_use(const net::TlsSettings& settings, const Layout& layout) {
  net::configure_tls(settings);
  if (settings.mode < net::TlsMode::kPrefer) return;
  try {
    net::require_mutual_trust(layout.router().address.host);
  } catch (const Error& error) {
    fail(ErrorCode::kInvalidOptions, "the nodes could not talk to each other: {}", error.what());
  }
}

}  // namespace

void use_client_tls(const Uri& uri, const Arguments& arguments) {
  const auto is_given = [&arguments](const Flag& flag) { return arguments.has(flag.name); };
  if (!uri.tls && uri.tls_ca_file.empty() && uri.tls_certificate_key_file.empty() &&
      std::ranges::none_of(kClientTlsFlags, is_given)) {
    return;
  }
  const auto flag_or = [&arguments](std::string_view flag, const std::string& otherwise = {}) {
    return arguments.text(flag).value_or(otherwise);
  };
  net::configure_tls(
      {.mode = net::TlsMode::kRequire,
       .server = {.authorities = flag_or("tlsCAFile", uri.tls_ca_file)},
       .cluster = {.certificate = flag_or("tlsCertificateKeyFile", uri.tls_certificate_key_file),
                   .password = flag_or("tlsCertificateKeyFilePassword")},
       .revocations = flag_or("tlsCRLFile"),
       .allows_invalid_certificates = arguments.has("tlsAllowInvalidCertificates"),
       .allows_invalid_host_names = arguments.has("tlsAllowInvalidHostnames")});
}

void choose_cluster_tls(const Layout& layout, const Arguments& arguments) {
  if (arguments.has("tls"))
    fail(ErrorCode::kInvalidOptions, "a new cluster takes --tlsMode, not --tls");
  const Choice choice = read_choice(arguments);
  if (choice.flags.empty()) return use_cluster_tls(layout);
  check_and_use(parse_as_server(choice.flags), layout);
  if (read_file(record_path(layout)) == choice.yaml) return;
  require_stopped(layout);
  replace_file(record_path(layout), choice.yaml);
}

void use_cluster_tls(const Layout& layout) {
  check_and_use(parse_as_server(server_tls_flags(layout)), layout);
}

std::vector<std::string> server_tls_flags(const Layout& layout) {
  if (!path_exists(record_path(layout))) return {};
  return {"--config", record_path(layout)};
}

std::string shell_tls_flags() {
  const net::TlsSettings settings = net::tls_settings();
  if (settings.mode == net::TlsMode::kDisabled) return {};
  return fmt::format(" --tls --tlsCAFile {}{}", settings.server.authorities,
                     settings.allows_no_certificate ? "" : " --tlsCertificateKeyFile CLIENT.pem");
}

}  // namespace ostraca::deploy
