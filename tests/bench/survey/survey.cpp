#include "tests/bench/survey/survey.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "proto/fields.h"
#include "proto/json.h"
#include "tests/bench/survey/findings.h"
#include "tests/bench/system.h"
#include "tests/support/certificates.h"

namespace ostraca::test {
namespace {

std::optional<std::string> find_mongorestore(const Survey& survey) {
  if (!survey.tools.empty()) return survey.tools + "/mongorestore";
  for (const Programs& programs : survey.systems) {
    auto path = std::filesystem::path(programs.shard.front()).replace_filename("mongorestore");
    if (std::filesystem::exists(path)) return path;
  }
  return std::nullopt;
}

std::vector<Case> select_cases(const Survey& survey) {
  std::vector<Case> all = scripted_cases(OSTRACA_SURVEY_CASES);
  for (const std::vector<Case>& more : {ycsb_cases(), {order_entry_case()}, stream_cases()}) {
    all.insert(all.end(), more.begin(), more.end());
  }
  if (const auto program = find_mongorestore(survey)) all.push_back(restore_case(*program));

  std::vector<std::string> starts;
  std::istringstream names(survey.names);
  for (std::string start; std::getline(names, start, ',');) {
    if (std::ranges::none_of(all,
                             [&start](const Case& one) { return one.name.starts_with(start); })) {
      fail(ErrorCode::kBadValue, "no case's name starts with {}", start);
    }
    starts.push_back(start);
  }
  std::erase_if(all, [&](const Case& one) {
    // Each shard of a cluster would need that much data, on each of its members.
    if (one.setting == Setting::kSmallCache && survey.shape) return true;
    if (one.setting != Setting::kDefault && !survey.uri.empty()) return true;
    return !starts.empty() && std::ranges::none_of(starts, [&one](const std::string& start) {
      return one.name.starts_with(start);
    });
  });
  return all;
}

Programs configure(Programs programs, Setting setting, Authority& authority) {
  if (setting == Setting::kSmallCache) {
    programs.shard.insert(programs.shard.end(), {"--wiredTigerCacheSizeGB", "0.25"});
  } else if (setting == Setting::kTls) {
    const Flags flags{"--tlsMode",
                      "requireTLS",
                      "--tlsCAFile",
                      authority.path(),
                      "--tlsCertificateKeyFile",
                      authority.issue().path};
    programs.flags_of_next = [flags] { return Flags(flags); };
    programs.client_options =
        fmt::format("tls=true&tlsCAFile={}&tlsCertificateKeyFile={}", authority.path(),
                    authority.issue({.subject = "O=Survey,CN=client"}).path);
  }
  return programs;
}

// One peer's outcomes in a file of JSON lines, which other peers, shapes and scales may share.
class KeptOutcomes {
 public:
  KeptOutcomes(const Survey& survey, const Programs& programs)
      : path_(programs.is_mongodb ? survey.keep : ""),
        run_(fmt::format("{} {} {}", programs.shard.front(), survey.shape ? "cluster" : "single",
                         survey.settings.scale)) {}

  void recall(const std::vector<Case>& cases, Findings& findings) const {
    std::ifstream file(path_);
    for (std::string text; std::getline(file, text);) {
      const Document line = parse_json(text);
      const Fields kept(line, "kept outcome");
      const auto found = std::ranges::find(cases, kept.string("case"), &Case::name);
      if (kept.string("run") != run_ || found == cases.end() ||
          kept.string("script") != found->script)
        continue;
      findings.system = kept.string("system");
      const Cost cost{line["wall"].to_double(), line["cpu"].to_double()};
      findings.outcomes[found->name] = {cost, kept.integer("rows"), kept.integer("digest")};
    }
  }

  void keep(const Case& one, const std::string& system, const Outcome& outcome) const {
    if (path_.empty()) return;
    const Document line{{"run", run_},
                        {"system", system},
                        {"case", one.name},
                        {"wall", outcome.cost.wall},
                        {"cpu", outcome.cost.server_cpu},
                        {"rows", outcome.rows},
                        {"digest", outcome.digest},
                        {"script", one.script}};
    std::ofstream file(path_, std::ios::app);
    if (!(file << to_json(line) << '\n'))
      fail(ErrorCode::kFileStreamFailed, "cannot write {}", path_);
  }

 private:
  std::string path_;
  std::string run_;
};

// Null if it failed.
const Outcome* run_case(const Case& one, Bench& bench, Findings& findings) {
  if (findings.system.empty()) {
    const Results identity = identify(bench);
    findings.system = identity.system + (identity.debug_build ? ", a debug build" : "");
    findings.is_ostraca = identity.is_ostraca;
  }
  try {
    const Outcome& outcome = findings.outcomes[one.name] = one.run(bench);
    fmt::print(stderr, "{}, {}: {}\n", findings.system, one.name, format_time(outcome.cost.wall));
    return &outcome;
  } catch (const Error& error) {
    findings.failures[one.name] = error.what();
    return nullptr;
  }
}

Findings run_system(const Survey& survey, const std::vector<Case>& cases,
                    const Programs& programs) {
  Findings findings;
  const KeptOutcomes kept(survey, programs);
  kept.recall(cases, findings);
  Authority authority("survey");
  for (const Setting setting : {Setting::kDefault, Setting::kTls, Setting::kSmallCache}) {
    std::optional<System> system;
    for (const Case& one : cases) {
      if (one.setting != setting || findings.outcomes.contains(one.name)) continue;
      if (!system)
        system.emplace(configure(programs, setting, authority), survey.shape, survey.settings);
      if (const Outcome* outcome = run_case(one, system->bench, findings)) {
        kept.keep(one, findings.system, *outcome);
      }
    }
  }
  return findings;
}

}  // namespace

bool run_survey(const Survey& survey) {
  const std::vector<Case> cases = select_cases(survey);
  std::vector<Findings> systems;
  if (survey.uri.empty()) {
    for (const Programs& programs : survey.systems)
      systems.push_back(run_system(survey, cases, programs));
    fmt::print("\n## {}\n", survey.shape ? "Cluster" : "Single");
  } else {
    Bench bench(survey.uri, survey.settings, std::nullopt);
    Findings& findings = systems.emplace_back();
    for (const Case& one : cases) run_case(one, bench, findings);
  }
  fmt::print("\n");
  return print_findings(cases, systems);
}

}  // namespace ostraca::test
