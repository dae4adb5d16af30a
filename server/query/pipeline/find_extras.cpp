#include "server/query/pipeline/find_extras.h"

#include "server/query/metadata.h"
#include "server/query/pipeline/transform_stages.h"

namespace ostraca::query {
namespace {

class ReturnKey final : public TransformStage {
 public:
  ReturnKey() : TransformStage("$_internalReturnKey", DocumentView()) {}

  bool apply(DocumentView document, Builder& out, Arena& /*scratch*/) const override {
    const Value key = metadata_of(document)[name_of(Meta::kIndexKey)];
    if (key.is_document()) out.add_all(key.as_document());
    return true;
  }
  void trace_needs(NeededFields& needed) const override {
    needed = {};
    needed.add_metadata(set_of(Meta::kIndexKey));
  }
  std::string_view plan_name() const override { return "RETURN_KEY"; }
};

class ShowRecordId final : public TransformStage {
 public:
  ShowRecordId() : TransformStage("$_internalShowRecordId", DocumentView()) {}

  bool apply(DocumentView document, Builder& out, Arena& /*scratch*/) const override {
    out.add_all(document).add("$recordId", metadata_of(document)[name_of(Meta::kRecordId)]);
    return true;
  }
  void trace_needs(NeededFields& needed) const override {
    needed.add_metadata(set_of(Meta::kRecordId));
  }
};

}  // namespace

StagePtr make_return_key_stage() { return std::make_shared<ReturnKey>(); }
StagePtr make_show_record_id_stage() { return std::make_shared<ShowRecordId>(); }

}  // namespace ostraca::query
