#include "server/query/pipeline/group_stage.h"

#include "server/query/blank_rows.h"
#include "server/query/expression/accumulator.h"
#include "server/query/expression/expression.h"
#include "server/query/expression/operator.h"
#include "server/query/key_table.h"
#include "server/query/pipeline/sort_pattern.h"
#include "server/query/pipeline/stage_source.h"

namespace ostraca::query {
namespace {

struct KeyPart {
  std::string_view name;  // Empty if this is the whole _id.
  Expression value;
};

struct Output {
  std::string_view name;
  const AccumulatorType* type;
  Expression input;
  std::vector<double> fractions;
  std::optional<Expression> n;  // Evaluated on the group's _id.
  std::optional<SortPattern> order;
};

struct GroupSpec {
  Document written;
  // An _id that is an object has a part for each field, so that it is built only for a new group.
  std::vector<KeyPart> key;
  bool key_is_constant = true;
  std::vector<Output> outputs;
};

std::int64_t checked_n(Value n, int code) {
  const std::int64_t count = n.to_exact_long().value_or(0);
  if (count <= 0) fail(ErrorCode{code}, "'n' must be a positive whole number");
  return count;
}

// A shard saves its groups as {_id, one field for each output}, and the merger combines those.
enum class Phase : std::uint8_t { kWhole, kPartial, kMerge };

class GroupSource final : public BlockingSource {
 public:
  GroupSource(std::shared_ptr<const GroupSpec> spec, Phase phase, Opening& opening)
      : BlockingSource("GROUP", opening),
        spec_(std::move(spec)),
        phase_(phase),
        memory_("$group", opening.environment.memory_budget_bytes),
        key_values_(spec_->key.size()) {}

 private:
  using States = std::span<const std::unique_ptr<Accumulator>>;

  void absorb(std::span<const Row> rows) override {
    for (const Row& row : rows) {
      if (phase_ == Phase::kMerge) {
        merge(row.document);
      } else {
        accumulate(row.document);
      }
      if (scratch_.used_bytes() != 0) scratch_.clear();
    }
    if (!ids_.empty() && only_counts()) count_blank_rows();
  }

  bool only_counts() const {
    return spec_->key_is_constant && std::ranges::all_of(spec_->outputs, [](const Output& output) {
             const auto addend = output.input.constant();
             return output.type->name == "$sum" && addend && Value(*addend).identical(1);
           });
  }

  // This makes counting a whole collection cost the same whatever its size.
  void count_blank_rows() {
    auto* const blanks = dynamic_cast<BlankRows*>(&input());
    if (blanks == nullptr) return;
    const Value rest = Value::narrowest(blanks->skip_rest());
    for (const auto& state : states_of(0)) state->add(rest, {});
  }

  States states_of(std::size_t group) const {
    const std::size_t width = spec_->outputs.size();
    return States(states_).subspan(group * width, width);
  }

  void accumulate(DocumentView document) {
    auto state = states_of(group_of(document)).begin();
    for (const Output& output : spec_->outputs) {
      key_.clear();
      if (output.order) output.order->append_key(key_, document);
      (*state++)->add(output.input.evaluate(document, scratch_), key_);
    }
  }

  std::size_t group_of(DocumentView document) {
    if (spec_->key_is_constant && !ids_.empty()) return 0;
    key_.clear();
    for (std::size_t index = 0; index < key_values_.size(); ++index) {
      Value& value = key_values_[index] = spec_->key[index].value.evaluate(document, scratch_);
      if (value.is_missing() && key_values_.size() == 1) value = Value::null();
      append_key(key_, value, Direction::kAscending, environment().collator);
    }
    const auto [group, is_new] = groups_.insert(key_);
    if (is_new) start_group(build_id());
    return group;
  }

  Value build_id() {
    if (spec_->key.front().name.empty()) return key_values_.front();
    built_.reset();
    for (std::size_t index = 0; index < key_values_.size(); ++index) {
      built_.add(spec_->key[index].name, key_values_[index]);
    }
    return built_.finish_view();
  }

  void merge(DocumentView partial) {
    auto field = partial.begin();
    key_.clear();
    append_key(key_, field->value, Direction::kAscending, environment().collator);
    const auto [group, is_new] = groups_.insert(key_);
    if (is_new) start_group(field->value);
    for (const auto& state : states_of(group)) state->merge((++field)->value);
  }

  void start_group(Value id) {
    memory_.charge(key_.size() + KeyTable::kBytesPerKey + sizeof id + id.bytes().size());
    ids_.push_back(id_arena_.copy(id));
    for (const Output& output : spec_->outputs) {
      AccumulatorOptions options{environment().collator, memory_};
      options.fractions = output.fractions;
      if (output.n) {
        const DocumentView fields = id.is_document() ? id.as_document() : DocumentView();
        options.n = checked_n(output.n->evaluate(fields, scratch_), 7548607);
      }
      states_.push_back(output.type->create(options));
    }
  }

