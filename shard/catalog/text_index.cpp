#include "shard/catalog/text_index.h"

#include <algorithm>
#include <map>

#include "proto/error.h"
#include "proto/fields.h"
#include "server/query/match/searches.h"
#include "server/query/text/schema.h"

namespace ostraca::shard {
namespace {

using query::text::kEveryField;
using query::text::Schema;

constexpr std::string_view kTermField = "_fts";
constexpr std::string_view kScoreField = "_ftsx";
constexpr ErrorCode kCannotBuildIndexKeys{201};
constexpr std::int64_t kMaxWeight = 99999;
constexpr int kLastVersion = 3;

using Weights = std::map<std::string_view, std::int64_t>;

void require(bool condition, std::string_view rule) {
  if (!condition) fail(ErrorCode::kCannotCreateIndex, "in a text index, {}", rule);
}

// Replaces the run of text fields with the two that are stored.
Document stored_key(DocumentView key, Weights& weights) {
  Builder stored;
  bool had_text = false;
  bool had_suffix = false;
  for (auto field = key.begin(); field != key.end(); ++field) {
    const auto [name, kind] = *field;
    require(name != kScoreField, "_ftsx is a reserved name");
    if (!kind.is_string()) {
      require(equal(kind, 1) || equal(kind, -1), "the other fields must be 1 or -1");
      stored.add(name, kind);
      had_suffix = had_text;
      continue;
    }
    require(!had_suffix, "the text fields must be adjacent");
    if (!had_text) stored.add(kTermField, kTextKind).add(kScoreField, 1);
    had_text = true;
    if (name == kTermField) {
      ++field;
      require(field != key.end() && field->name == kScoreField, "_ftsx must follow _fts");
    } else {
      weights[name] = 1;
    }
  }
  return stored.finish();
}

void check_weighted_path(std::string_view dotted) {
  if (dotted == kEveryField) return;
  const query::FieldPath path(dotted);
  for (std::size_t depth = 0; depth < path.size(); ++depth) {
    require(!path[depth].empty() && !path[depth].starts_with('$'),
            "no part of a path may be empty or start with '$'");
  }
}

Document complete_weights(Value given, Weights weights) {
  if (given.is_document()) {
    for (const auto& [path, weight] : given.as_document()) {
      require(weight.is_number(), "a weight must be a number");
      weights[path] = weight.to_long();
    }
  } else if (!given.is_missing()) {
    require(given.identical(kEveryField), "weights must be an object or \"$**\"");
    weights[kEveryField] = 1;
  }
  require(!weights.empty(), "there must be a field to index");
  Builder complete;
  for (const auto& [path, weight] : weights) {
    check_weighted_path(path);
    require(weight >= 1 && weight <= kMaxWeight, "a weight must be from 1 to 99999");
    complete.add(path, Value::narrowest(weight));
  }
  return complete.finish();
}

class TextKeys final : public KeyMaker {
 public:
  explicit TextKeys(const Index& index)
      : schema_(std::make_shared<Schema>(index.spec)),
        paths_(index.paths),
        term_field_(term_field_of(index)) {}

  const std::shared_ptr<const Schema>& schema() const { return schema_; }

  std::uint32_t for_each_key(DocumentView document, Visit visit) const override {
    std::vector<Value> key(paths_.size());
    for (std::size_t field = 0; field < key.size(); ++field) {
      if (field != term_field_ && field != term_field_ + 1)
        key[field] = only_value(document, field);
    }
    const query::text::TermScores scores = schema_->score_terms(document);
    for (const auto& [term, score] : scores) {
      key[term_field_] = term;
      key[term_field_ + 1] = score;
      visit(key);
    }
    return scores.size() > 1 ? std::uint32_t{1} << term_field_ : 0;
  }

  bool depends_on(FunctionRef<bool(const query::FieldPath&)> may_change) const override {
    return std::ranges::any_of(paths_, may_change) ||
           schema_->depends_on(
               [may_change](std::string_view name) { return may_change(query::FieldPath(name)); });
  }

 private:
  Value only_value(DocumentView document, std::size_t field) const {
    Value value;
    const auto keep = [&](std::span<const Value> key) { value = key.front(); };
    if (query::for_each_key(document, std::span(paths_).subspan(field, 1), keep) != 0) {
      fail(kCannotBuildIndexKeys, "the field '{}' of a text index cannot hold an array",
           paths_[field].dotted());
    }
    return value;
  }

  std::shared_ptr<const Schema> schema_;
  std::vector<query::FieldPath> paths_;
  std::size_t term_field_;
};

}  // namespace

Document complete_text_spec(DocumentView spec) {
  const Fields options(spec, "index");
  const std::string_view language = options.string_or("default_language", "english");
  require(query::text::Language::find(language) != nullptr, "default_language must be a known one");
  const std::string_view language_field = options.string_or("language_override", "language");
  require(!language_field.empty() && !language_field.starts_with('$') &&
              language_field.find('.') == std::string_view::npos,
          "language_override must be the name of a field");
  const std::int64_t version = options.optional_integer("textIndexVersion").value_or(kLastVersion);
  require(version >= 1 && version <= kLastVersion, "textIndexVersion must be from 1 to 3");

  Weights weights;
  Builder complete;
  complete.add("key", stored_key(spec["key"].as_document(), weights));
  complete.add("weights", complete_weights(spec["weights"], std::move(weights)));
  complete.add("default_language", language).add("language_override", language_field);
  return with_other_options(complete.add("textIndexVersion", Value::narrowest(version)), spec);
}

std::shared_ptr<const KeyMaker> make_text_keys(Index& index) {
  index.fields[term_field_of(index) + 1].derived = true;
  return std::make_shared<TextKeys>(index);
}

std::size_t term_field_of(const Index& index) {
  return std::ranges::find_if(index.fields, &IndexField::derived) - index.fields.begin();
}

const Index& text_index_of(const Collection& collection) {
  const Index* found = nullptr;
  for (const Index& index : collection.indexes) {
    if (index.kind->name != kTextKind || !index.ready || index.hidden) continue;
    if (found != nullptr)
      fail(ErrorCode::kIndexNotFound, "$text cannot choose between two indexes");
    found = &index;
  }
  const auto is_hidden_text = [](const Index& index) {
    return index.kind->name == kTextKind && index.hidden;
  };
  if (found == nullptr && std::ranges::any_of(collection.indexes, is_hidden_text)) {
    fail(ErrorCode::kNoQueryExecutionPlans, "the text index that $text needs is hidden");
  }
  // Applications look for this message.
  if (found == nullptr) fail(ErrorCode::kIndexNotFound, "text index required for $text query");
  return *found;
}

query::Filter with_text_bound(const query::Filter& filter, const Collection& collection) {
  if (query::find_search(filter, query::Test::kText) == nullptr) return filter;
  const auto& keys = static_cast<const TextKeys&>(*text_index_of(collection).key_maker);
  return query::bind_text(filter, keys.schema());
}

}  // namespace ostraca::shard
