#include "server/query/text/search.h"

#include <algorithm>
#include <cstring>

#include "proto/error.h"
#include "proto/fields.h"

namespace ostraca::query::text {
namespace {

constexpr std::string_view kOptions[] = {"$search", "$language", "$caseSensitive",
                                         "$diacriticSensitive"};
constexpr std::string_view kSpaces = " \t\n\v\f\r";
constexpr std::string_view kSpacesAndQuote = " \t\n\v\f\r\"";

Value option(const Fields& fields, std::string_view name, Type type) {
  const Value value = fields[name];
  if (!value.is_missing() && value.type() != type) fields.fail_type(name, value, type_name(type));
  return value;
}

void add_strings(std::string_view name, const auto& strings, Builder& out) {
  out.open_array(name);
  for (const std::string& string : strings) out.push(string);
  out.close();
}

}  // namespace

Search::Search(Value operand) {
  if (!operand.is_document()) fail(ErrorCode::kBadValue, "$text takes an object");
  const Fields fields(operand.as_document(), "$text");
  const Value text = option(fields, "$search", Type::kString);
  if (text.is_missing()) fail(ErrorCode::kNoSuchKey, "$text needs a $search");
  text_ = text.as_string();
  const std::string_view language = option(fields, "$language", Type::kString).bytes();
  if (!language.empty()) {
    language_ = Language::find(language);
    if (language_ == nullptr) fail(ErrorCode::kBadValue, "$text has no language '{}'", language);
  }
  sensitivity_ = {option(fields, "$caseSensitive", Type::kBool).truthy(),
                  option(fields, "$diacriticSensitive", Type::kBool).truthy()};
  for (const auto& [name, value] : fields.all()) {
    if (std::ranges::count(kOptions, name) == 0) {
      fail(ErrorCode::kBadValue, "$text has no option {}", name);
    }
  }
}

Search Search::bound_to(std::shared_ptr<const Schema> schema) const {
  if (schema_ == schema) return *this;
  Search bound = *this;
  bound.wanted_ = bound.unwanted_ = {};
  bound.indexed_terms_.clear();
  bound.schema_ = std::move(schema);
  bound.read_text();
  return bound;
}

// A minus after a space negates all up to the next space that is outside quotes.
void Search::read_text() {
  Side* side = &wanted_;
  bool after_space = true;
  for (std::string_view rest = text_; !rest.empty();) {
    const bool is_space = kSpaces.find(rest.front()) != kSpaces.npos;
    std::size_t taken = 1;
    if (is_space) {
      side = &wanted_;
    } else if (rest.front() != '"') {
      if (after_space && rest.front() == '-') side = &unwanted_;
      taken = std::min(rest.find_first_of(kSpacesAndQuote), rest.size());
      add_words(rest.substr(0, taken), *side);
    } else if (const std::size_t end = rest.find('"', 1); end != rest.npos) {
      const std::string_view phrase = rest.substr(1, end - 1);
      side->phrases.push_back(fold(phrase, language(), sensitivity_));
      if (side == &wanted_) add_words(phrase, wanted_);
      taken = end + 1;
    }
    after_space = is_space;
    rest.remove_prefix(taken);
  }
}

void Search::add_words(std::string_view words, Side& side) {
  for_each_term(words, language(), sensitivity_,
                [&](std::string_view term) { side.terms.emplace(term); });
  if (&side != &wanted_) return;
  for_each_term(words, language(), {},
                [&](std::string_view term) { indexed_terms_.emplace(term); });
}

bool Search::is_decided_by_index() const {
  return !sensitivity_.to_case && !sensitivity_.to_diacritics && wanted_.phrases.empty() &&
         unwanted_.terms.empty() && unwanted_.phrases.empty();
}

bool Search::has_term(DocumentView document, const Terms& terms) const {
  bool found = false;
  schema_->for_each_passage(document, [&](const Passage& passage) {
    if (found || terms.empty()) return;
    for_each_term(passage.text, passage.language, sensitivity_,
                  [&](std::string_view term) { found = found || terms.contains(term); });
  });
  return found;
}

bool Search::has_phrase(DocumentView document, std::string_view phrase) const {
  bool found = false;
  schema_->for_each_passage(document, [&](const Passage& passage) {
    if (found) return;
    const std::string text = fold(passage.text, passage.language, sensitivity_);
    // Unlike string::find, this takes linear time on any input.
    found = memmem(text.data(), text.size(), phrase.data(), phrase.size()) != nullptr;
  });
  return found;
}

bool Search::matches(DocumentView document) const {
  if (schema_ == nullptr) fail(ErrorCode::kIndexNotFound, "text index required for $text query");
  const auto is_there = [&](const std::string& phrase) { return has_phrase(document, phrase); };
  return std::ranges::all_of(wanted_.phrases, is_there) &&
         std::ranges::none_of(unwanted_.phrases, is_there) && has_term(document, wanted_.terms) &&
         !has_term(document, unwanted_.terms);
}

std::optional<double> Search::score(DocumentView document) const {
  std::optional<double> total;
  if (schema_ == nullptr) return total;
  for (const auto& [term, score] : schema_->score_terms(document)) {
    if (indexed_terms_.contains(term)) total = total.value_or(0) + score;
  }
  return total;
}

Document Search::describe() const {
  Builder out;
  add_strings("terms", wanted_.terms, out);
  add_strings("negatedTerms", unwanted_.terms, out);
  add_strings("phrases", wanted_.phrases, out);
  add_strings("negatedPhrases", unwanted_.phrases, out);
  return out.finish();
}

}  // namespace ostraca::query::text
