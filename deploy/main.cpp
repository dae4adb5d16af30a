#include <sys/stat.h>

#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>
#include <boost/program_options/variables_map.hpp>
#include <cstdio>
#include <filesystem>
#include <sstream>

#include "deploy/subcommands.h"
#include "proto/error.h"
#include "server/log.h"
#include "server/version.h"

namespace ostraca::deploy {
namespace {

namespace po = boost::program_options;

constexpr int kExitFailed = 1;
constexpr int kExitBadUsage = 2;
constexpr unsigned kHelpColumns = 100;

void add_shape_flags(po::options_description& flags) {
  auto add = flags.add_options();
  add("shards", po::value<int>(), "Number of shards (2); a higher one grows an existing cluster");
  add("members", po::value<int>(), "Members of each shard (3); 1 also means one config server");
  add("port", po::value<int>(), "The router's port (27017); the other nodes take the next ones");
}

struct Subcommand {
  std::string_view name;
  std::string_view help;
  int (*run)(const Arguments&);
  void (*add_flags)(po::options_description&) = nullptr;  // Besides --dir and --help.
};

constexpr Subcommand kSubcommands[] = {
    {"up", "Create a cluster on this machine, or start what is not running of it", run_up,
     add_shape_flags},
    {"status", "Show the state of each process; exit with 1 unless all is well", run_status},
    {"down", "Stop the cluster and keep its data", run_down},
};

void print_usage(std::FILE* out) {
  fmt::print(out, "Usage: ostraca COMMAND [options]\n\n");
  for (const Subcommand& command : kSubcommands) {
    fmt::print(out, "  {:<8}{}\n", command.name, command.help);
  }
  fmt::print(out, "\n`ostraca COMMAND --help` lists a command's options.\n");
}

Arguments to_arguments(const po::variables_map& values) {
  const auto number = [&](const char* name) -> std::optional<int> {
    if (!values.contains(name)) return std::nullopt;
    return values[name].as<int>();
  };
  const auto& folder = values["dir"].as<std::string>();
  if (folder.empty()) fail(ErrorCode::kInvalidOptions, "--dir needs a value");
  return {.folder = std::filesystem::weakly_canonical(std::filesystem::absolute(folder)),
          .port = number("port"),
          .shards = number("shards"),
          .members = number("members")};
}

int run_subcommand(const Subcommand& command, const std::vector<std::string>& words) {
  po::options_description flags("Options", kHelpColumns);
  auto add = flags.add_options();
  add("help,h", "Show this help");
  add("dir", po::value<std::string>()->default_value("ostraca-data", ""),
      "The cluster's folder (./ostraca-data)");
  if (command.add_flags != nullptr) command.add_flags(flags);

  po::variables_map values;
  try {
    const po::positional_options_description none;
    po::store(po::command_line_parser(words).options(flags).positional(none).run(), values);
  } catch (const po::error& error) {
    fail(ErrorCode::kInvalidOptions, "{}; see `ostraca {} --help`", error.what(), command.name);
  }
  if (!values.contains("help")) return command.run(to_arguments(values));
  std::ostringstream text;
  text << flags;
  fmt::print("Usage: ostraca {} [options]\n{}.\n\n{}", command.name, command.help, text.str());
  return 0;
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
    return deploy::run({argv + 1, argv + argc});
  } catch (const std::exception& failure) {
    fmt::print(stderr, "ostraca: {}\n", failure.what());
    const auto* error = dynamic_cast<const Error*>(&failure);
    const bool bad_usage = error != nullptr && error->code() == ErrorCode::kInvalidOptions;
    return bad_usage ? deploy::kExitBadUsage : deploy::kExitFailed;
  }
}
