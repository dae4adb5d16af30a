#include "server/query/pipeline/transform_stages.h"

#include "proto/error.h"
#include "proto/fields.h"
#include "server/query/expression/expression.h"
#include "server/query/expression/frame.h"
#include "server/query/expression/names.h"
#include "server/query/metadata.h"
#include "server/query/pipeline/stage_source.h"
#include "server/query/pipeline/transformer.h"

namespace ostraca::query {
namespace {

class TransformSource final : public StreamingSource {
 public:
  TransformSource(std::shared_ptr<const TransformStage> stage, Opening& opening)
      : StreamingSource(opening.input && opening.input->is_covered() && stage->only_selects()
                            ? "PROJECTION_COVERED"
                            : stage->plan_name(),
                        opening),
        stage_(std::move(stage)) {}

 private:
  std::size_t process(std::span<const Row> rows, Batch& out) override {
    const Row& row = rows.front();
    if (stage_->apply(row.document, built_, scratch_)) {
      out.rows.push_back({out.arena.copy_document(stage_->finish(built_)), row.sort_key});
      built_.reset();
    }
    if (scratch_.used_bytes() != 0) scratch_.clear();
    return 1;
  }
  void describe(Builder& out, Verbosity) const override {
    Builder stage;
    stage_->explain(stage);
    out.add("transformBy", stage.finish_view().front().value);
  }

  std::shared_ptr<const TransformStage> stage_;
  Builder built_;
  Arena scratch_;
};

class ProjectionStage final : public TransformStage {
 public:
  // `owned` holds the spec if it is not the command's own.
  ProjectionStage(std::string_view name, DocumentView spec, Projection projection,
                  Document owned = {})
      : TransformStage(name, spec), owned_(std::move(owned)), projection_(std::move(projection)) {}

  bool apply(DocumentView document, Builder& out, Arena& scratch) const override {
    projection_.apply(document, out, scratch);
    return true;
  }
  bool only_selects() const override { return projection_.only_selects(); }
  void trace_needs(NeededFields& needed) const override { projection_.trace_needs(needed); }
  bool preserves(std::string_view path) const override { return projection_.preserves(path); }

 private:
  Document owned_;
  Projection projection_;
};

class TrimStage final : public TransformStage {
 public:
  explicit TrimStage(NeededFields kept) : TransformStage("$project", {}), kept_(std::move(kept)) {}

  bool apply(DocumentView document, Builder& out, Arena&) const override {
    kept_.copy_needed(document, out);
    return true;
  }
  bool only_selects() const override { return true; }
  void trace_needs(NeededFields& needed) const override { needed = kept_; }
  void explain(Builder& out) const override {
    out.open_document("$project");
    for (const std::string& path : kept_.paths()) out.add(path, true);
    out.close();
  }

 private:
  NeededFields kept_;
};

class ReplaceRootStage final : public TransformStage {
 public:
  ReplaceRootStage(const StageSpec& spec, Value root)
      : TransformStage(spec.name, spec.value), root_(Expression::parse(root, spec.environment)) {}

  bool apply(DocumentView document, Builder& out, Arena& scratch) const override {
    const Value root = root_.evaluate(document, scratch);
    if (!root.is_document()) {
      fail(ErrorCode{40228}, "The new root must be an object, not {}", type_name(root.type()));
    }
    out.add_all(root.as_document());
    return true;
  }
  void trace_needs(NeededFields& needed) const override {
    needed = {};
    root_.add_needed_fields(needed);
  }

 private:
  Expression root_;
};

class RedactStage final : public TransformStage {
 public:
  explicit RedactStage(const StageSpec& spec)
      : TransformStage(spec.name, spec.value), decision_(parse_decision(spec)) {}

  bool apply(DocumentView document, Builder& out, Arena& scratch) const override {
    const std::string_view action = decide(document, document, scratch);
    if (action == kKeep) out.add_all(document);
    if (action == kDescend) descend(document, document, out, scratch);
    return action != kPrune;
  }
  bool is_one_to_one() const override { return false; }
  void trace_needs(NeededFields& needed) const override {
    decision_.add_needed_fields(needed);
    needed.add_everything();
  }

 private:
  static constexpr std::string_view kKeep = "keep";
  static constexpr std::string_view kPrune = "prune";
  static constexpr std::string_view kDescend = "descend";

  static Expression parse_decision(const StageSpec& spec) {
    Environment environment = spec.environment;
    environment.variables.push_back({"KEEP", OwnedValue(kKeep)});
    environment.variables.push_back({"PRUNE", OwnedValue(kPrune)});
    environment.variables.push_back({"DESCEND", OwnedValue(kDescend)});
    return Expression::parse(spec.value, environment);
  }

  std::string_view decide(DocumentView root, DocumentView current, Arena& scratch) const {
    scratch.clear();
    const Value decision = decision_.evaluate_within(root, current, scratch);
    for (const std::string_view action : {kKeep, kPrune, kDescend}) {
      if (decision.identical(action)) return action;
    }
    fail(ErrorCode{17053}, "$redact must give $$KEEP, $$PRUNE or $$DESCEND");
  }

