// Runs the same work on Ostraca and on MongoDB, one after the other; see tests/bench/README.md.
#include <getopt.h>

#include <algorithm>
#include <cmath>
#include <sstream>
#include <thread>

#include "proto/fields.h"
#include "tests/bench/bench.h"
#include "tests/bench/report.h"
#include "tests/bench/survey/survey.h"
#include "tests/bench/system.h"

namespace ostraca::test {
namespace {

constexpr std::string_view kUsage = R"(usage: ostraca-bench [OPTION...]
  --peer DIR     Also run the mongod and mongos in DIR. Repeatable; the best peer counts in each row
  --no-ostraca   Run only the peers
  --shape SHAPE  cluster, single or both (the default)
  --rows A,B     Rows or families to run (all of them)
  --seconds N    The length of each timed row (3)
  --scale N      Multiplies the size of every data set (1)
  --smoke        Tiny and brief: only checks that every row still runs
  --uri URI      Drive a running server instead. Drops its database ostraca_bench first
  --scale-out    Instead: server CPU for each operation of some rows, with 1, 2, 4 and 8 shards
  --survey       Instead: the survey. --rows picks cases by how their names start, and --seconds is
                 how long a read is repeated (0.15)
  --keep FILE    Keep the peers' survey results in FILE, and run only the cases that it lacks
  --tools DIR    The folder of mongorestore, for the survey (the first peer's that has it)
)";

constexpr Bench::Settings kSmokeSettings{.seconds = 0.1, .scale = 0.005};
constexpr double kSurveySeconds = 0.15;
constexpr double kSurveySmokeSeconds = 0.001;
constexpr int kScaleOutShards[] = {1, 2, 4, 8};
constexpr int kClientsForEachShard = 8;
constexpr char kTargetedRows[] = "point-read,insert,update";

struct Family {
  std::string_view name;
  std::span<const Row> (*rows)();
};
constexpr Family kFamilies[] = {{"idle", idle_rows},         {"operations", operation_rows},
                                {"arrays", long_array_rows}, {"analytics", analytic_rows},
                                {"series", series_rows},     {"upkeep", upkeep_rows},
                                {"views", view_rows},        {"disturbances", disturbance_rows}};

struct Options {
  std::vector<Programs> peers;
  bool ostraca = true;
  bool help = false;
  bool survey = false;
  bool scale_out = false;
  std::string keep;
  std::string tools;
  std::string names;
  std::string shape = "both";
  std::string uri;
  std::vector<const Row*> rows;
  Bench::Settings settings;
};

void print_help() {
  fmt::print("{}", kUsage);
  for (const Family& family : kFamilies) {
    fmt::print("{}:", family.name);
    for (const Row& row : family.rows()) fmt::print(" {}", row.name);
    fmt::print("\n");
  }
}

// In the tables' order, whatever the list's, since the idle rows must come first, and the one
// that kills a shard last.
std::vector<const Row*> select_rows(const std::string& list) {
  std::set<std::string, std::less<>> wanted;
  std::istringstream stream(list);
  for (std::string name; std::getline(stream, name, ',');) wanted.insert(name);
  auto unknown = wanted;
  std::vector<const Row*> rows;
  for (const Family& family : kFamilies) {
    unknown.erase(std::string(family.name));
    for (const Row& row : family.rows()) {
      unknown.erase(std::string(row.name));
      if (wanted.empty() || wanted.contains(family.name) || wanted.contains(row.name)) {
        rows.push_back(&row);
      }
    }
  }
  if (!unknown.empty()) fail(ErrorCode::kBadValue, "no row {}; see --help", *unknown.begin());
  return rows;
}

double parse_positive(const char* text) {
  char* end = nullptr;
  const double number = std::strtod(text, &end);
  if (*end != '\0' || !std::isfinite(number) || number <= 0) {
    fail(ErrorCode::kBadValue, "{} is not a positive number", text);
  }
  return number;
}

void check(const Options& options) {
  if (options.shape != "cluster" && options.shape != "single" && options.shape != "both") {
    fail(ErrorCode::kBadValue, "--shape must be cluster, single or both");
  }
  if (!options.ostraca && options.peers.empty()) {
    fail(ErrorCode::kBadValue, "--no-ostraca needs a --peer");
  }
  if (!options.uri.empty() && (!options.peers.empty() || options.shape != "both")) {
    fail(ErrorCode::kBadValue, "--uri cannot be combined with --peer or --shape");
  }
  if (options.scale_out && (options.survey || !options.uri.empty() || options.shape != "both")) {
    fail(ErrorCode::kBadValue, "--scale-out cannot be combined with --survey, --uri or --shape");
  }
  if (!options.survey && !(options.keep.empty() && options.tools.empty())) {
    fail(ErrorCode::kBadValue, "--keep and --tools need --survey");
  }
}

Options parse_options(int argc, char** argv) {
  constexpr option kFlags[] = {
      {"peer", required_argument, nullptr, 'p'},    {"no-ostraca", no_argument, nullptr, 'n'},
      {"shape", required_argument, nullptr, 's'},   {"rows", required_argument, nullptr, 'r'},
      {"seconds", required_argument, nullptr, 't'}, {"scale", required_argument, nullptr, 'x'},
      {"smoke", no_argument, nullptr, 'k'},         {"uri", required_argument, nullptr, 'u'},
      {"survey", no_argument, nullptr, 'v'},        {"scale-out", no_argument, nullptr, 'o'},
      {"keep", required_argument, nullptr, 'f'},    {"tools", required_argument, nullptr, 'l'},
      {"help", no_argument, nullptr, 'h'},          {}};
  Options options;
  std::optional<double> seconds;
  bool smoke = false;
  for (int flag = 0; (flag = getopt_long(argc, argv, "", kFlags, nullptr)) != -1;) {
    switch (flag) {
      case 'p': options.peers.push_back(Programs::mongodb(optarg)); break;
      case 'n': options.ostraca = false; break;
      case 's': options.shape = optarg; break;
      case 'r': options.names = optarg; break;
      case 't': seconds = parse_positive(optarg); break;
      case 'x': options.settings.scale = parse_positive(optarg); break;
      case 'k': smoke = true; break;
      case 'v': options.survey = true; break;
      case 'o': options.scale_out = true; break;
      case 'f': options.keep = optarg; break;
      case 'l': options.tools = optarg; break;
      case 'u': options.uri = optarg; break;
      case 'h': options.help = true; break;
      default: fail(ErrorCode::kBadValue, "see --help");
    }
  }
  if (optind < argc) fail(ErrorCode::kBadValue, "unexpected {}; see --help", argv[optind]);
  if (smoke) options.settings = kSmokeSettings;
  if (options.survey) options.settings.seconds = smoke ? kSurveySmokeSeconds : kSurveySeconds;
  if (seconds) options.settings.seconds = *seconds;
  if (options.scale_out && options.names.empty()) options.names = kTargetedRows;
  if (!options.survey) options.rows = select_rows(options.names);
  check(options);
  return options;
}

Results run_rows(Bench& bench, const std::vector<const Row*>& rows) {
  Results results = identify(bench);
  for (const Row* row : rows) {
    std::string progress;
    try {
      const std::optional<Measurement> measurement = row->run(bench);
      if (!measurement) continue;
      results.measured[row] = *measurement;
      progress = format_value(*row, *measurement);
    } catch (const Error& error) {
      progress = results.failures[row] = error.what();
    }
    fmt::print(stderr, "{}, {}: {}\n", results.system, row->name, progress);
  }
  return results;
}

using Terms = std::map<std::string, std::int64_t>;

// Each election raises the term of one replica set.
Terms terms_of(Deployment& deployment) {
  Terms terms;
  for (Server* server : deployment.servers()) {
    if (!server->running()) continue;  // It reports that itself.
    Client client = server->client();
    if (is_router(client)) continue;
    const Document reply = client.admin(Document{{"replSetGetStatus", 1}});
    const Fields status(reply, "replSetGetStatus");
    std::int64_t& term = terms[std::string(status.string("set"))];
    term = std::max(term, status.integer("term"));
  }
  return terms;
}

Results run_system(const Options& options, const Programs& programs,
                   std::optional<Cluster::Shape> shape) {
  System system(programs, shape, options.settings);
  const Terms before = terms_of(*system.deployment);
  Results results = run_rows(system.bench, options.rows);
  results.elections = 0;
  for (const auto& [set, term] : terms_of(*system.deployment))
    *results.elections += term - before.at(set);
  return results;
}

std::vector<Programs> systems_of(const Options& options) {
  std::vector<Programs> systems = options.peers;
  if (options.ostraca) systems.push_back(Programs::ostraca());
  return systems;
}

// Returns whether every row gave the right answers. A missed goal is not a failure.
bool report(const Options& options, const std::vector<Results>& systems) {
  print_report(options.rows, systems);
  return std::ranges::all_of(systems, [](const Results& one) { return one.failures.empty(); });
}

bool survey(const Options& options, std::optional<Cluster::Shape> shape) {
  return run_survey({.systems = systems_of(options),
                     .shape = shape,
                     .uri = options.uri,
                     .names = options.names,
                     .keep = options.keep,
                     .tools = options.tools,
                     .settings = options.settings});
}

bool run_shape(const Options& options, std::optional<Cluster::Shape> shape) {
  if (options.survey) return survey(options, shape);
  std::vector<Results> systems;
  for (const Programs& programs : systems_of(options)) {
    systems.push_back(run_system(options, programs, shape));
  }
  return report(options, systems);
}

// Requests that reach a shard together share its system calls and log syncs, so the cost also
// depends on whether the clients grow with the cluster.
bool run_scale_out(Options options) {
  bool right = true;
  for (const Programs& programs : systems_of(options)) {
    for (const bool clients_grow : {true, false}) {
      std::map<int, Results> by_shards;
      for (const int shards : kScaleOutShards) {
        options.settings.clients =
            clients_grow ? std::optional(kClientsForEachShard * shards) : std::nullopt;
        by_shards[shards] = run_system(options, programs, Cluster::Shape{.shards = shards});
        right = right && by_shards[shards].failures.empty();
      }
      print_scale_out(clients_grow ? fmt::format("{} clients for each shard", kClientsForEachShard)
                                   : "the same clients for any number of shards",
                      options.rows, by_shards);
    }
  }
  return right;
}

bool run(const Options& options) {
  if (options.help) {
    print_help();
    return true;
  }
  fmt::print("{} s a row, scale {}, {} cores shared by the servers and the client.\n",
             options.settings.seconds, options.settings.scale, std::thread::hardware_concurrency());
  if (options.scale_out) return run_scale_out(options);
  if (!options.uri.empty()) {
    if (options.survey) return survey(options, std::nullopt);
    Bench bench(options.uri, options.settings, std::nullopt);
    return report(options, {run_rows(bench, options.rows)});
  }
  const bool cluster_right = options.shape == "single" || run_shape(options, kClusterShape);
  const bool single_right = options.shape == "cluster" || run_shape(options, std::nullopt);
  return cluster_right && single_right;
}

}  // namespace
}  // namespace ostraca::test

int main(int argc, char** argv) {
  try {
    return ostraca::test::run(ostraca::test::parse_options(argc, argv)) ? 0 : 1;
  } catch (const std::exception& error) {
    fmt::print(stderr, "ostraca-bench: {}\n", error.what());
    return 1;
  }
}
