#include "server/query/update/update.h"

#include "proto/error.h"
#include "proto/json.h"
#include "server/query/pipeline/transformer.h"
#include "server/query/stable_sort.h"
#include "server/query/update/edits.h"
#include "server/query/update/form.h"
#include "server/query/update/path_tree.h"

namespace ostraca::query {
namespace {

constexpr ErrorCode kConstantsWithoutPipeline{51198};

using Purpose = Update::Form::Purpose;

DocumentView write_with_id_first(Value id, DocumentView fields, Builder& out) {
  out.add("_id", id);
  for (DocumentView::Iterator at = fields.begin(); at != fields.end(); ++at) {
    if (at->name != "_id") out.add_raw(at.raw());
  }
  return out.finish_view();
}

// A new document may leave the _id out, or give an equal one. It counts as no change only if it is
// the same as it stands, before its _id is added or moved.
Update::Result write_in_place_of(DocumentView original, DocumentView replacement, Builder& out) {
  const Value old_id = original["_id"];
  const Value new_id = replacement["_id"];
  if (new_id.is_array() || old_id.is_array()) {
    fail(old_id.is_array() ? ErrorCode::kNotSingleValueField : ErrorCode::kInvalidIdField,
         "The '_id' value cannot be of type array");
  }
  if (new_id.is_missing()) return {write_with_id_first(old_id, replacement, out), true};
  if (!old_id.is_missing() && !equal(old_id, new_id)) {
    fail(ErrorCode::kImmutableField,
         "After applying the update, the (immutable) field '_id' was found to have been altered to "
         "_id: {}",
         describe(new_id));
  }
  return {write_with_id_first(new_id, replacement, out), replacement.front().name != "_id"};
}

class Replacement final : public Update::Form {
 public:
  explicit Replacement(DocumentView replacement) : replacement_(replacement) {}

  bool is_replacement() const override { return true; }

  Update::Result write(DocumentView document, const UpdateContext&, Purpose purpose,
                       Builder& out) const override {
    if (purpose == Purpose::kUpdate) {
      for (const auto& [name, value] : replacement_) {
        if (name.starts_with('$') && !is_reference_field(name)) fail_reserved_name(name);
      }
    }
    return write_in_place_of(document, replacement_, out);
  }

 private:
  DocumentView replacement_;
};

class PipelineUpdate final : public Update::Form {
 public:
  explicit PipelineUpdate(Transformer stages) : stages_(std::move(stages)) {}

  Update::Result write(DocumentView document, const UpdateContext& context, Purpose,
                       Builder& out) const override {
    Arena arena;
    const Update::Result result = write_in_place_of(document, stages_.apply(document, arena), out);
    if (context.edits != nullptr) find_edits(document, result.document, *context.edits);
    return result;
  }

