#include "tests/query/runner/script.h"

#include <algorithm>
#include <iterator>
#include <sstream>
#include <utility>

#include "proto/error.h"
#include "proto/json.h"
#include "tests/query/runner/render.h"
#include "tests/support/machine.h"

namespace ostraca::test {
namespace {

constexpr std::string_view kSeparator = "----";

using Words = std::vector<std::string>;

void choose_shard_key(Script& script, Step&, const Words& words) {
  if (words.size() < 2) fail(ErrorCode::kFailedToParse, "@shard needs a name, and a key or none");
  std::string key;
  for (std::size_t i = 1; i < words.size(); ++i) key += words[i];
  script.shard_keys[words[0]] = key == "none" ? Document() : parse_json(key);
}

struct Directive {
  std::string_view name;
  void (*apply)(Script& script, Step& step, const Words& words);
};

constexpr Directive kDirectives[] = {
    {"@shard", choose_shard_key},
    {"@no-router", [](Script& script, Step&, const Words&) { script.single_only = true; }},
    {"@single", [](Script&, Step& step, const Words&) { step.single_only = true; }},
    {"@ordered", [](Script&, Step& step, const Words&) { step.ordered = true; }},
    {"@unordered", [](Script&, Step& step, const Words&) { step.ordered = false; }},
    {"@sets", [](Script&, Step& step, const Words& words) { step.set_fields = words; }},
    {"@ignore", [](Script&, Step& step, const Words& words) { step.ignored_fields = words; }},
    {"@details", [](Script&, Step& step, const Words&) { step.show_details = true; }},
    {"@batches", [](Script&, Step& step, const Words&) { step.show_batches = true; }},
};

class Reader {
 public:
  explicit Reader(Script& script) : script_(script) {}

  void take(const std::string& line, int number) {
    const bool blank = line.find_first_not_of(' ') == std::string::npos;
    if (blank && !json_.empty()) {
      end_step();
    } else if (in_result_) {
      step_.expected.push_back(line);
    } else if (line == kSeparator) {
      if (json_.empty()) fail(ErrorCode::kFailedToParse, "a result without a command");
      in_result_ = true;
    } else {
      step_.source.push_back(line);
      if (line.starts_with('@')) return apply_directive(line);
      if (blank || line.starts_with('#')) return;
      if (json_.empty()) step_.line = number;
      json_ += line + "\n";
    }
  }

  void finish() {
    if (!json_.empty()) end_step();
    script_.trailing_comments = std::move(step_.source);
  }

 private:
  void apply_directive(const std::string& line) {
    std::istringstream stream(line);
    std::string name;
    stream >> name;
    const auto* directive = std::ranges::find(kDirectives, name, &Directive::name);
    if (directive == std::end(kDirectives)) fail(ErrorCode::kFailedToParse, "unknown {}", name);
    directive->apply(script_, step_, Words(std::istream_iterator<std::string>(stream), {}));
  }

  void end_step() {
    // The parser would silently stop after the first of two commands.
    if (json_.find("}\n{") != std::string::npos) {
      fail(ErrorCode::kFailedToParse, "commands need a blank line between them");
    }
    step_.command = parse_command(std::exchange(json_, {}));
    if (step_.command.empty()) fail(ErrorCode::kFailedToParse, "an empty command");
    script_.steps.push_back(std::exchange(step_, {}));
    in_result_ = false;
  }

  Script& script_;
  Step step_;
  std::string json_;
  bool in_result_ = false;
};

}  // namespace

// The JSON parser would take these operators for an old notation of regular expressions and binary
// data, so their "$" passes through it disguised.
Document parse_command(std::string json) {
  constexpr std::string_view kOperators[] = {"regex", "options", "type"};
  for (const std::string_view name : kOperators) {
    replace_all(json, fmt::format("\"${}\"", name), fmt::format("\"\x7F{}\"", name));
  }
  std::string bytes(parse_json(json).bytes());
  for (const std::string_view name : kOperators) {
    replace_all(bytes, fmt::format("\x7F{}", name), fmt::format("${}", name));
  }
  return Document(Buffer(bytes));
}

Script Script::read(const std::string& path) {
  Script script{.path = path};
  Reader reader(script);
  std::istringstream text(read_file(path));
  int number = 0;
  try {
    for (std::string line; std::getline(text, line);) reader.take(line, ++number);
    reader.finish();
  } catch (const Error& error) {
    fail(ErrorCode::kFailedToParse, "at or just before line {}: {}", number, error.what());
  }
  return script;
}

void Script::write() const {
  std::string text;
  for (const Step& step : steps) {
    if (!text.empty()) text += "\n";
    text += join_lines(step.source) + fmt::format("{}\n", kSeparator) + join_lines(step.expected);
  }
  if (!trailing_comments.empty()) text += "\n" + join_lines(trailing_comments);
  write_file(path, text);
}

DocumentView Script::shard_key(const std::string& collection) const {
  return shard_keys.at(shard_keys.contains(collection) ? collection : "*");
}

}  // namespace ostraca::test
