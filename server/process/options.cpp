#include "server/process/options.h"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>
#include <boost/program_options/value_semantic.hpp>
#include <cstdlib>
#include <map>
#include <set>
#include <sstream>

#include "proto/error.h"
#include "server/process/config_file.h"
#include "server/process/network_options.h"
#include "server/process/option_table.h"
#include "server/process/resources.h"
#include "server/process/security_options.h"
#include "server/version.h"

namespace ostraca {
namespace {

namespace po = boost::program_options;

constexpr ErrorCode kInvalid = ErrorCode::kInvalidOptions;
constexpr unsigned kHelpColumns = 100;
constexpr std::uint64_t kDefaultLogRetentionBytes = std::uint64_t{1} << 30;

struct ProgramDefaults {
  std::string_view name;
  std::uint16_t port;
  std::string_view db_path;
};

// In the order of Program.
constexpr ProgramDefaults kPrograms[] = {
    {"ostraca-shard", 27017, "/data/db"},
    {"ostraca-configsvr", 27019, "/data/configdb"},
    {"ostraca-router", 27017, ""},
};
constexpr std::uint16_t kShardServerPort = 27018;

const ProgramDefaults& defaults_of(Program program) {
  return kPrograms[static_cast<std::size_t>(program)];
}

// One option as the user gave it.
struct Setting {
  const OptionRow* row;
  std::string spelling;  // The flag or the key, for messages.
  std::string value;

  std::string key() const {
    if (row->kind != OptionKind::kPairs) return std::string(row->key);
    return fmt::format("{}.{}", row->key, value.substr(0, value.find('=')));
  }

