#include <algorithm>

#include "proto/fields.h"
#include "server/query/expression/expression.h"
#include "server/query/expression/frame.h"
#include "server/query/expression/names.h"
#include "server/query/key_table.h"
#include "server/query/memory_budget.h"
#include "server/query/pipeline/set_field.h"
#include "server/query/pipeline/stage_source.h"
#include "server/query/pipeline/subquery.h"

namespace ostraca::query {
namespace {

// Keeps the filter that asks for a batch of keys far below the size of a command.
constexpr std::size_t kMaxKeyBytesPerQuery = std::size_t{1} << 20;
constexpr ErrorCode kLookupTooLarge{4568};

struct Equality {
  FieldPath local;
  FieldPath foreign;
};

struct LookupSpec {
  Environment nested;
  FieldPath as;
  std::optional<Equality> equality;
  std::vector<std::pair<std::string_view, Expression>> let;
  DocumentView stages;
};

// Calls visit(value) for each value that a document joins on: at least one.
template <class Visit>
void for_each_local_key(DocumentView document, const FieldPath& path, Visit visit) {
  bool found = false;
  path.any_value(document, LeafArray::kElements, [&](Value value, int) {
    if (value.is_missing()) return false;
    found = true;
    visit(value.is_nullish() ? Value::null() : value);
    return false;
  });
  if (!found) visit(Value::null());
}

// Builds the $match for the documents whose field equals any of some values.
class KeyFilter {
 public:
  void add(Value key) { (key.type() == Type::kRegex ? patterns_ : keys_).push(key); }
  std::size_t byte_size() const { return keys_.byte_size() + patterns_.byte_size(); }

  void push_stage(std::string_view field, Builder& stages) {
    const Document listed{{field, Document{{"$in", keys_.finish_array()}}}};
    stages.push_document();
    if (patterns_.empty()) {
      stages.add("$match", listed).close();
      return;
    }
    // $in would take a regular expression as a pattern rather than as a value.
    stages.open_document("$match").open_array("$or").push(listed);
    for (const Element& pattern : patterns_.finish_view()) {
      stages.push(Document{{field, Document{{"$eq", pattern.value}}}});
    }
    stages.close().close().close();
  }

 private:
  Builder keys_;
  Builder patterns_;
};

// The foreign documents of a run of rows, fetched by one query.
class JoinTable {
 public:
  // Covers some of the first rows: none if their documents would not fit in the budget.
  JoinTable(const LookupSpec& spec, std::span<const Row> rows)
      : equality_(*spec.equality), keys_(spec.nested.collator) {
    KeyFilter filter;
    for (; rows_ < rows.size() && filter.byte_size() < kMaxKeyBytesPerQuery; ++rows_) {
      for_each_local_key(rows[rows_].document, equality_.local, [&](Value key) {
        if (keys_.insert(key).is_new) filter.add(key);
      });
    }
    matches_.resize(keys_.size());
    Builder stages;
    filter.push_stage(equality_.foreign.dotted(), stages);
    const Subquery query(spec.nested, stages.finish());
    const std::unique_ptr<Source> source = query.open();
    RowReader reader(*source);
    for (const Row* row = reader.peek(); row != nullptr && rows_ > 0; row = reader.peek()) {
      add(row->document);
      reader.pop();
      if (arena_.used_bytes() > spec.nested.memory_budget_bytes) rows_ = 0;
    }
  }

  std::size_t rows() const { return rows_; }

  void push_matches(DocumentView document, Builder& array) {
    found_.clear();
    for_each_local_key(document, equality_.local, [&](Value key) {
      const std::vector<std::size_t>& numbers = matches_[*keys_.find(key)];
      found_.insert(found_.end(), numbers.begin(), numbers.end());
    });
    std::sort(found_.begin(), found_.end());
    found_.erase(std::unique(found_.begin(), found_.end()), found_.end());
    for (const std::size_t number : found_) array.push(documents_[number]);
  }

 private:
  void add(DocumentView document) {
    equality_.foreign.any_value(document, LeafArray::kElementsThenWhole, [&](Value value, int) {
      const auto key = keys_.find(value.is_nullish() ? Value::null() : value);
      if (key) matches_[*key].push_back(documents_.size());
      return false;
    });
    documents_.push_back(arena_.copy_document(document));
  }

  const Equality& equality_;
  std::size_t rows_ = 0;
  ValueTable keys_;
  std::vector<std::vector<std::size_t>> matches_;  // For each key, the numbers of its documents.
  std::vector<DocumentView> documents_;
  Arena arena_;
  std::vector<std::size_t> found_;
};

// Its variables are constants to the pipeline, so each document has a query of its own.
Subquery query_for(const LookupSpec& spec, std::optional<DocumentView> document) {
  Environment environment = spec.nested;
  Arena arena;
  for (const auto& [name, expression] : spec.let) {
    const Value value = document ? expression.evaluate(*document, arena) : Value();
    environment.variables.push_back({std::string(name), OwnedValue(value)});
  }
  Builder stages;
  auto stage = spec.stages.begin();
  if (spec.nested.ns.collection() == kNoCollection && !spec.stages.empty()) {
    stages.push(stage->value);  // The stage that makes the documents stays first.
    ++stage;
  }
  if (spec.equality && document) {
    KeyFilter filter;
    for_each_local_key(*document, spec.equality->local, [&](Value key) { filter.add(key); });
    filter.push_stage(spec.equality->foreign.dotted(), stages);
  }
  for (; stage != spec.stages.end(); ++stage) stages.push(stage->value);
  return {std::move(environment), stages.finish()};
}

class LookupSource final : public StreamingSource {
 public:
  LookupSource(std::shared_ptr<const LookupSpec> spec, Opening& opening)
      : StreamingSource("EQ_LOOKUP", opening), spec_(std::move(spec)) {}

