// First stages that make their own documents.
#include "proto/error.h"
#include "server/query/expression/expression.h"
#include "server/query/pipeline/stage.h"

namespace ostraca::query {
namespace {

class DocumentsStage final : public Stage {
 public:
  explicit DocumentsStage(const StageSpec& spec)
      : Stage(spec.name, spec.value), array_(Expression::parse(spec.value, spec.environment)) {}

  Origin origin() const override { return Origin::kMerger; }

  std::unique_ptr<Source> open(Opening) const override {
    Arena arena;
    const Value array = array_.evaluate({}, arena);
    if (!array.is_array()) fail(ErrorCode{5858203}, "$documents takes an array");
    std::vector<Document> documents;
    for (const Element& element : array.as_document()) {
      if (!element.value.is_document()) fail(ErrorCode{40228}, "$documents takes only objects");
      documents.emplace_back(element.value.as_document());
    }
    return make_documents_source(std::move(documents));
  }

 private:
  Expression array_;
};

class NodeSourceStage final : public Stage {
 public:
  NodeSourceStage(const StageSpec& spec, Origin origin)
      : Stage(spec.name, spec.value),
        name_(spec.name),
        spec_(spec.document(static_cast<int>(ErrorCode::kFailedToParse))),
        origin_(origin) {}

  Origin origin() const override { return origin_; }

  std::unique_ptr<Source> open(Opening opening) const override {
    return opening.environment.collections->provide({opening.environment.ns, name_, spec_});
  }

 private:
  std::string_view name_;
  DocumentView spec_;
  Origin origin_;
};

}  // namespace

void parse_documents(const StageSpec& spec) {
  spec.out.push_back(std::make_shared<DocumentsStage>(spec));
}

void parse_index_stats(const StageSpec& spec) {
  if (!equal(spec.value, DocumentView()))
    fail(ErrorCode{28803}, "$indexStats takes an empty object");
  spec.environment.note_unstable(spec.name);
  spec.out.push_back(make_node_source_stage(spec, Origin::kEachShard));
}

StagePtr make_node_source_stage(const StageSpec& spec, Origin origin) {
  return std::make_shared<NodeSourceStage>(spec, origin);
}

}  // namespace ostraca::query