 private:
  Transformer stages_;
};

Transformer parse_stages(DocumentView stages, const UpdateOptions& options,
                         const Environment& environment) {
  if (!options.array_filters.empty()) {
    fail(ErrorCode::kFailedToParse, "arrayFilters may not be specified for pipeline-style updates");
  }
  if (!options.constants.is_document()) return Transformer::parse(stages, environment);
  Environment with_constants = environment;
  for (const auto& [name, value] : options.constants.as_document()) {
    with_constants.variables.push_back({std::string(name), OwnedValue(value)});
  }
  return Transformer::parse(stages, with_constants);
}

std::shared_ptr<const Update::Form> parse_form(Value update, const UpdateOptions& options,
                                               const Environment& environment) {
  if (update.is_array()) {
    return std::make_shared<const PipelineUpdate>(
        parse_stages(update.as_document(), options, environment));
  }
  if (!update.is_document()) {
    fail(ErrorCode::kFailedToParse, "Update argument must be either an object or an array");
  }
  if (!options.constants.is_nullish()) {
    fail(kConstantsWithoutPipeline, "Constant values may only be specified for pipeline updates");
  }
  if (update.as_document().front().name.starts_with('$')) {
    return parse_operator_update(update.as_document(), options.array_filters, environment);
  }
  return std::make_shared<const Replacement>(update.as_document());
}

// The equalities of a filter that an upsert copies into its document, in order of their paths.
std::vector<const Predicate*> seed_equalities(const Filter& filter, const Update::Form& form) {
  std::vector<const Predicate*> equalities;
  for (const Predicate& conjunct : conjuncts_of(filter.root())) {
    if (conjunct.test != Test::kEqual) continue;
    if (form.is_replacement()) {
      if (conjunct.path.front() != "_id") continue;
      if (!conjunct.path.is_top_level()) {
        fail(ErrorCode::kNotExactValueField,
             "field at '_id' must be exactly specified, field at sub-path '{}' found",
             conjunct.path.dotted());
      }
    }
    equalities.push_back(&conjunct);
  }
  stable_sort_by(equalities, [](const Predicate* left, const Predicate* right) {
    return compare_paths(left->path, right->path);
  });
  return equalities;
}

Document build_seed(std::span<const Predicate* const> equalities) {
  Builder seed;
  const FieldPath* previous = nullptr;
  std::size_t depth = 0;  // How many embedded documents are open.
  for (const Predicate* equality : equalities) {
    const FieldPath& path = equality->path;
    if (path.dotted().empty())
      fail(ErrorCode::kIllegalOperation, "An upsert cannot set an empty path");
    if (previous != nullptr && is_within(path.dotted(), previous->dotted())) {
      fail(ErrorCode::kNotSingleValueField,
           "cannot infer query fields to set, both paths '{}' and '{}' are matched", path.dotted(),
           previous->dotted());
    }
    for (; depth > 0 && !is_within(path.dotted(), previous->prefix(depth)); --depth) seed.close();
    for (; depth + 1 < path.size(); ++depth) seed.open_document(path[depth]);
    seed.add(path.back(), equality->operand);
    previous = &path;
  }
  for (; depth > 0; --depth) seed.close();
  return seed.finish();
}

}  // namespace

std::size_t UpdateContext::omitted_elements(const FieldPath& path) const {
  for (const OmittedArray& array : omitted) {
    if (array.path == path.dotted()) return array.size;
  }
  return 0;
}

Update::Update(Value update, const UpdateOptions& options, const Environment& environment)
    : form_(parse_form(update, options, environment)) {
  if (!options.upserts_supplied) return;
  const Value constants = options.constants;
  const Value supplied = constants.is_document() ? constants.as_document()["new"] : Value();
  if (!supplied.is_document()) {
    fail(ErrorCode::kFailedToParse, "upsertSupplied needs a document as the constant 'new'");
  }
  upsert_form_ = std::make_shared<const Replacement>(supplied.as_document());
}

bool Update::is_replacement() const { return form_->is_replacement(); }
bool Update::needs_position() const { return form_->needs_position(); }
bool Update::needs_time() const { return form_->needs_time(); }
bool Update::may_change(const FieldPath& path) const { return form_->may_change(path); }
bool Update::reads_array(std::string_view dotted_path) const {
  return form_->reads_array(dotted_path);
}

Update::Result Update::apply(DocumentView document, const UpdateContext& context,
                             Builder& out) const {
  // Enough that a typical update, which adds a field or two, never grows the buffer.
  constexpr std::size_t kSpareBytes = 64;
  out.reset();
  out.reserve(document.byte_size() + kSpareBytes);
  const auto [result, rewrote] = form_->write(document, context, Purpose::kUpdate, out);
  return {result, rewrote || result.bytes() != document.bytes()};
}

Document Update::upsert(const Filter& filter, const UpdateContext& context) const {
  check_upsert_filter(filter);
  const Form& form = upsert_form_ ? *upsert_form_ : *form_;
  const Document seed = build_seed(seed_equalities(filter, form));
  Builder updated;
  const DocumentView fields = form.write(seed, context, Purpose::kInsert, updated).document;
  Builder ordered;
  return Document(write_with_id_first(fields["_id"], fields, ordered));
}

void check_upsert_filter(const Filter& filter) {
  const auto is_expression = [](const Predicate& leaf) { return leaf.test == Test::kExpression; };
  if (!filter.empty() && any_leaf(*filter.root(), is_expression)) {
    fail(ErrorCode::kQueryFeatureNotAllowed,
         "$expr is not allowed in the query predicate for an upsert");
  }
}

}  // namespace ostraca::query
