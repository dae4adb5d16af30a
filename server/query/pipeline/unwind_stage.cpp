#include "proto/error.h"
#include "server/query/expression/names.h"
#include "server/query/pipeline/set_field.h"
#include "server/query/pipeline/stage_source.h"

namespace ostraca::query {
namespace {

struct UnwindOptions {
  FieldPath path;
  std::optional<FieldPath> index_path;
  bool keeps_empty = false;
};

class UnwindSource final : public StreamingSource {
 public:
  UnwindSource(UnwindOptions options, Opening& opening)
      : StreamingSource("UNWIND", opening), options_(std::move(options)), needed_(opening.needed) {}

 private:
  std::size_t process(std::span<const Row> rows, Batch& out) override {
    if (element_ == std::default_sentinel && !start(rows.front().document, out)) return 1;
    for (; element_ != std::default_sentinel && !out.full(); ++element_) {
      emit(frame_, element_->value, index_++, out);
    }
    return element_ == std::default_sentinel ? 1 : 0;
  }

  // Returns false if the document has no elements to go through, and is already dealt with.
  bool start(DocumentView document, Batch& out) {
    const Value value = options_.path.lookup(document);
    if (value.is_array() && !value.as_document().empty()) {
      element_ = value.as_document().begin();
      index_ = 0;
      make_frame(document);
      return true;
    }
    if (value.is_array()) {
      if (options_.keeps_empty) emit(document, Value(), Value::null(), out);
    } else if (options_.keeps_empty || !value.is_nullish()) {
      emit_with_index(document, Value::null(), out);
    }
    return false;
  }

  // What is copied around every element: only the fields that later stages read.
  void make_frame(DocumentView document) {
    frame_ = document;
    if (needed_.needs_everything()) return;
    trimmed_.reset();
    for (auto field = document.begin(); field != document.end(); ++field) {
      if (field->name == options_.path.dotted()) {
        trimmed_.add(field->name, Value::null());  // Holds the array's place.
      } else if (needed_.overlaps(field->name)) {
        trimmed_.add_raw(field.raw());
      }
    }
    frame_ = trimmed_.finish_view();
  }

  void emit(DocumentView document, Value element, Value index, Batch& out) {
    copy_with_field(document, options_.path, element, built_);
    if (!options_.index_path) return emit_row(built_, out);
    emit_with_index(built_.finish_view(), index, out);
    built_.reset();
  }

  void emit_with_index(DocumentView document, Value index, Batch& out) {
    if (!options_.index_path) return out.rows.push_back({document});
    copy_with_field(document, *options_.index_path, index, indexed_);
    emit_row(indexed_, out);
  }

  UnwindOptions options_;
  NeededFields needed_;
  DocumentView frame_;
  DocumentView::Iterator element_;
  std::int64_t index_ = 0;
  Builder trimmed_;
  Builder built_;
  Builder indexed_;
};

class UnwindStage final : public Stage {
 public:
  UnwindStage(const StageSpec& spec, UnwindOptions options)
      : Stage(spec.name, spec.value), options_(std::move(options)) {}

  std::unique_ptr<Source> open(Opening opening) const override {
    return std::make_unique<UnwindSource>(options_, opening);
  }
  void trace_needs(NeededFields& needed) const override { needed.add(options_.path.dotted()); }
  bool preserves(std::string_view path) const override {
    return !is_within(path, options_.path.front()) &&
           !(options_.index_path && is_within(path, options_.index_path->front()));
  }

 private:
  UnwindOptions options_;
};

}  // namespace

void parse_unwind(const StageSpec& spec) {
  UnwindOptions options;
  std::string_view path;
  if (spec.value.is_string()) path = spec.value.as_string();
  for (const auto& [name, value] : spec.value.is_string() ? DocumentView() : spec.document(15981)) {
    if (name == "path") {
      if (!value.is_string()) fail(ErrorCode{28808}, "The path of $unwind must be a string");
      path = value.as_string();
    } else if (name == "preserveNullAndEmptyArrays") {
      if (value.type() != Type::kBool) fail(ErrorCode{28809}, "{} must be a boolean", name);
      options.keeps_empty = value.as_bool();
    } else if (name == "includeArrayIndex") {
      if (!value.is_string() || value.as_string().empty()) {
        fail(ErrorCode{28810}, "{} must be a string that is not empty", name);
      }
      if (value.as_string().front() == '$') fail(ErrorCode{28822}, "{} may not start with $", name);
      options.index_path = parse_field_path(value.as_string());
    } else {
      fail(ErrorCode{28811}, "$unwind has no option '{}'", name);
    }
  }
  if (path.empty()) fail(ErrorCode{28812}, "$unwind needs a path");
  if (path.front() != '$') fail(ErrorCode{28818}, "The path of $unwind must start with '$'");
  options.path = parse_field_path(path.substr(1));
  spec.out.push_back(std::make_shared<UnwindStage>(spec, std::move(options)));
}

}  // namespace ostraca::query