  // As getCmdLineOpts shows it.
  Value typed_value() const {
    switch (row->kind) {
      case OptionKind::kSwitch:
        if (row->word.empty() || row->word == "false") return row->word.empty();
        return row->word;
      case OptionKind::kVerbosity:
        if (value.starts_with('v')) return static_cast<std::int32_t>(value.size());
        [[fallthrough]];
      case OptionKind::kNumber: {
        const Value number = std::strtod(value.c_str(), nullptr);
        return number.to_exact_long() ? Value::narrowest(number.to_long()) : number;
      }
      case OptionKind::kPairs: return std::string_view(value).substr(value.find('=') + 1);
      case OptionKind::kSecret: return "<password>";
      default: return value;
    }
  }
};

po::options_description describe_flags(Program program) {
  po::options_description flags("Options", kHelpColumns);
  auto add = flags.add_options();
  add("help,h", "Show this help");
  add("version", "Show the version");
  add("config,f", po::value<std::string>(), "Read options from this YAML file; flags override it");
  for (const OptionRow& row : option_table()) {
    if (row.flag.empty() || !row.applies_to(program)) continue;
    const std::string flag(row.flag);
    const std::string help = fmt::format("{} [{}]", row.help, row.key);
    if (row.kind == OptionKind::kSwitch) {
      add(flag.c_str(), help.c_str());
    } else if (row.kind == OptionKind::kVerbosity) {
      add((flag + ",v").c_str(), po::value<std::string>()->implicit_value("v"), help.c_str());
    } else {
      add(flag.c_str(), po::value<std::string>(), help.c_str());
    }
  }
  return flags;
}

std::string help_text(Program program) {
  std::ostringstream text;
  text << "Usage: " << program_name(program) << " [options]\n\n" << describe_flags(program);
  text << "\nDefaults are in (parentheses), and keys of the YAML file in [brackets].\n";
  return text.str();
}

// Tools that look for MongoDB's version read the first line.
std::string version_text(Program program) {
  return fmt::format("{} version v{}\n{} {}\n", program == Program::kRouter ? "mongos" : "db",
                     kCompatibleVersion, program_name(program), ostraca_version());
}

std::vector<po::option> split_command_line(const Options& options) {
  const po::options_description flags = describe_flags(options.program);
  const std::vector<std::string> words(options.arguments.begin() + 1, options.arguments.end());
  try {
    // Guessing would let --auth or a later flag be taken for the abbreviation of another.
    return po::command_line_parser(words)
        .options(flags)
        .style(po::command_line_style::unix_style ^ po::command_line_style::allow_guessing)
        .allow_unregistered()
        .run()
        .options;
  } catch (const po::error& error) {
    fail(kInvalid, "{}", error.what());
  }
}

void require_applicable(const Setting& setting, Program program) {
  if (setting.row->applies_to(program)) return;
  for (const Program other : {Program::kShard, Program::kConfigServer, Program::kRouter}) {
    if (!setting.row->applies_to(other)) continue;
    fail(kInvalid, "{} is an option of {}, not of this program", setting.spelling,
         program_name(other));
  }
}

Setting setting_of_flag(const po::option& given, Program program) {
  const std::string& typed = given.original_tokens.front();
  if (given.position_key >= 0) fail(kInvalid, "unexpected argument '{}'", typed);
  for (const OptionRow& row : option_table()) {
    if (row.flag.empty() || row.flag != given.string_key) continue;
    Setting setting{&row, "--" + given.string_key, given.value.empty() ? "" : given.value.front()};
    require_applicable(setting, program);
    // In -vvv, the first v is the flag.
    if (row.kind == OptionKind::kVerbosity && (given.value.empty() || typed.starts_with("-vv"))) {
      setting.value += 'v';
    }
    return setting;
  }
  if (is_mongodb_flag(given.string_key)) {
    fail(kInvalid, "MongoDB's option --{} is not supported", given.string_key);
  }
  fail(kInvalid, "unknown option '{}'", typed.substr(0, typed.find('=')));
}

bool parse_switch(const ConfigEntry& entry) {
  if (boost::iequals(entry.value, "true")) return true;
  if (boost::iequals(entry.value, "false")) return false;
  fail(kInvalid, "bad value '{}' for {}: expected true or false", entry.value, entry.key);
}

bool is_section(const std::string& key) {
  return std::ranges::any_of(option_table(), [prefix = key + "."](const OptionRow& row) {
    return row.key.starts_with(prefix);
  });
}

// Empty for a switch that is off, and for an empty section.
std::optional<Setting> setting_of_entry(const ConfigEntry& entry) {
  bool known_key = false;
  for (const OptionRow& row : option_table()) {
    if (row.kind == OptionKind::kPairs && entry.key.starts_with(std::string(row.key) + ".")) {
      return Setting{&row, entry.key, entry.key.substr(row.key.size() + 1) + "=" + entry.value};
    }
    if (!boost::iequals(row.key, entry.key)) continue;
    if (row.key != entry.key) {
      fail(kInvalid, "'{}' must be written '{}': letter case counts in keys", entry.key, row.key);
    }
    if (entry.is_null && row.kind != OptionKind::kPairs)
      fail(kInvalid, "{} needs a value", row.key);
    known_key = true;
    if (entry.is_null) continue;
    if (entry.is_sequence && row.kind != OptionKind::kList) {
      fail(kInvalid, "{} takes one value, not a sequence", entry.key);
    }
    if (!row.word.empty() && !boost::iequals(row.word, entry.value)) continue;
    if (row.kind == OptionKind::kSwitch && row.word.empty() && !parse_switch(entry)) {
      return std::nullopt;
    }
    return Setting{&row, entry.key, entry.value};
  }
  if (entry.is_null && (known_key || is_section(entry.key))) return std::nullopt;
  if (known_key) fail(kInvalid, "the setting '{}: {}' is not supported", entry.key, entry.value);
  fail(kInvalid, "the setting '{}' is unknown or not supported", entry.key);
}

std::vector<Setting> settings_of_file(const std::string& path, Program program) {
  std::vector<Setting> settings;
  for (const ConfigEntry& entry : read_config_file(path)) {
    std::optional<Setting> setting = setting_of_entry(entry);
    if (!setting) continue;
    require_applicable(*setting, program);
    settings.push_back(std::move(*setting));
  }
  return settings;
}

void apply_setting(const Setting& setting, Options& options) {
  const OptionRow& row = *setting.row;
  if (row.kind != OptionKind::kSwitch && setting.value.empty()) {
    fail(kInvalid, "{} needs a value", setting.spelling);
  }
  try {
    if (row.apply != nullptr) row.apply(options, setting.value);
  } catch (const Error& error) {
    fail(kInvalid, "bad value '{}' for {}: {}", setting.value, setting.spelling, error.what());
  }
}

using ValuesByKey = std::map<std::string, Value>;

// For the settings of one source, which override those of an earlier one.
void apply_settings(const std::vector<Setting>& settings, Options& options, ValuesByKey& values) {
  std::set<std::string> keys;
  for (const Setting& setting : settings) {
    apply_setting(setting, options);
    if (!keys.insert(setting.key()).second) fail(kInvalid, "{} is given twice", setting.spelling);
    values[setting.key()] = setting.typed_value();
  }
  if (keys.contains("net.bindIp") && keys.contains("net.bindIpAll")) {
    fail(kInvalid, "--bind_ip (net.bindIp) and --bind_ip_all (net.bindIpAll) exclude each other");
  }
}

// Writes the keys that start with `prefix` as nested documents, and moves `next` past them.
void nest(const ValuesByKey& values, ValuesByKey::const_iterator& next, std::string_view prefix,
          Builder& out) {
  while (next != values.end() && next->first.starts_with(prefix)) {
    const std::string_view key = next->first;
    const std::size_t dot = key.find('.', prefix.size());
    if (dot == std::string_view::npos) {
      out.add(key.substr(prefix.size()), next->second);
      ++next;
      continue;
    }
    out.open_document(key.substr(prefix.size(), dot - prefix.size()));
    nest(values, next, key.substr(0, dot + 1), out);
    out.close();
  }
}

Document nested(const ValuesByKey& values) {
  Builder out;
  auto next = values.begin();
  nest(values, next, "", out);
  return out.finish();
}

Options default_options(Program program) {
  return {.program = program,
          .bind_hosts = {"127.0.0.1"},
          .compressors = {"snappy", "zstd", "zlib"},
          .db_path = std::string(defaults_of(program).db_path),
          .memory_bytes = usable_memory_bytes() / 4,
          .log_retention_bytes = kDefaultLogRetentionBytes};
}

void require_companions(const Options& options, const ValuesByKey& values) {
  if (options.program == Program::kRouter && options.config_hosts.empty()) {
    fail(kInvalid, "--configdb NAME/host:port,... is required");
  }
  if (options.program == Program::kConfigServer && options.replica_set.empty()) {
    fail(kInvalid, "--replSet NAME is required");
  }
  if (options.log_rotate_reopens && !options.log_append) {
    fail(kInvalid, "--logRotate reopen needs --logappend");
  }
  if (!options.http_hosts.empty() && options.http_port == 0) {
    fail(kInvalid, "--httpHosts needs --httpPort");
  }
  if (!options.log_path.empty()) return;
  if (options.fork) fail(kInvalid, "--fork needs --logpath");
  if (values.contains("systemLog.destination")) {
    fail(kInvalid, "systemLog.destination needs systemLog.path");
  }
}

// Not even their lengths are kept.
void forget_secrets(std::vector<std::string>& arguments) {
  std::vector<std::string> hidden = arguments;
  std::vector<char*> words;
  for (std::string& word : hidden) words.push_back(word.data());
  overwrite_secrets(words);
  for (std::size_t at = 0; at < hidden.size(); ++at) {
    if (hidden[at] == arguments[at]) continue;
    arguments[at] = hidden[at].substr(0, hidden[at].find('=') + 1) + "<password>";
  }
}

}  // namespace

std::string_view program_name(Program program) { return defaults_of(program).name; }

Options parse_options(Program program, int argc, const char* const* argv) {
  Options options = default_options(program);
  options.arguments.assign(argv, argv + argc);

  std::optional<std::string> file;
  std::vector<Setting> from_flags;
  for (const po::option& given : split_command_line(options)) {
    if (given.string_key == "help" || given.string_key == "version") {
      options.notice = given.string_key == "help" ? help_text(program) : version_text(program);
      return options;
    }
    if (given.string_key == "config") {
      if (file) fail(kInvalid, "--config is given twice");
      file = given.value.front();
    } else {
      from_flags.push_back(setting_of_flag(given, program));
    }
  }

  ValuesByKey values;
  std::vector<Setting> from_file;
  if (file) {
    from_file = settings_of_file(*file, program);
    values["config"] = *file;
  }
  apply_settings(from_file, options, values);
  apply_settings(from_flags, options, values);
  require_companions(options, values);
  if (options.port == 0) {
    options.port = options.shard_server ? kShardServerPort : defaults_of(program).port;
  }
  options.parsed = nested(values);
  finish_network_options(options);
  finish_security_options(options);
  forget_secrets(options.arguments);
  return options;
}

}  // namespace ostraca
