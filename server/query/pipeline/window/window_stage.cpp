// $setWindowFields: a sort by partition and sortBy, and then one pass over the sorted documents.
#include <algorithm>
#include <utility>

#include "proto/fields.h"
#include "server/query/document_queue.h"
#include "server/query/expression/frame.h"
#include "server/query/expression/names.h"
#include "server/query/pipeline/keyed_rows.h"
#include "server/query/pipeline/set_field.h"
#include "server/query/pipeline/window/function.h"

namespace ostraca::query {
namespace {

using window::Column;

constexpr std::string_view kName = "$setWindowFields";
constexpr std::size_t kOutputsPerCooperation = 64;  // Each copies the document.

struct WindowField {
  FieldPath path;
  window::Function function;
};

// It never moves: the functions point into it.
struct WindowSpec {
  Document written;
  std::optional<SortPattern> sort;
  std::vector<WindowField> outputs;
  // At most one of these. A field that the sort can read needs no key, and may have an index.
  std::optional<Expression> partition_field;
  bool has_keys = false;
};

// Holds only the documents whose values are not known yet, and what the windows keep.
class Partition {
 public:
  Partition(const WindowSpec& spec, Value key, const Environment& environment)
      : spec_(spec),
        environment_(environment),
        key_(key),
        memory_(kName, environment.memory_budget_bytes, environment.memory),
        waiting_(kName, memory_, environment) {
    for (const WindowField& output : spec.outputs) {
      columns_.push_back(output.function.type->create(output.function, memory_));
    }
  }

  Value key() const { return key_; }
  bool has_ended() const { return has_ended_; }

  void feed(DocumentView document, Arena& scratch) {
    waiting_.push(document);
    for (std::size_t index = 0; index < columns_.size(); ++index) {
      columns_[index]->feed({spec_.outputs[index].function, document, scratch});
    }
  }
  void end() {
    has_ended_ = true;
    for (const auto& column : columns_) column->end_partition();
  }

  bool is_ready() const {
    return !waiting_.empty() && std::ranges::all_of(columns_, &Column::is_ready);
  }
  // Each field is set on the result of the one before, so two builders are enough.
  void emit(Batch& batch, Builder (&builders)[2]) {
    DocumentView document = waiting_.front();
    for (std::size_t index = 0; index < columns_.size(); ++index) {
      if ((index + 1) % kOutputsPerCooperation == 0) environment_.cooperate();
      Builder& out = builders[index % 2];
      out.reset();
      copy_with_field(document, spec_.outputs[index].path, columns_[index]->take(), out,
                      Arrays::kEnter);
      document = out.finish_view();
    }
    require_bounded_nesting(document);
    batch.add_copy(document);
    waiting_.pop();
  }

 private:
  const WindowSpec& spec_;
  const Environment& environment_;
  OwnedValue key_;
  MemoryBudget memory_;
  std::vector<std::unique_ptr<Column>> columns_;
  DocumentQueue waiting_;
  bool has_ended_ = false;
};

class WindowSource final : public Source {
 public:
  WindowSource(std::shared_ptr<const WindowSpec> spec, Opening& opening)
      : Source("WINDOW", std::move(opening.input)),
        spec_(std::move(spec)),
        environment_(opening.environment) {}

 private:
  bool fill(Batch& batch) override {
    environment_.cooperate();
    bool has_asked = false;
    while (!batch.full()) {
      if (partition_ && partition_->is_ready()) {
        partition_->emit(batch, builders_);
      } else if (partition_ && partition_->has_ended()) {
        partition_.reset();
      } else if (position_ < input_.rows.size()) {
        offer(input_.rows[position_].document);
      } else if (input_has_more_) {
        if (std::exchange(has_asked, true)) break;
        position_ = 0;
        input_has_more_ = input().next(input_);
      } else if (partition_) {
        partition_->end();
      } else {
        return false;
      }
    }
    return true;
  }

  // A document of the next partition only ends this one, and is offered again.
  void offer(DocumentView document) {
    scratch_.clear();
    const Value key = partition_key(document);
    if (!partition_) {
      partition_.emplace(*spec_, key, environment_);
    } else if (!equal(key, partition_->key(), environment_.collator)) {
      return partition_->end();
    }
    partition_->feed(spec_->has_keys ? without_key(document, builders_[0]) : document, scratch_);
    ++position_;
  }

  Value partition_key(DocumentView document) {
    Value key;
    if (spec_->has_keys) key = key_of(document);
    if (spec_->partition_field) key = spec_->partition_field->evaluate(document, scratch_);
    if (key.is_array()) fail(ErrorCode::kTypeMismatch, "partitionBy must not give an array");
    return key.is_missing() ? Value::null() : key;
  }

