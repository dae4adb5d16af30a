// Records and replays the .test files; see tests/query/README.md.
#include <algorithm>
#include <filesystem>
#include <set>

#include "tests/query/runner/render.h"
#include "tests/support/deployment.h"

namespace ostraca::test {
namespace {

constexpr std::string_view kUsage =
    "usage: query-runner [--shape single|cluster | --uri URI] [FILE_OR_FOLDER...]\n"
    "       query-runner --record URI FILE_OR_FOLDER...\n";
constexpr int kUsageStatus = 2;

using Paths = std::vector<std::string>;

// One script's commands, in a database of their own.
class Run {
 public:
  Run(Client& client, const Script& script, bool through_router)
      : client_(client), script_(script), through_router_(through_router) {}

  Lines execute(const Step& step) {
    const auto [name, target] = step.command.view().front();
    const std::string collection(target.is_string() ? target.as_string() : "");
    if (name == "insert" || name == "update" || name == "findAndModify" ||
        name == "createIndexes") {
      shard_once(collection);
    }
    std::vector<Document> replies;
    try {
      replies = client_.run_to_end(database_, step.command);
    } catch (const Error& error) {
      if (!error.details().has("ok")) throw;  // No reply came.
      return render_error(static_cast<int>(error.code()));
    }
    if (name == "create" && !step.command.has("viewOn")) shard_once(collection);
    if (name == "drop") placed_.erase(collection);
    if (name == "dropDatabase") placed_.clear();
    return render_replies(step, replies, began_);
  }

  void drop_database() { client_.run(database_, Document{{"dropDatabase", 1}}); }

 private:
  void shard_once(const std::string& collection) {
    const DocumentView key = script_.shard_key(collection);
    if (!through_router_ || key.empty() || collection.empty()) return;
    if (!placed_.insert(collection).second) return;
    client_.admin(Document{{"shardCollection", database_ + "." + collection},
                           {"key", key},
                           {"collation", Document{{"locale", "simple"}}}});
  }

  Client& client_;
  const Script& script_;
  bool through_router_;
  std::string database_ = fmt::format("query_test_{:x}", random_bits());
  Date began_ = Date::now();
  std::set<std::string> placed_;
};

int record_file(Client& client, const std::string& path) {
  Script script = Script::read(path);
  Run run(client, script, false);
  for (Step& step : script.steps) {
    Lines actual = run.execute(step);
    // Rows that only changed places would be noise in the diff.
    if (!matches(step, actual, false)) step.expected = std::move(actual);
  }
  run.drop_database();
  script.write();
  return 0;
}

int replay_file(Client& client, const std::string& path) {
  const Script script = Script::read(path);
  const bool through_router = is_router(client);
  if (through_router && script.single_only) return 0;
  Run run(client, script, through_router);
  int failures = 0;
  for (const Step& step : script.steps) {
    if (through_router && step.single_only) continue;
    Lines actual;
    try {
      actual = run.execute(step);
    } catch (const Error& error) {
      fail(error.code(), "line {}: {}", step.line, error.what());
    }
    if (matches(step, actual, through_router)) continue;
    ++failures;
    fmt::print("{}:{}: differs {}\n{}  expected:\n{}  actual:\n{}\n", path, step.line,
               through_router ? "through the router" : "on one member",
               join_lines(step.source, "    "), join_lines(step.expected, "    "),
               join_lines(actual, "    "));
  }
  run.drop_database();
  return failures;
}

// Returns the number of failures.
int for_each_file(Client client, const Paths& files, int (*action)(Client&, const std::string&)) {
  int failures = 0;
  for (const std::string& path : files) {
    try {
      failures += action(client, path);
    } catch (const Error& error) {
      ++failures;
      fmt::print("{}: {}\n", path, error.what());
      if (error.code() == ErrorCode::kHostUnreachable) break;
    }
  }
  fmt::print("{} files, {} failures\n", files.size(), failures);
  return failures;
}

int record(const std::string& uri, const Paths& files) {
  Client client(uri);
  if (client.admin(Document{{"buildInfo", 1}}).has("ostracaVersion") || is_router(client)) {
    fail(ErrorCode::kIllegalOperation, "results are recorded from a MongoDB replica set only");
  }
  return for_each_file(client, files, record_file);
}

int replay_on_own_servers(std::string_view shape, const Paths& files) {
  int failures = 0;
  if (shape != "cluster") failures += for_each_file(Single().client(), files, replay_file);
  if (shape != "single") failures += for_each_file(Cluster().client(), files, replay_file);
  return failures;
}

Paths find_files(const Paths& roots) {
  Paths files;
  for (const std::string& root : roots) {
    if (!std::filesystem::is_directory(root)) {
      files.push_back(root);
      continue;
    }
    for (const auto& entry : std::filesystem::recursive_directory_iterator(root)) {
      if (entry.path().extension() == ".test") files.push_back(entry.path());
    }
  }
  if (files.empty()) fail(ErrorCode::kBadValue, "no .test files found");
  std::ranges::sort(files);
  return files;
}

int run(std::vector<std::string> arguments) {
  std::string flag;
  std::string value;
  if (arguments.size() >= 2 && arguments[0].starts_with('-')) {
    flag = arguments[0];
    value = arguments[1];
    arguments.erase(arguments.begin(), arguments.begin() + 2);
  }
  const bool known_shape = flag == "--shape" && (value == "single" || value == "cluster");
  const bool valid =
      flag.empty() || known_shape || flag == "--uri" || (flag == "--record" && !arguments.empty());
  const auto is_flag = [](const std::string& word) { return word.starts_with('-'); };
  if (!valid || std::ranges::any_of(arguments, is_flag)) {
    fmt::print(stderr, "{}", kUsage);
    return kUsageStatus;
  }
  const Paths files = find_files(arguments.empty() ? Paths{OSTRACA_QUERY_TESTS} : arguments);
  if (flag == "--record") return record(value, files) != 0;
  if (flag == "--uri") return for_each_file(Client(value), files, replay_file) != 0;
  return replay_on_own_servers(value, files) != 0;
}

}  // namespace
}  // namespace ostraca::test

int main(int argc, char** argv) {
  try {
    return ostraca::test::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    fmt::print(stderr, "query-runner: {}\n", error.what());
    return 1;
  }
}
