#include "tests/fuzz/scripts.h"

#include <filesystem>
#include <set>
#include <string>

#include "tests/query/differential/grammar.h"
#include "tests/query/runner/script.h"

namespace ostraca::fuzz {
namespace {

constexpr int kGeneratedCases = 1400;
constexpr const char* kGeneratedRules[] = {"unsorted-read", "sorted-read",     "pipeline-read",
                                           "grouping-read", "expression-read", "expression-read",
                                           "write"};

// Sorted, so that the seeds are the same everywhere.
std::set<std::string> script_paths() {
  std::set<std::string> paths{OSTRACA_QUERY_TESTS "/../fuzz/seeds.test"};
  for (const auto& file : std::filesystem::recursive_directory_iterator(OSTRACA_QUERY_TESTS)) {
    if (file.path().extension() == ".test") paths.insert(file.path());
  }
  return paths;
}

Document named(DocumentView index, std::string_view name) {
  return Builder().add_all(index).add("name", name).finish();
}

// A short script for each case, so that its documents and indexes vary as well.
void generate_scripts(std::vector<Commands>& scripts) {
  test::Grammar grammar(OSTRACA_QUERY_TESTS "/differential/cases.grammar");
  grammar.seed(1);
  for (int id = 0; id < kGeneratedCases; ++id) {
    Builder insert;
    insert.add("insert", "c").open_array("documents");
    for (const int document_id : {id % 30, 30, 31}) {
      insert.push_document().add("_id", document_id).add_all(grammar.generate("document")).close();
    }
    const Array indexes{named(grammar.generate("index"), "i"),
                        named(grammar.generate("index"), "j")};
    scripts.push_back({insert.close().finish(),
                       Document{{"createIndexes", "c"}, {"indexes", indexes}},
                       grammar.generate(kGeneratedRules[id % std::size(kGeneratedRules)])});
  }
}

}  // namespace

std::vector<Commands> written_scripts() {
  std::vector<Commands> scripts;
  for (const std::string& path : script_paths()) {
    Commands& commands = scripts.emplace_back();
    for (const test::Step& step : test::Script::read(path).steps) commands.push_back(step.command);
  }
  return scripts;
}

std::vector<Commands> all_scripts() {
  std::vector<Commands> scripts = written_scripts();
  generate_scripts(scripts);
  return scripts;
}

}  // namespace ostraca::fuzz
