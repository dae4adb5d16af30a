#include "server/query/text/schema.h"

#include <algorithm>
#include <cmath>

#include "proto/error.h"
#include "server/query/text/folding.h"

namespace ostraca::query::text {
namespace {

constexpr ErrorCode kLanguageIsNoString{17261};
constexpr ErrorCode kUnknownLanguage{17262};
constexpr double kWholePassageBonus = 1.1;

// Each repeat of a term counts half as much as the one before, and a term that is a larger share
// of its passage counts for up to twice as much.
void add_scores(const Passage& passage, TermScores& scores) {
  std::map<std::string, int, std::less<>> counts;
  int total = 0;
  for_each_term(passage.text, passage.language, {}, [&](std::string_view term) {
    ++counts[std::string(term)];
    ++total;
  });
  for (const auto& [term, count] : counts) {
    const double frequency = 2 - std::ldexp(1, 1 - count);
    const double share = 0.5 * count / total + 0.5;
    const double bonus = is_ascii_caseless_equal(passage.text, term) ? kWholePassageBonus : 1;
    scores[term] += passage.weight * frequency * share * bonus;
  }
}

}  // namespace

Schema::Schema(DocumentView spec)
    : default_language_(Language::find(spec["default_language"].as_string())),
      language_field_(spec["language_override"].as_string()) {
  for (const auto& [path, weight] : spec["weights"].as_document()) {
    weights_.emplace(path, weight.to_double());
  }
  has_every_field_ = weights_.erase(std::string(kEveryField)) != 0;
}

void Schema::for_each_passage(DocumentView document, Visit visit) const {
  std::string path;
  visit_document(document, path, *default_language_, visit);
}

TermScores Schema::score_terms(DocumentView document) const {
  TermScores scores;
  for_each_passage(document, [&](const Passage& passage) { add_scores(passage, scores); });
  return scores;
}

bool Schema::depends_on(FunctionRef<bool(std::string_view)> may_change) const {
  const auto is_changed = [may_change](const auto& weighted) {
    const std::string_view path = weighted.first;
    return may_change(path.substr(0, path.find('.')));
  };
  return has_every_field_ || may_change(language_field_) ||
         std::ranges::any_of(weights_, is_changed);
}

const Language& Schema::language_of(DocumentView document, const Language& outer) const {
  const Value name = document[language_field_];
  if (name.is_missing()) return outer;
  if (!name.is_string()) {
    fail(kLanguageIsNoString, "The text index's language override '{}' must be a string",
         language_field_);
  }
  const Language* language = Language::find(name.as_string());
  // Applications look for this phrase.
  if (language == nullptr)
    fail(kUnknownLanguage, "language override unsupported: {}", name.as_string());
  return *language;
}

bool Schema::has_weights_below(const std::string& path) const {
  const std::string prefix = path + '.';
  const auto next = weights_.lower_bound(prefix);
  return next != weights_.end() && next->first.starts_with(prefix);
}

void Schema::visit_document(DocumentView document, std::string& path, const Language& outer,
                            Visit visit) const {
  const Language& language = language_of(document, outer);
  const std::size_t outer_size = path.size();
  for (const auto& [name, value] : document) {
    if (has_every_field_ && name == language_field_) continue;
    if (outer_size != 0) path += '.';
    path += name;
    visit_value(value, path, language, visit);
    path.resize(outer_size);
  }
}

void Schema::visit_value(Value value, std::string& path, const Language& language,
                         Visit visit) const {
  if (value.is_string()) {
    const auto weighted = weights_.find(path);
    if (weighted != weights_.end()) return visit({value.as_string(), language, weighted->second});
    if (has_every_field_) visit({value.as_string(), language, 1});
  } else if (value.is_document()) {
    if (!has_every_field_ && !has_weights_below(path)) return;
    visit_document(value.as_document(), path, language, visit);
  } else if (value.is_array()) {
    if (!has_every_field_ && !weights_.contains(path) && !has_weights_below(path)) return;
    for (const auto& [position, element] : value.as_document()) {
      if (has_every_field_ || !element.is_array()) visit_value(element, path, language, visit);
    }
  }
}

}  // namespace ostraca::query::text
