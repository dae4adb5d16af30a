#include "server/query/pipeline/group_table.h"

#include <algorithm>

namespace ostraca::query {

std::int64_t GroupSpec::Output::n_for(Value id, Arena& scratch) const {
  if (!n) return 1;
  const DocumentView fields = id.is_document() ? id.as_document() : DocumentView();
  return checked_group_n(n->evaluate(fields, scratch), 7548607);
}

Value GroupSpec::id_of(std::span<const Value> parts, Builder& built) const {
  if (key.front().name.empty()) return parts.front();
  built.reset();
  for (std::size_t index = 0; index < parts.size(); ++index)
    built.add(key[index].name, parts[index]);
  return built.finish_view();
}

bool GroupSpec::only_counts() const {
  return key_is_constant && std::ranges::all_of(outputs, [](const Output& output) {
           const auto addend = output.input.constant();
           const bool sums = output.type->name == "$sum" || output.type->name == "$count";
           return sums && addend && Value(*addend).identical(1);
         });
}

std::int64_t checked_group_n(Value n, int code) {
  const std::int64_t count = n.to_exact_long().value_or(0);
  if (count <= 0) fail(ErrorCode{code}, "'n' must be a positive whole number");
  return count;
}

GroupTable::GroupTable(const GroupSpec& spec, const Collator* collator, std::size_t limit_bytes)
    : spec_(spec),
      collator_(collator),
      memory_("One group of $group", limit_bytes, ErrorCode::kExceededMemoryLimit) {
  for (const GroupSpec::KeyPart& part : spec.key) inputs_.add(part.value);
  for (const GroupSpec::Output& output : spec.outputs) inputs_.add(output.input);
}

GroupTable::States GroupTable::states_of(std::size_t group) const {
  const std::size_t width = spec_.outputs.size();
  return States(states_).subspan(group * width, width);
}

void GroupTable::accumulate(DocumentView document) {
  const std::span<const Value> values = inputs_.evaluate(document, scratch_);
  const std::size_t group = group_of(values.first(spec_.key.size()));
  const std::size_t bytes_before = memory_.used_bytes();
  auto value = values.subspan(spec_.key.size()).begin();
  auto state = states_of(group).begin();
  for (const GroupSpec::Output& output : spec_.outputs) {
    std::string_view sort_key;
    if (output.order) {
      key_.clear();
      output.order->append_key(key_, document);
      sort_key = key_;
    }
    (*state++)->add(*value++, sort_key);
  }
  end_row(group, bytes_before);
}

void GroupTable::merge(DocumentView partial) {
  auto field = partial.begin();
  key_.clear();
  append_key(key_, field->value, Direction::kAscending, collator_);
  const auto [group, is_new] = keys_.insert(key_);
  if (is_new) start_group(field->value);
  const std::size_t bytes_before = memory_.used_bytes();
  for (const auto& state : states_of(group)) state->merge((++field)->value);
  end_row(group, bytes_before);
}

void GroupTable::count(std::int64_t documents) {
  if (documents == 0) return;
  accumulate({});
  for (const auto& state : states_of(0)) state->add(Value::narrowest(documents - 1), {});
}

void GroupTable::add_to(std::span<const Value> key_values, FunctionRef<void(States)> add) {
  const std::size_t group = group_of(key_values);
  const std::size_t bytes_before = memory_.used_bytes();
  add(states_of(group));
  end_row(group, bytes_before);
}

void GroupTable::end_row(std::size_t group, std::size_t bytes_before) {
  if (scratch_.used_bytes() != 0) scratch_.clear();
  if (memory_.used_bytes() == bytes_before) return;
  std::size_t& grown_bytes = groups_[group].grown_bytes;
  grown_bytes += memory_.used_bytes() - bytes_before;
  largest_group_bytes_ = std::max(largest_group_bytes_, grown_bytes);
}

std::size_t GroupTable::group_of(std::span<const Value> key_values) {
  if (spec_.key_is_constant && !groups_.empty()) return 0;
  const Value null = Value::null();
  if (key_values.size() == 1 && key_values.front().is_missing()) key_values = {&null, 1};
  key_.clear();
  for (const Value value : key_values) append_key(key_, value, Direction::kAscending, collator_);
  const auto [group, is_new] = keys_.insert(key_);
  if (is_new) start_group(spec_.id_of(key_values, built_));
  return group;
}

void GroupTable::start_group(Value id) {
  // The vectors count twice, since they double.
  const std::size_t slots = sizeof(Group) + spec_.outputs.size() * sizeof(states_.front());
  memory_.charge(key_.size() + KeyTable::kBytesPerKey + id.bytes().size() + 2 * slots);
  groups_.push_back({id_arena_.copy(id)});
  for (const GroupSpec::Output& output : spec_.outputs) {
    AccumulatorOptions options{collator_, memory_};
    options.fractions = output.fractions;
    options.n = output.n_for(id, scratch_);
    states_.push_back(output.type->create(options));
  }
}

DocumentView GroupTable::take(std::size_t group, bool as_partial) {
  built_.reset();
  built_.add("_id", groups_[group].id);
  auto state = states_of(group).begin();
  for (const GroupSpec::Output& output : spec_.outputs) {
    Accumulator& finished = **state++;
    built_.add(output.name, as_partial ? finished.save(scratch_) : finished.result(scratch_));
  }
  if (scratch_.used_bytes() != 0) scratch_.clear();
  return built_.finish_view();
}

}  // namespace ostraca::query
