// The stages that stand for a $group and what follows it.
#include "proto/error.h"
#include "server/query/expression/expression.h"
#include "server/query/pipeline/group_stage.h"

namespace ostraca::query {
namespace {

DocumentView sum_of_ones() {
  static const Document sum{{"$sum", 1}};
  return sum;
}

OwnedValue constant_of(Value spec, const Environment& environment, int code) {
  const Expression expression = Expression::parse(spec, environment);
  const std::optional<Value> value = expression.constant();
  if (!value) fail(ErrorCode{code}, "The boundaries and default of $bucket must be constants");
  return OwnedValue(*value);
}

std::vector<OwnedValue> read_boundaries(Value spec, const Environment& environment) {
  if (!spec.is_array()) fail(ErrorCode{40200}, "The boundaries of $bucket must be an array");
  std::vector<OwnedValue> boundaries;
  for (const Element& element : spec.as_document()) {
    boundaries.push_back(constant_of(element.value, environment, 40191));
  }
  if (boundaries.size() < 2) fail(ErrorCode{40192}, "$bucket needs at least two boundaries");
  for (std::size_t index = 1; index < boundaries.size(); ++index) {
    const Value low = boundaries[index - 1];
    const Value high = boundaries[index];
    if (type_rank(low.type()) != type_rank(high.type())) {
      fail(ErrorCode{40193}, "The boundaries of $bucket must have one type");
    }
    if (compare(low, high, environment.collator) >= 0) {
      fail(ErrorCode{40194}, "The boundaries of $bucket must ascend");
    }
  }
  return boundaries;
}

struct BucketOptions {
  Value subject;
  std::vector<OwnedValue> boundaries;
  OwnedValue fallback;
  Value output;
};

// Each is checked as it comes, so the first faulty one gives the error.
BucketOptions read_bucket_options(const StageSpec& spec) {
  BucketOptions options;
  for (const auto& [name, value] : spec.document(40201)) {
    if (name == "groupBy") {
      if (!is_path_or_operator(value)) {
        fail(ErrorCode{40202}, "The groupBy of $bucket must be a field path or an operator");
      }
      options.subject = value;
    } else if (name == "boundaries") {
      options.boundaries = read_boundaries(value, spec.environment);
    } else if (name == "default") {
      options.fallback = constant_of(value, spec.environment, 40195);
    } else if (name == "output") {
      if (!value.is_document()) fail(ErrorCode{40196}, "The output of $bucket must be an object");
      options.output = value;
    } else {
      fail(ErrorCode{40197}, "$bucket has no option '{}'", name);
    }
  }
  return options;
}

// The expression that gives the lower boundary of a value's bucket.
Document bucket_of(Value subject, const std::vector<OwnedValue>& boundaries, Value fallback) {
  const auto literal = [](Value value) { return Document{{"$literal", value}}; };
  Builder call;
  call.open_array("$_internalBucket").push(subject);
  fallback.is_missing() ? call.push("$$REMOVE") : call.push(literal(fallback));
  for (const OwnedValue& boundary : boundaries) call.push(literal(boundary));
  return call.close().finish();
}

}  // namespace

bool is_path_or_operator(Value spec) {
  if (spec.is_string()) return spec.as_string().starts_with('$');
  return spec.is_document() && spec.as_document().front().name.starts_with('$');
}

void parse_count(const StageSpec& spec) {
  static const Document without_id{{"_id", 0}};
  if (!spec.value.is_string()) fail(ErrorCode{40156}, "$count takes the name of a field");
  const std::string_view name = spec.value.as_string();
  if (name.empty()) fail(ErrorCode{40157}, "The field of $count may not be empty");
  if (name.front() == '$') fail(ErrorCode{40158}, "The field of $count may not start with '$'");
  if (name.find('\0') != name.npos) fail(ErrorCode{40159}, "The field of $count has a null byte");
  if (name.find('.') != name.npos) fail(ErrorCode{40160}, "The field of $count may not hold '.'");
  if (name == "_id") fail(ErrorCode{9039800}, "The field of $count may not be _id");
  spec.out.push_back(
      make_group_stage({{"_id", Value::null()}, {name, sum_of_ones()}}, spec.environment));
  parse_project({"$project", without_id, spec.environment, spec.out});
}

void parse_sort_by_count(const StageSpec& spec) {
  static const Document most_first{{"count", -1}};
  if (!is_path_or_operator(spec.value)) {
    int code = spec.value.is_string() ? 40148 : 40149;
    if (spec.value.is_document()) code = 40147;
    fail(ErrorCode{code}, "$sortByCount takes a field path or an operator");
  }
  spec.out.push_back(
      make_group_stage({{"_id", spec.value}, {"count", sum_of_ones()}}, spec.environment));
  parse_sort({"$sort", most_first, spec.environment, spec.out});
}

void parse_bucket(const StageSpec& spec) {
  static const Document by_id{{"_id", 1}};
  const Environment& environment = spec.environment;
  const auto [subject, boundaries, fallback, output] = read_bucket_options(spec);
  if (subject.is_missing() || boundaries.empty()) {
    fail(ErrorCode{40198}, "$bucket needs groupBy and boundaries");
  }
  if (!fallback.get().is_missing() &&
      compare(fallback, boundaries.front(), environment.collator) >= 0 &&
      compare(fallback, boundaries.back(), environment.collator) < 0) {
    fail(ErrorCode{40199}, "The default of $bucket must lie outside its boundaries");
  }
  Builder group;
  group.add("_id", bucket_of(subject, boundaries, fallback));
  output.is_missing() ? group.add("count", sum_of_ones()) : group.add_all(output.as_document());
  spec.out.push_back(make_group_stage(group.finish(), environment));
  parse_sort({"$sort", by_id, environment, spec.out});
}

}  // namespace ostraca::query
