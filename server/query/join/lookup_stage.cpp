#include "server/query/join/lookup_stage.h"

#include <algorithm>

#include "proto/fields.h"
#include "server/query/expression/frame.h"
#include "server/query/expression/names.h"
#include "server/query/join/join.h"
#include "server/query/memory_budget.h"
#include "server/query/pipeline/selecting_stages.h"
#include "server/query/pipeline/set_field.h"
#include "server/query/pipeline/stage_source.h"
#include "server/query/pipeline/unwind_stage.h"

namespace ostraca::query {
namespace {

constexpr ErrorCode kLookupTooLarge{4568};

struct LookupSpec {
  JoinSpec join;
  FieldPath as;
  std::optional<JoinPlan> plan;
  std::vector<Namespace> namespaces;
};

// What is needed of the documents that are put at a path.
NeededFields needed_below(const FieldPath& path, const NeededFields& needed) {
  if (needed.needs_everything()) return NeededFields::everything();
  NeededFields below;
  for (const std::string_view wanted : needed.paths()) {
    if (is_within(path.dotted(), wanted)) return NeededFields::everything();
    if (is_within(wanted, path.dotted())) below.add(wanted.substr(path.dotted().size() + 1));
  }
  return below;
}

class JoiningSource : public StreamingSource {
 protected:
  JoiningSource(std::shared_ptr<const LookupSpec> spec, Opening& opening)
      : StreamingSource("EQ_LOOKUP", opening),
        spec_(std::move(spec)),
        join_(spec_->join, spec_->plan, needed_below(spec_->as, opening.needed)) {}

  void emit(Builder& built, Batch& out) const {
    emit_row(built, out);
    require_bounded_nesting(out.rows.back().document);
  }

  std::shared_ptr<const LookupSpec> spec_;
  Join join_;
  Builder built_;
};

class LookupSource final : public JoiningSource {
 public:
  LookupSource(std::shared_ptr<const LookupSpec> spec, Opening& opening)
      : JoiningSource(std::move(spec), opening) {}

 private:
  std::size_t process(std::span<const Row> rows, Batch& out) override {
    // The array is one value and cannot spill, so a smaller budget does not bound it.
    MemoryBudget memory("The array of $lookup", kDefaultMemoryBudget, kLookupTooLarge);
    array_.reset();
    Source& found = join_.open(rows);
    for (bool more = true; more;) {
      more = found.next(found_);
      for (const Row& row : found_.rows) {
        memory.charge(row.document.byte_size());
        array_.push(row.document);
      }
    }
    copy_with_field(rows.front().document, spec_->as, Value::array(array_.finish_view()), built_);
    emit(built_, out);
    return 1;
  }

  Batch found_;
  Builder array_;
};

class UnwindingSource final : public JoiningSource {
 public:
  UnwindingSource(std::shared_ptr<const LookupSpec> spec, UnwindOptions options, Opening& opening)
      : JoiningSource(std::move(spec), opening), options_(std::move(options)) {}

 private:
  std::size_t process(std::span<const Row> rows, Batch& out) override {
    const DocumentView document = rows.front().document;
    if (!found_) {
      found_.emplace(join_.open(rows));
      index_ = 0;
    }
    for (const Row* row = found_->peek(); row != nullptr; row = found_->peek()) {
      if (out.full()) return 0;
      emit_with(document, row->document, index_++, out);
      found_->pop();
    }
    found_.reset();
    if (index_ == 0 && options_.keeps_empty) emit_with(document, Value(), Value::null(), out);
    return 1;
  }

  void emit_with(DocumentView document, Value element, Value index, Batch& out) {
    copy_with_field(document, spec_->as, element, built_);
    if (!options_.index_path) return emit(built_, out);
    copy_with_field(built_.finish_view(), *options_.index_path, index, indexed_);
    built_.reset();
    emit(indexed_, out);
  }

  UnwindOptions options_;
  std::optional<RowReader> found_;
  std::int64_t index_ = 0;
  Builder indexed_;
};

class LookupStage final : public Stage {
 public:
  LookupStage(Value written, std::shared_ptr<const LookupSpec> spec,
              std::shared_ptr<const UnwindStage> unwind = nullptr)
      : Stage("$lookup", written),
        written_(written),
        spec_(std::move(spec)),
        unwind_(std::move(unwind)) {}

