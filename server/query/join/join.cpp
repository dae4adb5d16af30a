#include "server/query/join/join.h"

#include <algorithm>
#include <set>

namespace ostraca::query {
namespace {

// About what a query of its own costs a row, counted in documents fetched.
constexpr std::size_t kDocumentsWorthAQuery = 64;

// Calls visit(value) for each value that a document joins on: at least one.
void for_each_local_key(DocumentView document, const FieldPath& path,
                        FunctionRef<void(Value)> visit) {
  bool found = false;
  path.any_value(document, LeafArray::kElements, [&](Value value, int) {
    if (value.is_missing()) return false;
    found = true;
    visit(value.is_nullish() ? Value::null() : value);
    return false;
  });
  if (!found) visit(Value::null());
}

// Variables are constants to a pipeline, so it is parsed again for each document.
Environment bind_variables(const JoinSpec& spec, std::optional<DocumentView> document) {
  Environment environment = spec.nested;
  Arena arena;
  for (const JoinSpec::Let& let : spec.let) {
    const Value value = document ? let.value.evaluate(*document, arena) : Value();
    environment.variables.push_back({std::string(let.name), OwnedValue(value)});
  }
  return environment;
}

// Adds a $project that keeps the top-level fields that are needed, if there can be one.
Document with_projection(DocumentView stages, const NeededFields& needed) {
  std::set<std::string_view> names{"_id"};
  for (const std::string_view path : needed.paths()) names.insert(path.substr(0, path.find('.')));
  const auto is_odd = [](std::string_view name) { return name.empty() || name.front() == '$'; };
  if (needed.needs_everything() || std::ranges::any_of(names, is_odd)) return Document(stages);
  Builder array;
  for (const Element& stage : stages) array.push(stage.value);
  array.push_document().open_document("$project");
  for (const std::string_view name : names) array.add(name, true);
  return array.close().close().finish();
}

// Some of a table's documents, or without numbers, all.
class Candidates final : public Source {
 public:
  Candidates(const JoinTable& table, const std::vector<std::uint32_t>* numbers)
      : Source("QUEUED_DATA"), table_(table), numbers_(numbers) {}

 private:
  bool fill(Batch& batch) override {
    const std::size_t count = numbers_ != nullptr ? numbers_->size() : table_.size();
    for (; position_ < count && !batch.full(); ++position_) {
      batch.rows.push_back(
          {table_.document(numbers_ != nullptr ? (*numbers_)[position_] : position_)});
    }
    return position_ < count;
  }

  const JoinTable& table_;
  const std::vector<std::uint32_t>* numbers_;
  std::size_t position_ = 0;
};

}  // namespace

std::unique_ptr<Subquery> make_join_query(const JoinSpec& spec,
                                          std::optional<DocumentView> document) {
  Builder stages;
  auto stage = spec.stages.begin();
  if (starts_pipeline(stage->value)) {
    stages.push(stage->value);
    ++stage;
  }
  if (spec.equality && document) {
    KeyFilter filter;
    for_each_local_key(*document, spec.equality->local, [&](Value key) { filter.add(key); });
    filter.push_stage(spec.equality->foreign.dotted(), stages);
  }
  for (; stage != spec.stages.end(); ++stage) stages.push(stage->value);
  return std::make_unique<Subquery>(bind_variables(spec, document), stages.finish());
}

Join::Join(const JoinSpec& spec, const std::optional<JoinPlan>& plan, NeededFields needed)
    : spec_(spec), plan_(plan ? &*plan : nullptr), needed_(needed) {
  if (!plan) return;
  parse_own_stages(std::nullopt);
  trace_needs(own_stages_, needed);
  if (plan->key_field) needed.add(plan->key_field->front());
  JoinSide side{&spec.nested, plan->key_field, true, with_projection(plan->shared_stages, needed)};
  if (plan->has_limit) side.documents_per_row = kDocumentsWorthAQuery;
  table_.emplace(std::move(side));
}

void Join::parse_own_stages(std::optional<DocumentView> document) {
  if (plan_->own_stages.empty()) return;
  own_stages_.clear();
  own_environment_ = bind_variables(spec_, document);
  own_stages_ = parse_stages(plan_->own_stages, own_environment_, StageContext::kPipeline);
  optimize(own_stages_, own_environment_);
}

bool Join::for_each_key(DocumentView document, FunctionRef<void(Value)> visit) {
  if (!plan_->key) {
    if (spec_.equality) for_each_local_key(document, spec_.equality->local, visit);
    return true;
  }
  if (scratch_.used_bytes() != 0) scratch_.clear();
  const Value key = plan_->key->evaluate(document, scratch_);
  // To an expression, a path through an array gives an array that no filter sees.
  if (key.is_array() && !plan_->key_field->is_top_level()) return false;
  if (key.is_nullish() && !key.is_null()) {
    visit(Value::null());
    visit(Value::undefined());
  } else {
    visit(key);
  }
  return true;
}

bool Join::load(std::span<const Row> rows) {
  for (const Row& row : rows) {
    if (table_->wants_many()) return false;
    for_each_key(row.document, [this](Value key) { table_->want(key); });
  }
  return table_->fetch();
}

bool Join::find_candidates(DocumentView document) {
  candidates_.clear();
  const bool found = for_each_key(document, [this](Value key) {
    const std::span<const std::uint32_t> numbers = table_->matches(key);
    candidates_.insert(candidates_.end(), numbers.begin(), numbers.end());
  });
  if (!std::ranges::is_sorted(candidates_)) std::ranges::sort(candidates_);
  candidates_.erase(std::unique(candidates_.begin(), candidates_.end()), candidates_.end());
  return found;
}

Source& Join::open(std::span<const Row> rows) {
  spec_.nested.cooperate();
  result_ = nullptr;
  const DocumentView document = rows.front().document;
  if (table_ && covered_rows_ == 0) {
    covered_rows_ = table_->cover(rows, [this](std::span<const Row> some) { return load(some); });
  }
  const bool is_covered = covered_rows_ > 0;
  if (is_covered) --covered_rows_;
  if (!is_covered || !find_candidates(document)) {
    query_ = make_join_query(spec_, document);
    result_ = query_->open();
    return *result_;
  }
  if (plan_->own_stages_vary) parse_own_stages(document);
  auto candidates =
      std::make_unique<Candidates>(*table_, plan_->key_field ? &candidates_ : nullptr);
  result_ = open_stages(own_stages_, {std::move(candidates), own_environment_, needed_});
  return *result_;
}

}  // namespace ostraca::query