  std::shared_ptr<const WindowSpec> spec_;
  const Environment& environment_;
  Batch input_;
  std::size_t position_ = 0;
  bool input_has_more_ = true;
  std::optional<Partition> partition_;
  Builder builders_[2];
  Arena scratch_;
};

class WindowStage final : public Stage {
 public:
  explicit WindowStage(std::shared_ptr<const WindowSpec> spec)
      : Stage("$_internalSetWindowFields", spec->written), spec_(std::move(spec)) {}

  std::unique_ptr<Source> open(Opening opening) const override {
    return std::make_unique<WindowSource>(spec_, opening);
  }
  std::optional<Halves> halves() const override { return only_on_merger(); }

  void trace_needs(NeededFields& needed) const override {
    if (spec_->has_keys) needed.add(kKeyField);
    if (spec_->partition_field) spec_->partition_field->add_needed_fields(needed);
    if (spec_->sort) spec_->sort->add_needed_fields(needed);
    for (const auto& [path, function] : spec_->outputs) {
      if (function.input) function.input->add_needed_fields(needed);
      if (function.order) function.order->add_needed_fields(needed);
    }
  }

 private:
  std::shared_ptr<const WindowSpec> spec_;
};

void require_separate_paths(const std::vector<WindowField>& outputs) {
  // With a dot at the end of each, a path sorts just before those that lie within it.
  std::vector<std::string> paths;
  for (const WindowField& output : outputs)
    paths.push_back(std::string(output.path.dotted()) + '.');
  std::ranges::sort(paths);
  const auto holds = [](const std::string& outer, const std::string& inner) {
    return inner.starts_with(outer);
  };
  if (std::ranges::adjacent_find(paths, holds) != paths.end()) {
    fail(ErrorCode{6307900}, "Two outputs of $setWindowFields have conflicting paths");
  }
}

void parse_outputs(DocumentView outputs, const Environment& environment, WindowSpec& spec) {
  const SortPattern* sort = spec.sort ? &*spec.sort : nullptr;
  for (const auto& [name, value] : outputs) {
    if (!value.is_document()) {
      fail(ErrorCode::kFailedToParse, "The output '{}' must be an object", name);
    }
    spec.outputs.push_back(
        {parse_field_path(name), window::parse_function(value.as_document(), sort, environment)});
  }
  require_separate_paths(spec.outputs);
}

// Returns the field that partitions are sorted by, or nothing if there is only one.
std::string parse_partition(Value written, const StageSpec& stage, WindowSpec& spec) {
  if (written.is_missing()) return {};
  Expression partition = Expression::parse(written, stage.environment);
  if (const std::optional<Value> constant = partition.constant()) {
    if (constant->is_array()) fail(ErrorCode::kTypeMismatch, "partitionBy must not be an array");
    return {};
  }
  std::string path(partition.field_path().value_or(""));
  if (!path.empty() && !FieldPath(path).has_position()) {
    spec.partition_field = std::move(partition);
    return path;
  }
  spec.has_keys = true;
  stage.out.push_back(make_key_stage(std::move(partition)));
  return std::string(kKeyField);
}

}  // namespace

void parse_set_window_fields(const StageSpec& stage) {
  auto spec = std::make_shared<WindowSpec>();
  spec->written = Document(stage.document(static_cast<int>(ErrorCode::kFailedToParse)));
  const Fields fields(spec->written, stage.name);
  const DocumentView sort_by =
      fields.allow_only({"partitionBy", "sortBy", "output"}).document_or_empty("sortBy");
  if (!sort_by.empty()) spec->sort.emplace(sort_by, stage.environment.collator);
  parse_outputs(fields.document("output"), stage.environment, *spec);

  for (const WindowField& output : spec->outputs) {
    if (fields.has("sortBy") || output.function.bounds.is_whole()) continue;
    fail(ErrorCode{5339901}, "A bounded window needs a sortBy");
  }

  const std::string partition = parse_partition(fields["partitionBy"], stage, *spec);
  Builder order;
  if (!partition.empty()) order.add(partition, 1);
  for (const auto& [name, direction] : sort_by) {
    if (name != partition) order.add(name, direction);
  }
  if (!order.empty()) stage.out.push_back(make_sort_stage(order.finish(), stage.environment));
  stage.out.push_back(std::make_shared<WindowStage>(std::move(spec)));
}

}  // namespace ostraca::query
