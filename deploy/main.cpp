#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>
#include <boost/program_options/value_semantic.hpp>
#include <cstdio>
#include <span>
#include <sstream>

#include "deploy/access.h"
#include "deploy/backup/jobs.h"
#include "deploy/client/flags.h"
#include "deploy/client/uri.h"
#include "deploy/subcommands.h"
#include "deploy/tls.h"
#include "proto/error.h"
#include "server/log.h"
#include "server/process/option_table.h"
#include "server/version.h"

namespace ostraca::deploy {
namespace {

namespace po = boost::program_options;

constexpr int kExitFailed = 1;
constexpr int kExitBadUsage = 2;
constexpr unsigned kHelpColumns = 100;

constexpr Flag kFolderFlags[] = {{"dir", "FOLDER", "The cluster's folder (./ostraca-data)"}};

constexpr Flag kShapeFlags[] = {
    {"shards", "N", "Number of shards (2); a higher one grows an existing cluster"},
    {"members", "N", "Members of each shard (3); 1 also means one config server"},
    {"port", "PORT", "The router's port (27017); the other nodes take the next ones"},
    {"httpPort", "PORT", "The port of the router's dashboard (1000 above --port); 0 for none"},
};

constexpr Flag kAssembleFlags[] = {
    {"keyFile", "FILE", "The nodes' key, to log in with; a first user is created if there is none"},
};

constexpr Flag kRestoreFlags[] = {
    {"to", "URI", "An empty cluster or replica set to fill, instead of creating one in --dir"},
};

constexpr Flag kAdviseFlags[] = {
    {"db", "NAME", "Examine only this database; so does mongodb://HOST/NAME"},
    {"json", "", "Give the report as JSON"},
    {"sample", "N", "Documents to read of each collection (1000)"},
    {"collections", "N", "Collections to read of each database (500)"},
};

struct Subcommand {
  std::string_view name;
  std::string_view operands;  // Their names, with a space before each.
  std::string_view help;
  int (*run)(const Arguments&);
  std::array<std::span<const Flag>, 8> flags;
};

constexpr Subcommand kSubcommands[] = {
    {"up",
     "",
     "Create a cluster on this machine, or start what is not running of it",
     run_up,
     {kFolderFlags, kShapeFlags, kAccessFlags, kFirstUserFlags, kClusterTlsFlags}},
    {"status",
     "",
     "Show the state of each process; exit with 1 unless all is well",
     run_status,
     {kFolderFlags}},
    {"down", "", "Stop the cluster and keep its data", run_down, {kFolderFlags}},
    {"advise",
     " URI",
     "Find modelling mistakes, in Ostraca or MongoDB, and print their remedies",
     run_advise,
     {kAdviseFlags, kClientFlags, kClientTlsFlags}},
    {"assemble",
     " ROUTER_URI CONFIG_SET SHARD_SET...",
     "Make a cluster of servers that run on any hosts; a set is NAME/host:port,...",
     run_assemble,
     {kAssembleFlags, kFirstUserFlags, kClientTlsFlags}},
    {"backup",
     " URI BACKUP",
     "Save one state of a running cluster or replica set in a new folder",
     run_backup,
     {kJobsFlags, kClientFlags, kClientTlsFlags}},
    {"verify", " BACKUP", "Check that a backup is whole", run_verify, {kJobsFlags}},
    {"restore",
     " BACKUP",
     "Create a cluster on this machine from a backup, or fill an empty one",
     run_restore,
     {kRestoreFlags, kJobsFlags, kFolderFlags, kShapeFlags, kAccessFlags, kClientFlags,
      kClientTlsFlags, kClusterTlsFlags}},
};

void print_usage(std::FILE* out) {
  fmt::print(out, "Usage: ostraca COMMAND [options]\n\n");
  for (const Subcommand& command : kSubcommands) {
    fmt::print(out, "  {:<10}{}\n", command.name, command.help);
  }
  fmt::print(out, "\n`ostraca COMMAND --help` lists a command's options.\n");
}

po::options_description describe_flags(const Subcommand& command) {
  po::options_description flags("Options", kHelpColumns);
  auto add = flags.add_options();
  add("help,h", "Show this help");
  for (const std::span<const Flag> group : command.flags) {
    for (const Flag& flag : group) {
      const std::string name(flag.name);
      if (flags.find_nothrow(name, false) != nullptr) continue;  // Two groups have it.
      const std::string help(flag.help);
      if (flag.value.empty()) {
        add(name.c_str(), help.c_str());
      } else {
        add(name.c_str(), po::value<std::string>()->value_name(std::string(flag.value)),
            help.c_str());
      }
    }
  }
  return flags;
}

[[noreturn]] void fail_usage(const Subcommand& command, std::string_view problem) {
  fail(ErrorCode::kInvalidOptions, "{}; see `ostraca {} --help`", problem, command.name);
}

std::vector<po::option> split(const Subcommand& command, const std::vector<std::string>& words) {
  try {
    // Guessing would take --password for --passwordFile, and quote the password in an error.
    return po::command_line_parser(words)
        .options(describe_flags(command))
        .style(po::command_line_style::unix_style ^ po::command_line_style::allow_guessing)
        .run()
        .options;
  } catch (const po::unknown_option& error) {
    // Without its value: MongoDB's tools take --password=... and -p....
    const std::string word = error.get_option_name();
    const std::size_t length = word.starts_with("--") ? word.find('=') : 2;
    fail_usage(command, fmt::format("unrecognised option '{}'", word.substr(0, length)));
  } catch (const po::error& error) {
    fail_usage(command, error.what());
  }
}

int run_subcommand(const Subcommand& command, const std::vector<std::string>& words) {
  std::vector<std::string> operands;
  Arguments::Flags flags;
  for (const po::option& given : split(command, words)) {
    const std::string value = given.value.empty() ? "" : given.value.front();
    if (given.position_key >= 0) {
      operands.push_back(value);
    } else if (!flags.emplace(given.string_key, value).second) {
      fail_usage(command, fmt::format("--{} is given twice", given.string_key));
    }
  }
  if (flags.contains("help")) {
    std::ostringstream text;
    text << describe_flags(command);
    fmt::print("Usage: ostraca {}{} [options]\n{}.\n\n{}", command.name, command.operands,
               command.help, text.str());
    return 0;
  }
  const auto surplus = std::ssize(operands) - std::ranges::count(command.operands, ' ');
  if (surplus < 0 || (surplus > 0 && !command.operands.ends_with("..."))) {
    fail_usage(command,
               fmt::format("expected `ostraca {}{} [options]`", command.name, command.operands));
  }
  return command.run({std::move(operands), std::move(flags)});
}

int run(const std::vector<std::string>& words) {
  if (words.empty()) {
    print_usage(stderr);
    return kExitBadUsage;
  }
  const std::string& name = words.front();
  for (const Subcommand& command : kSubcommands) {
    if (command.name == name) return run_subcommand(command, {words.begin() + 1, words.end()});
  }
  if (name == "--version") {
    fmt::print("ostraca {}\n", ostraca_version());
  } else if (name == "--help" || name == "-h" || name == "help") {
    print_usage(stdout);
  } else {
    fail(ErrorCode::kInvalidOptions, "unknown command '{}'; see `ostraca --help`", name);
  }
  return 0;
}

}  // namespace
}  // namespace ostraca::deploy

int main(int argc, char** argv) {
  using namespace ostraca;
  ::umask(077);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);  // Progress shows at once, even through a pipe.
  try {
    log::open("", false, log::Level::kError);
    const std::vector<std::string> words(argv + 1, argv + argc);
    overwrite_secrets({argv, argv + argc});
    return deploy::run(words);
  } catch (const std::exception& failure) {
    fmt::print(stderr, "ostraca: {}\n", deploy::hide_passwords(failure.what()));
    const auto* error = dynamic_cast<const Error*>(&failure);
    const bool bad_usage = error != nullptr && error->code() == ErrorCode::kInvalidOptions;
    return bad_usage ? deploy::kExitBadUsage : deploy::kExitFailed;
  }
}