 private:
  std::size_t process(std::span<const Row> rows, Batch& out) override {
    const DocumentView document = rows.front().document;
    if (spec_->equality && spec_->stages.empty()) {
      join_by_key(rows);
    } else if (spec_->equality || !spec_->let.empty() || !joined_) {
      join_by_query(document);
    }
    copy_with_field(document, spec_->as, Value::array(*joined_), built_);
    emit_row(built_, out);
    require_bounded_nesting(out.rows.back().document);
    return 1;
  }

  void join_by_key(std::span<const Row> rows) {
    while (rows_in_table_ == 0) {
      const std::size_t count = std::min(rows.size(), rows_per_query_);
      rows_in_table_ = table_.emplace(*spec_, rows.first(count)).rows();
      if (rows_in_table_ > 0) break;
      if (count == 1) fail(kLookupTooLarge, "The documents that $lookup found are too large");
      rows_per_query_ = count / 2;
    }
    --rows_in_table_;
    array_.reset();
    table_->push_matches(rows.front().document, array_);
    joined_ = array_.finish_view();
  }

  void join_by_query(DocumentView document) {
    environment().cooperate();
    MemoryBudget memory("$lookup", environment().memory_budget_bytes, kLookupTooLarge);
    const Subquery query = query_for(*spec_, document);
    array_.reset();
    for_each_row(*query.open(), [&](const Row& row) {
      memory.charge(row.document.byte_size());
      array_.push(row.document);
    });
    joined_ = array_.finish_view();
  }

  std::shared_ptr<const LookupSpec> spec_;
  std::optional<JoinTable> table_;
  std::size_t rows_in_table_ = 0;  // How many of the coming rows it covers.
  std::size_t rows_per_query_ = Batch::kMaxRows;
  Builder array_;
  std::optional<DocumentView> joined_;  // In array_. Reused if no document can change it.
  Builder built_;
};

class LookupStage final : public Stage {
 public:
  LookupStage(const StageSpec& written, LookupSpec spec)
      : Stage(written.name, written.value),
        spec_(std::make_shared<LookupSpec>(std::move(spec))),
        // Parsing the pipeline here also reports its errors when there is no document to join.
        namespaces_(query_for(*spec_, std::nullopt).namespaces()) {}

  std::unique_ptr<Source> open(Opening opening) const override {
    return std::make_unique<LookupSource>(spec_, opening);
  }
  void trace_needs(NeededFields& needed) const override {
    if (spec_->equality) needed.add(spec_->equality->local.front());
    for (const auto& variable : spec_->let) variable.second.add_needed_fields(needed);
  }
  std::optional<Halves> halves() const override { return only_on_merger(); }
  bool preserves(std::string_view path) const override {
    return !is_within(path, spec_->as.front());
  }
  bool is_one_to_one() const override { return true; }
  void add_namespaces(std::vector<Namespace>& others) const override {
    others.insert(others.end(), namespaces_.begin(), namespaces_.end());
  }

 private:
  std::shared_ptr<const LookupSpec> spec_;
  std::vector<Namespace> namespaces_;
};

std::string_view foreign_collection(const Fields& fields) {
  const Value from = fields["from"];
  if (from.is_string()) return from.as_string();
  const Value first = fields.array_or_empty("pipeline").front().value;
  if (!from.is_missing() || !first.is_document() || !first.as_document().has("$documents")) {
    fail(ErrorCode::kFailedToParse, "$lookup needs the name of a collection as 'from'");
  }
  return kNoCollection;
}

}  // namespace

void parse_lookup(const StageSpec& spec) {
  const Fields fields(spec.document(static_cast<int>(ErrorCode::kFailedToParse)), "$lookup");
  fields.allow_only({"from", "as", "localField", "foreignField", "let", "pipeline"});
  const Environment& environment = spec.environment;
  LookupSpec lookup{
      nested_environment(environment, {environment.ns.database(), foreign_collection(fields)}),
      parse_field_path(fields.string("as"))};
  const bool has_pipeline = fields.has("pipeline");
  if (fields.has("localField") && fields.has("foreignField")) {
    lookup.equality = {parse_field_path(fields.string("localField")),
                       parse_field_path(fields.string("foreignField"))};
  } else if (fields.has("localField") || fields.has("foreignField") || !has_pipeline) {
    fail(ErrorCode::kFailedToParse, "$lookup needs both localField and foreignField, or neither");
  }
  if (fields.has("let") && !has_pipeline) {
    fail(ErrorCode::kFailedToParse, "$lookup with 'let' needs a pipeline");
  }
  for (const auto& [name, value] : fields.document_or_empty("let")) {
    require_variable_name(name);
    lookup.let.emplace_back(name, Expression::parse(value, environment));
  }
  lookup.stages = fields.array_or_empty("pipeline");
  spec.out.push_back(std::make_shared<LookupStage>(spec, std::move(lookup)));
}

}  // namespace ostraca::query
