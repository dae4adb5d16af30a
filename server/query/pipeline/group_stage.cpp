#include "server/query/pipeline/group_stage.h"
#include "server/query/pipeline/group_repeats.h"

#include "server/query/pipeline/group_source.h"
#include "server/query/pipeline/group_table.h"

namespace ostraca::query {
namespace {

using KeyPart = GroupSpec::KeyPart;
using Output = GroupSpec::Output;

class GroupStage final : public Stage {
 public:
  GroupStage(std::shared_ptr<const GroupSpec> spec, GroupPhase phase)
      : Stage("$group", {}), spec_(std::move(spec)), phase_(phase) {}

  const GroupSpec& spec() const { return *spec_; }

  std::unique_ptr<Source> open(Opening opening) const override {
    return make_group_source(spec_, phase_, opening);
  }

  void trace_needs(NeededFields& needed) const override {
    needed = {};
    if (phase_.takes_partials) return needed.add_everything();
    for (const KeyPart& part : spec_->key) part.value.add_needed_fields(needed);
    for (const Output& output : spec_->outputs) {
      output.input.add_needed_fields(needed);
      if (output.order) output.order->add_needed_fields(needed);
    }
  }

  std::vector<std::string_view> ignores_repeats_of(bool sorted) const override {
    return repeats_ignored_by_group(spec_->written, sorted);
  }

  std::optional<Halves> halves() const override {
    const GroupPhase first{phase_.takes_partials, true};
    const GroupPhase second{true, phase_.gives_partials};
    return Halves{std::make_shared<GroupStage>(spec_, first),
                  std::make_shared<GroupStage>(spec_, second)};
  }
  std::optional<Halves> parallel_halves(const Environment&) const override { return halves(); }

  void explain(Builder& out) const override {
    out.open_document("$group").add_all(spec_->written);
    if (phase_.takes_partials) out.add("$doingMerge", true);
    out.close();
  }

 private:
  std::shared_ptr<const GroupSpec> spec_;
  GroupPhase phase_;
};

void parse_key(Value id, const Environment& environment, GroupSpec& spec) {
  // Parsed whole in any case, which checks the names of an object's fields.
  Expression whole = Expression::parse_grouped(id, environment);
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
    spec.key.push_back({name, Expression::parse_grouped(value, environment)});
  }
}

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
  Output output{name, &type, Expression::parse_grouped(input, environment), fractions};
  if (!n.is_missing()) {
    output.n = Expression::parse(n, environment);
    if (const auto constant = output.n->constant()) checked_group_n(*constant, 7548606);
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
  return std::make_shared<GroupStage>(std::move(spec), GroupPhase());
}

const GroupSpec* group_spec_of(const Stage& stage) {
  const auto* group = dynamic_cast<const GroupStage*>(&stage);
  return group != nullptr ? &group->spec() : nullptr;
}

void parse_group(const StageSpec& spec) {
  spec.out.push_back(make_group_stage(Document(spec.document(15947)), spec.environment));
}

}  // namespace ostraca::query
