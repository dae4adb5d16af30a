#include "server/query/pipeline/unwind_stage.h"

#include <algorithm>

#include "proto/error.h"
#include "server/query/expression/names.h"
#include "server/query/pipeline/set_field.h"
#include "server/query/pipeline/stage_source.h"

namespace ostraca::query {
namespace {

class UnwindSource final : public StreamingSource {
 public:
  UnwindSource(UnwindOptions options, Opening& opening)
      : StreamingSource("UNWIND", opening), options_(std::move(options)), needed_(opening.needed) {
    const auto is_other = [this](std::string_view path) {
      return !is_within(path, options_.path.front());
    };
    keeps_others_ = needed_.needs_everything() || std::ranges::any_of(needed_.paths(), is_other);
  }

 private:
  std::size_t process(std::span<const Row> rows, Batch& out) override {
    if (element_ == std::default_sentinel && !start(rows.front().document, out)) return 1;
    for (; element_ != std::default_sentinel && !out.full(); ++element_) {
      if (splices()) {
        splice(element_->value, out);
      } else {
        emit(DocumentView(frame_.data()), element_->value, index_++, out);
      }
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

  // Whether a row is just the same bytes around another element.
  bool splices() const { return options_.path.is_top_level() && !options_.index_path; }

  // Keeps only the fields that later stages read, and notes where the element goes.
  void make_frame(DocumentView document) {
    frame_.clear();
    frame_.put(std::uint32_t{0});
    std::optional<std::size_t> gap;
    if (splices() && !keeps_others_) {
      gap = frame_.size();
      document = {};
    }
    for (auto field = document.begin(); field != document.end(); ++field) {
      if (!gap && field->name == options_.path.front()) {
        gap = frame_.size();
        if (!splices()) frame_.append(field.raw());
      } else if (needed_.overlaps(field->name)) {
        frame_.append(field.raw());
      }
    }
    frame_.put('\0');
    store(frame_.data(), static_cast<std::uint32_t>(frame_.size()));
    gap_ = *gap;
  }

  void splice(Value element, Batch& out) const {
    const std::string_view name = options_.path.front();
    const std::size_t value_size = element.encoded_size();
    const std::size_t size = frame_.size() + sizeof(Type) + name.size() + 1 + value_size;
    char* const row = out.arena.allocate(size);
    char* at = std::copy_n(frame_.data(), gap_, row);
    store(at++, element.type());
    at = std::copy(name.begin(), name.end(), at);
    *at++ = '\0';
    element.write(at);
    std::copy_n(frame_.data() + gap_, frame_.size() - gap_, at + value_size);
    store(row, static_cast<std::uint32_t>(size));
    out.rows.push_back({DocumentView(row)});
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
  bool keeps_others_ = true;  // Whether later stages read any other top-level field.
  Buffer frame_;  // The document that is being unwound; if it splices(), without the array.
  std::size_t gap_ = 0;
  DocumentView::Iterator element_;
  std::int64_t index_ = 0;

  Builder built_;
  Builder indexed_;
};

}  // namespace

std::unique_ptr<Source> UnwindStage::open(Opening opening) const {
  return std::make_unique<UnwindSource>(options_, opening);
}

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
  if (path.find('\0') != path.npos) fail(ErrorCode{16419}, "The path of $unwind has a null byte");
  options.path = parse_field_path(path.substr(1));
  spec.out.push_back(std::make_shared<UnwindStage>(spec, std::move(options)));
}

}  // namespace ostraca::query