  bool emit(Batch& batch) override {
    for (; position_ < ids_.size() && !batch.full(); ++position_) {
      built_.reset();
      built_.add("_id", ids_[position_]);
      auto state = states_of(position_).begin();
      for (const Output& output : spec_->outputs) {
        Accumulator& finished = **state++;
        const bool is_partial = phase_ == Phase::kPartial;
        built_.add(output.name, is_partial ? finished.save(scratch_) : finished.result(scratch_));
      }
      batch.add_copy(built_.finish_view());
      require_bounded_nesting(batch.rows.back().document);
      if (scratch_.used_bytes() != 0) scratch_.clear();
    }
    return position_ < ids_.size();
  }

  std::shared_ptr<const GroupSpec> spec_;
  Phase phase_;
  MemoryBudget memory_;
  KeyTable groups_;
  std::vector<Value> ids_;
  Arena id_arena_;
  std::vector<std::unique_ptr<Accumulator>> states_;  // Each group's, one after another.
  std::vector<Value> key_values_;
  std::string key_;
  Arena scratch_;
  Builder built_;
  std::size_t position_ = 0;
};

class GroupStage final : public Stage {
 public:
  GroupStage(std::shared_ptr<const GroupSpec> spec, Phase phase)
      : Stage("$group", {}), spec_(std::move(spec)), phase_(phase) {}

  std::unique_ptr<Source> open(Opening opening) const override {
    return std::make_unique<GroupSource>(spec_, phase_, opening);
  }

  void trace_needs(NeededFields& needed) const override {
    needed = {};
    if (phase_ == Phase::kMerge) return needed.add_everything();
    for (const KeyPart& part : spec_->key) part.value.add_needed_fields(needed);
    for (const Output& output : spec_->outputs) {
      output.input.add_needed_fields(needed);
      if (output.order) output.order->add_needed_fields(needed);
    }
  }

  std::optional<Halves> halves() const override {
    return Halves{std::make_shared<GroupStage>(spec_, Phase::kPartial),
                  std::make_shared<GroupStage>(spec_, Phase::kMerge)};
  }

  void explain(Builder& out) const override {
    out.open_document("$group").add_all(spec_->written);
    if (phase_ == Phase::kMerge) out.add("$doingMerge", true);
    out.close();
  }

 private:
  std::shared_ptr<const GroupSpec> spec_;
  Phase phase_;
};

void parse_key(Value id, const Environment& environment, GroupSpec& spec) {
  // Parsed whole in any case, which checks the names of an object's fields.
  Expression whole = Expression::parse(id, environment);
  spec.key_is_constant = whole.constant().has_value();
  const DocumentView fields = id.is_document() ? id.as_document() : DocumentView();
  if (fields.empty() || fields.front().name.starts_with('$')) {
    spec.key.push_back({{}, std::move(whole)});
    return;
  }
  for (const auto& [name, value] : fields) {
    if (value.is_number() || value.type() == Type::kBool) {
      fail(ErrorCode{17390}, "$group does not support inclusion-style expressions");
    }
    spec.key.push_back({name, Expression::parse(value, environment)});
  }
}

// An accumulator's arguments, still unparsed.
Output parse_output(std::string_view name, Value spec, const Environment& environment) {
  if (!spec.is_document() || !spec.as_document().front().name.starts_with('$')) {
    fail(ErrorCode{40234}, "The field '{}' must be an accumulator object", name);
  }
  if (name.empty()) fail(ErrorCode{40352}, "A field of $group must have a name");
  if (name.find('.') != name.npos) fail(ErrorCode{40235}, "The field '{}' may not hold '.'", name);
  if (name.starts_with('$')) fail(ErrorCode{40236}, "The field '{}' may not start with '$'", name);
  if (spec.as_document().count() != 1) {
    fail(ErrorCode{40238}, "The field '{}' must specify one accumulator", name);
  }
  const auto [operator_name, argument] = spec.as_document().front();
  if (argument.is_array()) fail(ErrorCode{40237}, "{} takes one argument", operator_name);
  const AccumulatorType& type = find_accumulator(operator_name);
  const auto [input, n, order, fractions] = read_accumulator_arguments(type, argument, environment);
  Output output{name, &type, Expression::parse(input, environment), fractions};
  if (!n.is_missing()) {
    output.n = Expression::parse(n, environment);
    if (!n.is_string() && !n.is_document()) checked_n(n, 7548606);
  }
  if (!order.is_missing()) {
    if (!order.is_document()) fail(ErrorCode{10065}, "sortBy must be an object");
    output.order.emplace(order.as_document(), environment.collator);
  }
  return output;
}

}  // namespace

StagePtr make_group_stage(Document written, const Environment& environment) {
  auto spec = std::make_shared<GroupSpec>(GroupSpec{std::move(written)});
  KeyTable names;
  for (const auto& [name, value] : spec->written) {
    if (!names.insert(name).is_new) {
      fail(ErrorCode{name == "_id" ? 15948 : 16406}, "$group has the field '{}' twice", name);
    }
    if (name == "_id") {
      parse_key(value, environment, *spec);
    } else {
      spec->outputs.push_back(parse_output(name, value, environment));
    }
  }
  if (spec->key.empty()) fail(ErrorCode{15955}, "a group specification must include an _id");
  return std::make_shared<GroupStage>(std::move(spec), Phase::kWhole);
}

void parse_group(const StageSpec& spec) {
  spec.out.push_back(make_group_stage(Document(spec.document(15947)), spec.environment));
}

}  // namespace ostraca::query