  void descend(DocumentView root, Value container, Builder& out, Arena& scratch) const {
    for (const auto& [name, value] : container.as_document()) {
      if (name == kMetadataField) continue;
      std::string_view action = value.is_array() ? kDescend : kKeep;
      if (value.is_document()) action = decide(root, value.as_document(), scratch);
      if (action == kKeep) container.is_array() ? out.push(value) : out.add(name, value);
      if (action != kDescend) continue;
      if (container.is_array()) {
        value.is_array() ? out.push_array() : out.push_document();
      } else {
        value.is_array() ? out.open_array(name) : out.open_document(name);
      }
      descend(root, value, out, scratch);
      out.close();
    }
  }

  Expression decision_;
};

}  // namespace

DocumentView TransformStage::finish(Builder& out) const {
  const DocumentView result = out.finish_view();
  if (!only_selects()) require_bounded_nesting(result);
  return result;
}

std::unique_ptr<Source> TransformStage::open(Opening opening) const {
  return std::make_unique<TransformSource>(share(this), opening);
}

StagePtr make_find_projection_stage(DocumentView spec, std::shared_ptr<const Filter> filter,
                                    const Environment& environment) {
  return std::make_shared<ProjectionStage>(
      "$project", spec, Projection::for_find(spec, std::move(filter), environment));
}

StagePtr make_add_fields_stage(Document spec, const Environment& environment) {
  const DocumentView fields = spec;
  return std::make_shared<ProjectionStage>(
      "$addFields", fields, Projection::for_add_fields(fields, environment), std::move(spec));
}

StagePtr make_trim_stage(NeededFields needed) {
  return std::make_shared<TrimStage>(std::move(needed));
}

void parse_project(const StageSpec& spec) {
  const DocumentView fields = spec.document(15969);
  spec.out.push_back(std::make_shared<ProjectionStage>(
      spec.name, fields, Projection::for_project(fields, spec.environment)));
}

void parse_add_fields(const StageSpec& spec) {
  const DocumentView fields = spec.document(40272);
  spec.out.push_back(std::make_shared<ProjectionStage>(
      spec.name, fields, Projection::for_add_fields(fields, spec.environment)));
}

void parse_unset(const StageSpec& spec) {
  if (!spec.value.is_array() && !spec.value.is_string()) {
    fail(ErrorCode{31002}, "$unset takes a string or an array");
  }
  const Array single{spec.value.is_string() ? spec.value : Value()};
  const DocumentView paths = spec.value.is_array() ? spec.value.as_document() : single.view();
  if (paths.empty()) fail(ErrorCode{31119}, "$unset needs at least one field");
  // Each rule is applied to all the paths before the next.
  for (const Element& path : paths) {
    if (!path.value.is_string())
      fail(ErrorCode{31120}, "The array of $unset may hold only strings");
  }
  for (const Element& path : paths) {
    if (path.value.as_string().find('\0') == std::string_view::npos) continue;
    fail(ErrorCode{9527900}, "A field of $unset may not hold a null byte");
  }
  Builder exclusions;
  for (const Element& path : paths) {
    exclusions.add(parse_field_path(path.value.as_string()).dotted(), false);
  }
  Document owned = exclusions.finish();
  const DocumentView fields = owned;
  spec.out.push_back(std::make_shared<ProjectionStage>(
      "$project", fields, Projection::for_project(fields, spec.environment), std::move(owned)));
}

void parse_replace_root(const StageSpec& spec) {
  const Fields fields(spec.document(40229), "$replaceRoot");
  const Value root = fields.allow_only({"newRoot"})["newRoot"];
  if (root.is_missing()) fields.fail_missing("newRoot");
  spec.out.push_back(std::make_shared<ReplaceRootStage>(spec, root));
}

void parse_replace_with(const StageSpec& spec) {
  spec.out.push_back(std::make_shared<ReplaceRootStage>(spec, spec.value));
}

void parse_redact(const StageSpec& spec) {
  spec.out.push_back(std::make_shared<RedactStage>(spec));
}

Transformer Transformer::parse(DocumentView stages, const Environment& environment) {
  Transformer transformer;
  transformer.stages_ = parse_stages(stages, environment, StageContext::kUpdate);
  for (const StagePtr& stage : transformer.stages_) {
    if (dynamic_cast<const TransformStage*>(stage.get()) != nullptr) continue;
    fail(ErrorCode::kInvalidOptions, "A stage of an update may look at only one document");
  }
  return transformer;
}

DocumentView Transformer::apply(DocumentView document, Arena& arena) const {
  // Each stage reads the result of the one before, so two builders are enough for any number.
  Builder result;
  Builder previous;
  Arena scratch;
  for (const StagePtr& stage : stages_) {
    const auto& transform = static_cast<const TransformStage&>(*stage);
    std::swap(result, previous);
    result.reset();
    result.reserve(document.byte_size());
    transform.apply(document, result, scratch);
    document = transform.finish(result);
    scratch.clear();
  }
  return stages_.empty() ? document : arena.copy_document(document);
}

}  // namespace ostraca::query
