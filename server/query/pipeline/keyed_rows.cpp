#include "server/query/pipeline/keyed_rows.h"

#include <utility>

#include "server/query/pipeline/selecting_stages.h"
#include "server/query/pipeline/set_field.h"
#include "server/query/pipeline/transform_stages.h"

namespace ostraca::query {
namespace {

const FieldPath& key_path() {
  static const FieldPath path(kKeyField);
  return path;
}

class KeyStage final : public TransformStage {
 public:
  explicit KeyStage(Expression key)
      : TransformStage("$_internalSortKey", DocumentView()), key_(std::move(key)) {}

  bool apply(DocumentView document, Builder& out, Arena& scratch) const override {
    const Value key = key_.evaluate(document, scratch);
    const Document wrapped{{"", key.is_missing() ? Value::null() : key}};
    copy_with_field(document, key_path(), wrapped, out);
    return true;
  }
  void trace_needs(NeededFields& needed) const override { key_.add_needed_fields(needed); }

 private:
  Expression key_;
};

class UnkeyStage final : public TransformStage {
 public:
  UnkeyStage() : TransformStage("$_internalDropSortKey", DocumentView()) {}

  bool apply(DocumentView document, Builder& out, Arena&) const override {
    copy_with_field(document, key_path(), {}, out);
    return true;
  }
  bool only_selects() const override { return true; }
};

struct OwnedPattern {
  OwnedPattern(Document written, const Collator* collator)
      : spec(std::move(written)), pattern(spec, collator) {}

  Document spec;
  SortPattern pattern;
};

}  // namespace

StagePtr make_key_stage(Expression key) { return std::make_shared<KeyStage>(std::move(key)); }

StagePtr make_unkey_stage() { return std::make_shared<UnkeyStage>(); }

DocumentView without_key(DocumentView keyed, Builder& out) {
  out.reset();
  copy_with_field(keyed, key_path(), {}, out);
  return out.finish_view();
}

StagePtr make_sort_stage(Document spec, const Environment& environment) {
  const auto owned = std::make_shared<OwnedPattern>(std::move(spec), environment.collator);
  return std::make_shared<SortStage>(std::shared_ptr<const SortPattern>(owned, &owned->pattern),
                                     std::nullopt);
}

}  // namespace ostraca::query
