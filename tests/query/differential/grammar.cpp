#include "tests/query/differential/grammar.h"

#include <set>
#include <sstream>

#include "proto/error.h"
#include "tests/query/runner/script.h"
#include "tests/support/machine.h"

namespace ostraca::test {
namespace {

constexpr int kMaxFreeDepth = 9;

Document without_repeated_names(DocumentView document) {
  Builder out;
  std::set<std::string_view> seen;
  for (const auto& [name, value] : document) {
    if (!seen.insert(name).second) continue;
    if (!value.is_document() && !value.is_array()) {
      out.add(name, value);
      continue;
    }
    const Document inner = without_repeated_names(value.as_document());
    out.add(name, value.is_array() ? Value::array(inner) : Value(inner));
  }
  return out.finish();
}

// " 3* a | b" gives a, a, a and b.
void add_alternatives(std::vector<std::string>& alternatives, const std::string& line) {
  std::istringstream parts(line);
  for (std::string part; std::getline(parts, part, '|');) {
    part.erase(0, part.find_first_not_of(' '));
    part.erase(part.find_last_not_of(' ') + 1);
    const std::size_t digits = part.find_first_not_of("0123456789");
    if (digits == 0 || digits == std::string::npos || part[digits] != '*') {
      alternatives.push_back(part);
    } else {
      alternatives.insert(alternatives.end(), std::stoul(part), part.substr(digits + 2));
    }
  }
}

}  // namespace

Grammar::Grammar(const std::string& path) {
  std::istringstream lines(read_file(path));
  std::string rule;
  for (std::string line; std::getline(lines, line);) {
    if (line.empty() || line.starts_with('#')) continue;
    if (!line.starts_with(' ')) {
      rule = line.substr(0, line.find(':'));
      line.erase(0, rule.size() + 1);
    }
    add_alternatives(rules_[rule], line);
  }
}

Document Grammar::generate(const std::string& rule) {
  std::string json;
  expand(json, rule, 0);
  return without_repeated_names(parse_command(json));
}

void Grammar::expand(std::string& out, const std::string& rule, int depth) {
  const auto found = rules_.find(rule);
  if (found == rules_.end()) fail(ErrorCode::kFailedToParse, "the grammar has no rule {}", rule);
  const std::vector<std::string>& alternatives = found->second;
  const std::string& text =
      alternatives[depth > kMaxFreeDepth ? 0 : random_() % alternatives.size()];
  std::size_t done = 0;
  for (std::size_t open = text.find('<'); open != std::string::npos; open = text.find('<', done)) {
    out.append(text, done, open - done);
    done = text.find('>', open) + 1;
    expand(out, text.substr(open + 1, done - open - 2), depth + 1);
  }
  out.append(text, done);
}

}  // namespace ostraca::test
