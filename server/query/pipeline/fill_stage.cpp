// $fill stands for a $setWindowFields for its methods, and then a $set for its values.
#include "proto/error.h"
#include "proto/fields.h"
#include "server/query/expression/names.h"
#include "server/query/pipeline/transform_stages.h"

namespace ostraca::query {
namespace {

std::string reference_to(std::string_view path) {
  return fmt::format("${}", parse_field_path(path).dotted());
}

std::string_view function_of(std::string_view method) {
  if (method == "locf") return "$locf";
  if (method == "linear") return "$linearFill";
  fail(ErrorCode{6050202}, "The method of $fill must be 'locf' or 'linear'");
}

OwnedValue partition_of(const Fields& fields) {
  const Value expression = fields["partitionBy"];
  if (!expression.is_nullish() && !expression.is_string() && !expression.is_document()) {
    fields.fail_type("partitionBy", expression, "object or string");
  }
  if (!fields.has("partitionByFields")) return OwnedValue(expression);
  if (fields.has("partitionBy")) {
    fail(ErrorCode{6050204}, "$fill takes partitionBy or partitionByFields, not both");
  }
  Builder parts;
  int count = 0;
  for (const std::string_view path : fields.strings("partitionByFields")) {
    parts.add(std::to_string(count++), reference_to(path));
  }
  return OwnedValue(parts.finish_view());
}

}  // namespace

void parse_fill(const StageSpec& spec) {
  const Fields fields(spec.document(static_cast<int>(ErrorCode::kFailedToParse)), spec.name);
  fields.allow_only({"partitionBy", "partitionByFields", "sortBy", "output"});
  if (fields.document("output").empty()) fail(ErrorCode{6050203}, "$fill needs an output field");
  Builder methods;
  Builder values;
  for (const auto& [path, how] : fields.document("output")) {
    if (!how.is_document()) fail(ErrorCode{6050200}, "Each output of $fill must be an object");
    const Fields output(how.as_document(), spec.name);
    const Value value = output.allow_only({"method", "value"})["value"];
    const std::string current = reference_to(path);
    if (output.has("method")) {
      if (!value.is_missing()) fail(ErrorCode{6050201}, "$fill takes a method or a value");
      methods.add(path, Document{{function_of(output.string("method")), current}});
    } else if (!value.is_missing()) {
      values.add(path, Document{{"$ifNull", Array{current, value}}});
    }
  }
  const OwnedValue partition = partition_of(fields);
  const Value sort = fields.optional("sortBy", Type::kDocument);
  if (!methods.empty()) {
    const Document window{
        {"partitionBy", partition}, {"sortBy", sort}, {"output", methods.finish()}};
    parse_set_window_fields({spec.name, window, spec.environment, spec.out});
  }
  if (!values.empty()) spec.out.push_back(make_add_fields_stage(values.finish(), spec.environment));
}

}  // namespace ostraca::query
