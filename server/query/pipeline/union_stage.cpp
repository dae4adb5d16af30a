#include "proto/error.h"
#include "proto/fields.h"
#include "server/query/pipeline/subquery.h"

namespace ostraca::query {
namespace {

class UnionSource final : public Source {
 public:
  UnionSource(std::shared_ptr<const Subquery> other, Opening& opening)
      : Source("UNION", std::move(opening.input)), other_(std::move(other)) {}

 private:
  bool fill(Batch& batch) override {
    if (reading_input_) {
      reading_input_ = input().next(batch);
      return true;
    }
    if (other_rows_ == nullptr) other_rows_ = other_->open();
    return other_rows_->next(batch);
  }

  std::shared_ptr<const Subquery> other_;
  std::unique_ptr<Source> other_rows_;
  bool reading_input_ = true;
};

class UnionStage final : public Stage {
 public:
  UnionStage(const StageSpec& spec, std::string_view collection, DocumentView stages)
      : Stage(spec.name, spec.value),
        other_(std::make_shared<Subquery>(
            nested_environment(spec, {spec.environment.ns.database(), collection}),
            Document(stages))) {}

  std::unique_ptr<Source> open(Opening opening) const override {
    return std::make_unique<UnionSource>(other_, opening);
  }
  std::optional<Halves> halves() const override { return only_on_merger(); }
  void add_namespaces(std::vector<Namespace>& others) const override {
    for (Namespace& ns : other_->namespaces()) others.push_back(std::move(ns));
  }

 private:
  std::shared_ptr<const Subquery> other_;
};

}  // namespace

void parse_union_with(const StageSpec& spec) {
  if (spec.value.is_string()) {
    spec.out.push_back(std::make_shared<UnionStage>(spec, spec.value.as_string(), DocumentView()));
    return;
  }
  const Fields fields(spec.document(static_cast<int>(ErrorCode::kFailedToParse)), "$unionWith");
  const DocumentView stages = fields.allow_only({"coll", "pipeline"}).array_or_empty("pipeline");
  for (const DocumentView stage : fields.documents("pipeline")) {
    if (!stage.has("$out") && !stage.has("$merge")) continue;
    fail(ErrorCode{31441}, "The pipeline of $unionWith may not write");
  }
  const Value first = stages.front().value;
  if (!fields.has("coll") && !(first.is_document() && first.as_document().has("$documents"))) {
    fail(ErrorCode::kFailedToParse, "$unionWith needs a collection, or $documents as first stage");
  }
  spec.out.push_back(
      std::make_shared<UnionStage>(spec, fields.string_or("coll", kNoCollection), stages));
}

}  // namespace ostraca::query