  Stages with_unwind(const UnwindStage& unwind) const {
    if (unwind_ || unwind.options().path != spec_->as) return {};
    return {std::make_shared<LookupStage>(written_, spec_, share(&unwind))};
  }

  std::unique_ptr<Source> open(Opening opening) const override {
    if (!unwind_) return std::make_unique<LookupSource>(spec_, opening);
    return std::make_unique<UnwindingSource>(spec_, unwind_->options(), opening);
  }
  void trace_needs(NeededFields& needed) const override {
    if (spec_->join.equality) needed.add(spec_->join.equality->local.front());
    for (const JoinSpec::Let& let : spec_->join.let) let.value.add_needed_fields(needed);
  }
  std::optional<Halves> halves() const override { return only_on_merger(); }
  bool preserves(std::string_view path) const override {
    return !is_within(path, spec_->as.front()) && (!unwind_ || unwind_->preserves(path));
  }
  bool is_one_to_one() const override { return !unwind_; }
  void add_namespaces(std::vector<Namespace>& others) const override {
    others.insert(others.end(), spec_->namespaces.begin(), spec_->namespaces.end());
  }

  void explain(Builder& out) const override {
    out.open_document("$lookup").add_all(written_.as_document());
    if (unwind_) {
      const UnwindOptions& options = unwind_->options();
      out.open_document("unwinding").add("preserveNullAndEmptyArrays", options.keeps_empty);
      if (options.index_path) out.add("includeArrayIndex", options.index_path->dotted());
      out.close();
    }
    out.close();
  }

 private:
  Value written_;
  std::shared_ptr<const LookupSpec> spec_;
  std::shared_ptr<const UnwindStage> unwind_;
};

std::string_view foreign_collection(const Fields& fields) {
  const Value from = fields["from"];
  if (from.is_string()) return from.as_string();
  if (from.is_document()) {
    const Fields parts(from.as_document(), "from");
    parts.allow_only({"db", "coll"}).optional("db", Type::kString);
    parts.optional("coll", Type::kString);
  }
  const Value first = fields.array_or_empty("pipeline").front().value;
  if (!from.is_missing() || !first.is_document() || !first.as_document().has("$documents")) {
    fail(ErrorCode::kFailedToParse, "$lookup needs the name of a collection as 'from'");
  }
  return kNoCollection;
}

}  // namespace

void parse_lookup(const StageSpec& spec) {
  const Fields fields(spec.document(static_cast<int>(ErrorCode::kFailedToParse)), "$lookup");
  const Namespace from = joined_namespace(spec.environment, foreign_collection(fields));
  fields.allow_only({"from", "as", "localField", "foreignField", "let", "pipeline"});
  const Environment& environment = spec.environment;
  auto lookup = std::make_shared<LookupSpec>(
      LookupSpec{{nested_environment(spec, from)}, parse_field_path(fields.string("as"))});
  JoinSpec& join = lookup->join;
  if (fields["pipeline"].is_null()) fields.fail_type("pipeline", Value::null(), "array");
  const bool has_pipeline = fields.has("pipeline");
  const std::string_view local = fields.string_or("localField", {});
  const std::string_view foreign = fields.string_or("foreignField", {});
  if (!local.empty() && !foreign.empty()) {
    join.equality = {parse_field_path(local), parse_field_path(foreign)};
  } else if (!local.empty() || !foreign.empty() || !has_pipeline) {
    fail(ErrorCode::kFailedToParse, "$lookup needs both localField and foreignField, or neither");
  }
  if (fields.has("let") && !has_pipeline) {
    fail(ErrorCode::kFailedToParse, "$lookup with 'let' needs a pipeline");
  }
  for (const auto& [name, value] : fields.document_or_empty("let")) {
    require_variable_name(name);
    join.let.push_back({name, value, Expression::parse(value, environment)});
  }
  join.stages = fields.array_or_empty("pipeline");
  // Parsing the pipeline here also reports its errors when there is no document to join.
  lookup->namespaces = make_join_query(join, std::nullopt)->namespaces();
  lookup->plan = plan_join(join, environment);
  spec.out.push_back(std::make_shared<LookupStage>(spec.value, std::move(lookup)));
}

Stages unwind_in_lookup(const StagePtr& first, const StagePtr& second) {
  const auto* lookup = stage_as<LookupStage>(first);
  const auto* unwind = stage_as<UnwindStage>(second);
  return lookup != nullptr && unwind != nullptr ? lookup->with_unwind(*unwind) : Stages();
}

}  // namespace ostraca::query
