#include "shard/planner/series_groups.h"

#include <algorithm>

#include "server/query/expression/accumulator.h"

namespace ostraca::shard {
namespace {

using query::GroupSpec;
using Kind = Bucket::Place::Kind;

bool is_per_series(const query::Expression& expression, const SeriesQuery& query) {
  query::NeededFields fields;
  expression.add_needed_fields(fields);
  return query.is_meta(fields) && fields.metadata() == 0;
}

// A $dateTrunc of the time never descends, so the rows of one bin are neighbours. In a time zone,
// the calendar's days may: some clocks have been set back across midnight.
bool is_time_bin(Value written, std::string_view time_field) {
  const Value truncation = written.is_document() ? written.as_document()["$dateTrunc"] : Value();
  if (!truncation.is_document()) return false;
  const DocumentView arguments = truncation.as_document();
  for (const auto& [name, value] : arguments) {
    const bool is_path = value.is_string() && value.as_string().starts_with('$');
    const bool fits = name == "date" ? is_path && value.as_string().substr(1) == time_field
                                     : !is_path && (value.is_string() || value.is_number());
    if (!fits) return false;
  }
  constexpr std::string_view kFixedUnits[] = {"millisecond", "second", "minute", "hour"};
  return !arguments.has("timezone") ||
         std::ranges::count(kFixedUnits, arguments["unit"].bytes()) != 0;
}

// Where an accumulator's picks lie in its order.
struct Picker {
  std::string_view name;
  bool from_start;
};
constexpr Picker kPickers[] = {
    {"$top", true}, {"$topN", true}, {"$bottom", false}, {"$bottomN", false}};

std::optional<SeriesReach> reach_of_output(const GroupSpec::Output& output,
                                           const SeriesQuery& query) {
  const Picker* picker = std::ranges::find(kPickers, output.type->name, &Picker::name);
  if (picker == std::end(kPickers)) return std::nullopt;
  const std::optional<Direction> order = query.time_order(*output.order);
  const std::optional<Value> count = output.n ? output.n->constant() : Value(1);
  if (!order || !count) return std::nullopt;
  const bool ascends = (*order == Direction::kAscending) == picker->from_start;
  return {{ascends ? Direction::kAscending : Direction::kDescending, count->to_long()}};
}

}  // namespace

std::optional<SeriesReach> reach_of_group(const GroupSpec& spec, const SeriesQuery& query) {
  const auto is_fixed = [&query](const GroupSpec::KeyPart& part) {
    return is_per_series(part.value, query);
  };
  if (may_be_random(spec.written) || !std::ranges::all_of(spec.key, is_fixed)) return std::nullopt;
  std::optional<SeriesReach> reach;
  for (const GroupSpec::Output& output : spec.outputs) {
    const std::optional<SeriesReach> own = reach_of_output(output, query);
    if (!own || (reach && reach->order != own->order)) return std::nullopt;
    reach = {own->order, std::max(own->rows, reach ? reach->rows : 0)};
  }
  return reach;
}

std::unique_ptr<SeriesGroups> SeriesGroups::of(std::shared_ptr<const GroupSpec> spec,
                                               const SeriesQuery& query) {
  if (may_be_random(spec->written)) return nullptr;
  auto groups = std::make_unique<SeriesGroups>();
  groups->time_field_ = query.definition.time_field;
  const Value id = spec->written["_id"];
  for (const GroupSpec::KeyPart& part : spec->key) {
    const Value written = part.name.empty() ? id : id.as_document()[part.name];
    const bool is_bin = is_time_bin(written, groups->time_field_);
    if (!is_bin && !is_per_series(part.value, query)) return nullptr;
    groups->key_.push_back({&part.value, is_bin});
    groups->has_time_bins_ |= is_bin;
  }
  for (const GroupSpec::Output& output : spec->outputs) {
    if (output.order) return nullptr;
    Input& input = groups->inputs_.emplace_back(Input{&output.input});
    if (is_per_series(output.input, query)) continue;
    const std::optional<std::string_view> path = output.input.field_path();
    if (!path || path->empty()) return nullptr;
    input.field.emplace(*path);
  }
  groups->spec_ = std::move(spec);
  return groups;
}

void SeriesGroups::enter_series(const BucketScan& buckets) {
  series_ = buckets.series().id;
  series_arena_.clear();
  for (std::vector<Input>* inputs : {&key_, &inputs_}) {
    for (Input& input : *inputs) {
      if (input.is_time_bin || input.field) continue;
      input.value = input.expression->evaluate(buckets.head(), series_arena_);
    }
  }
}

void SeriesGroups::add(BucketScan& buckets, query::GroupTable& table) {
  selection_ = &buckets.selection();
  for (Input& input : inputs_) {
    if (!input.field) continue;
    input.place = selection_->bucket().find(*input.field);
    if (input.place.kind == Kind::kRows) return add_rows(table);
  }
  if (series_ != buckets.series().id) enter_series(buckets);
  for (std::size_t begin = 0, end = 0; begin < selection_->size(); begin = end) {
    end = has_time_bins_ ? end_of_bin(begin) : selection_->size();
    key_values_.clear();
    for (const Input& part : key_) key_values_.push_back(part.value);
    table.add_to(key_values_, [&](query::GroupTable::States states) {
      for (std::size_t at = 0; at < inputs_.size(); ++at) {
        add_run(*states[at], inputs_[at], begin, end);
      }
    });
  }
}

void SeriesGroups::add_rows(query::GroupTable& table) {
  for (std::size_t place = 0; place < selection_->size(); ++place) {
    scratch_.clear();
    table.accumulate(selection_->build(selection_->row(place), scratch_));
  }
}

DocumentView SeriesGroups::at_time(std::int64_t time) {
  timed_.reset();
  return timed_.add(time_field_, Date{time}).finish_view();
}

// A bin is a date, which needs nothing in the arena.
void SeriesGroups::enter_bin(std::int64_t time) {
  scratch_.clear();
  for (Input& part : key_) {
    if (part.is_time_bin) part.value = part.expression->evaluate(at_time(time), scratch_);
  }
}

bool SeriesGroups::is_in_bin(std::int64_t time) {
  return std::ranges::all_of(key_, [&](const Input& part) {
    return !part.is_time_bin ||
           part.expression->evaluate(at_time(time), scratch_).identical(part.value);
  });
}

// Enters the bin of the match at `begin`, and returns the place of the first match after that bin.
std::size_t SeriesGroups::end_of_bin(std::size_t begin) {
  const Bucket& bucket = selection_->bucket();
  const std::size_t size = selection_->size();
  if (begin == 0 && selection_->is_whole()) {
    enter_bin(bucket.first_time().millis);
    if (is_in_bin(bucket.last_time().millis)) return size;
  }
  const std::span<const std::int64_t> times = selection_->times();
  enter_bin(times[selection_->row(begin)]);
  std::size_t inside = begin;
  std::size_t outside = size;
  const auto probe = [&](std::size_t place) {
    if (place <= inside || place >= outside) return;
    (is_in_bin(times[selection_->row(place)]) ? inside : outside) = place;
  };
  // Readings come at a steady pace, so most bins are as long as those before.
  probe(std::min(begin + longest_run_, size) - 1);
  probe(inside + 1);
  while (outside - inside > 1) probe(inside + (outside - inside) / 2);
  if (begin > 0 && outside < size) longest_run_ = outside - begin;
  return outside;
}

void SeriesGroups::add_run(query::Accumulator& state, const Input& input, std::size_t begin,
                           std::size_t end) {
  const auto count = static_cast<std::int64_t>(end - begin);
  if (!input.field || input.place.kind == Kind::kAbsent) {
    const Value value = input.value;
    if (value.type() == Type::kInt &&
        state.add_run({count, value, value, {{count * value.as_int(), std::int64_t{0}}}})) {
      return;
    }
    for (std::size_t place = begin; place < end; ++place) state.add(value, {});
    return;
  }
  std::optional<query::NumberRun> run;
  if (end - begin == selection_->bucket().rows()) {
    run = selection_->bucket().summary(input.place.column);
  }
  if (!run) run = summarize(selection_->column(input.place.column), begin, end);
  if (run && state.add_run(*run)) return;
  const Column& column = selection_->column(input.place.column);
  for (std::size_t place = begin; place < end; ++place)
    state.add(column[selection_->row(place)], {});
}

std::optional<query::NumberRun> SeriesGroups::summarize(const Column& column, std::size_t begin,
                                                        std::size_t end) {
  const auto selected = [&]<class Number>(const std::vector<Number>& all,
                                          std::vector<Number>& gathered) {
    if (selection_->is_run()) return std::span(all).subspan(selection_->row(begin), end - begin);
    gathered.clear();
    for (std::size_t at = begin; at < end; ++at) gathered.push_back(all[selection_->row(at)]);
    return std::span<const Number>(gathered);
  };
  if (column.type == Type::kMissing) return std::nullopt;
  if (column.type == Type::kDouble)
    return query::summarize(selected(column.reals, gathered_.reals));
  return query::summarize(selected(column.integers, gathered_.integers), column.type);
}

}  // namespace ostraca::shard
