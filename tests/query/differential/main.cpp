// Asks generated questions of the same documents stored in several ways; see tests/query/README.md.
#include <algorithm>
#include <boost/program_options.hpp>
#include <iostream>

#include "proto/json.h"
#include "tests/query/differential/grammar.h"
#include "tests/query/differential/subject.h"
#include "tests/query/runner/render.h"
#include "tests/support/deployment.h"

namespace ostraca::test {
namespace {

constexpr const char* kReference = "reference";
constexpr int kDocuments = 30;
constexpr int kIndexes = 6;
constexpr int kCasesInRound = 250;

struct Kind {
  const char* rule;
  Comparison comparison;
};

constexpr Kind kKinds[] = {
    {"unsorted-read", Comparison::kUnordered},
    {"unsorted-read", Comparison::kUnordered},
    {"sorted-read", Comparison::kOrdered},
    {"pipeline-read", Comparison::kUnordered},
    {"grouping-read", Comparison::kByValue},
    {"expression-read", Comparison::kOrdered},
    {"write", Comparison::kWrite},
};

struct Settings {
  std::uint64_t seed = 1;
  int cases = 3000;
  std::string reference;
  bool verbose = false;
};

// The lines of `lines` that `others` lacks, or all of them if only their order differs.
Lines distinguishing(const Lines& lines, const Lines& others) {
  Lines own = lines;
  std::erase_if(own, [&](const std::string& line) {
    return std::ranges::count(lines, line) == std::ranges::count(others, line);
  });
  return std::ranges::is_permutation(lines, others) ? lines : own;
}

// The known difference from MongoDB that this is, or null. docs/compatibility.md lists them.
const char* explain(const Answer& ours, const Answer& theirs) {
  if (ours.failed && theirs.failed) return "both fail, with different codes";
  if (!ours.with_sorted_fields.empty() && ours.with_sorted_fields == theirs.with_sorted_fields) {
    return "a pipeline's rows have their fields in another order";
  }
  return nullptr;
}

class Trial {
 public:
  explicit Trial(const Settings& settings) : settings_(settings) {
    subjects_.emplace_back("plain", single_.uri());
    subjects_.emplace_back("indexed", single_.uri());
    subjects_.emplace_back("sharded", cluster_.uri());
    if (!settings.reference.empty()) subjects_.emplace_back(kReference, settings.reference);
  }

  // Each round has its own seed, documents and indexes, so it can be repeated alone.
  bool run() {
    for (seed_ = settings_.seed; asked_ < settings_.cases; ++seed_) {
      set_up_round();
      for (int i = 0; i < kCasesInRound && asked_ < settings_.cases; ++i) {
        run_case(kKinds[static_cast<std::size_t>(i) % std::size(kKinds)]);
      }
    }
    for (Subject& subject : subjects_) subject.drop();
    for (const auto& [reason, cases] : explained_) fmt::print("In {} cases {}\n", cases, reason);
    fmt::print("{} cases, of which {} are errors; {} differences\n", asked_, errors_, differences_);
    return differences_ == 0;
  }

 private:
  void set_up_round() {
    grammar_.seed(seed_);
    documents_.clear();
    for (int id = 0; id < kDocuments; ++id) {
      documents_.push_back(
          Builder().add("_id", id).add_all(grammar_.generate("document")).finish());
    }
    Subject::Storage indexed;
    for (int i = 0; i < kIndexes; ++i) indexed.indexes.push_back(grammar_.generate("index"));
    Subject::Storage sharded;
    sharded.indexes.push_back(grammar_.generate("index"));
    sharded.shard_key = grammar_.generate("shard-key");
    const Subject::Storage plain;
    const Subject::Storage* storages[] = {&plain, &indexed, &sharded, &plain};
    for (std::size_t i = 0; i < subjects_.size(); ++i) {
      subjects_[i].create(*storages[i], documents_);
      if (!settings_.verbose) continue;
      for (const Document& index : storages[i]->indexes) {
        fmt::print("{} has the index {}\n", subjects_[i].name(), to_json(index));
      }
    }
    if (!settings_.verbose) return;
    fmt::print("The shard key is {}\n", to_json(sharded.shard_key));
    for (const Document& document : documents_) fmt::print("{}\n", to_json(document));
  }

  void run_case(const Kind& kind) {
    const Document command = grammar_.generate(kind.rule);
    const Answer expected = subjects_.front().ask(command, kind.comparison);
    ++asked_;
    errors_ += expected.failed ? 1 : 0;
    bool reported = false;
    for (Subject& subject : std::span(subjects_).subspan(1)) {
      const Answer actual = subject.ask(command, kind.comparison);
      if (reported || actual.compared == expected.compared) continue;
      // Which of several documents fails first depends on the order in which they are met.
      if (actual.failed && expected.failed && writes_many(command)) continue;
      const char* reason = subject.name() == kReference ? explain(expected, actual) : nullptr;
      if (reason != nullptr) ++explained_[reason];
      if (reason != nullptr && !settings_.verbose) continue;
      differences_ += reason == nullptr ? 1 : 0;
      report(command, subject, expected, actual);
      reported = true;
    }
    if (kind.comparison != Comparison::kWrite) return;
    for (Subject& subject : subjects_) subject.restore(documents_);
  }

  static bool writes_many(DocumentView command) {
    return command.has("updates") &&
           command["updates"].as_document().front().value.as_document().has("multi");
  }

  void report(DocumentView command, const Subject& subject, const Answer& expected,
              const Answer& actual) {
    fmt::print("seed {}: {}\n  plain:\n{}  {}:\n{}\n", seed_, to_json(command),
               join_lines(distinguishing(expected.shown, actual.shown), "    "), subject.name(),
               join_lines(distinguishing(actual.shown, expected.shown), "    "));
  }

  const Settings& settings_;
  Grammar grammar_{OSTRACA_QUERY_TESTS "/differential/cases.grammar"};
  Single single_;
  Cluster cluster_;
  std::vector<Subject> subjects_;
  std::vector<Document> documents_;
  std::uint64_t seed_ = 0;
  int asked_ = 0;
  int errors_ = 0;
  std::map<std::string_view, int> explained_;
  int differences_ = 0;
};

int run(int argc, char** argv) {
  namespace options = boost::program_options;
  Settings settings;
  options::options_description described("usage: query-differential [OPTION...]");
  auto add = described.add_options();
  add("help", "Show this");
  add("seed", options::value(&settings.seed), "Of the first round (1)");
  add("cases", options::value(&settings.cases), "How many to run (3000)");
  add("reference", options::value(&settings.reference), "The URI of a MongoDB to ask as well");
  add("verbose", options::bool_switch(&settings.verbose),
      "Show each round's data, and the known differences");
  options::variables_map given;
  options::store(options::parse_command_line(argc, argv, described), given);
  options::notify(given);
  if (!given.contains("help")) return Trial(settings).run() ? 0 : 1;
  std::cout << described;
  return 0;
}

}  // namespace
}  // namespace ostraca::test

int main(int argc, char** argv) {
  try {
    return ostraca::test::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "query-differential: %s\n", error.what());
    return 1;
  }
}
