#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "server/query/expression/expression.h"
#include "server/query/key_table.h"
#include "server/query/match/filter.h"
#include "server/query/pipeline/projection.h"

// What a projection is parsed into: one node for each component of each path.
namespace ostraca::query {

struct ProjectedField;

// The fields that a projection names at one level, in the order of the spec.
class ProjectedFields {
 public:
  const std::vector<ProjectedField>& all() const { return fields_; }
  std::optional<std::size_t> find(std::string_view name) const;
  ProjectedField& at(std::size_t index);
  ProjectedField& add(std::string_view name);

 private:
  std::vector<ProjectedField> fields_;
  std::unique_ptr<KeyTable> index_;  // Only if there are many.
};

struct KeepField {};
struct DropField {};

using SliceArray = ArrayWindow;

struct FirstMatch {
  Document spec;  // {field: {$elemMatch: ...}}
  Filter filter;
};

struct ProjectedField {
  std::string_view name;
  std::variant<ProjectedFields, KeepField, DropField, SliceArray, Expression, FirstMatch> action;
  bool computes = false;  // Whether it, or a field below it, is an Expression.
};

enum class ProjectionKind : std::uint8_t { kInclusion, kExclusion, kAddFields };

struct Projection::Tree {
  ProjectionKind kind = ProjectionKind::kExclusion;
  ProjectedFields fields;
  bool computes = false;
  bool has_first_match = false;
  // For "a.b.$": the path before the '$', and the filter whose match gives the position.
  std::optional<FieldPath> positional;
  std::shared_ptr<const Filter> filter;
};

}  // namespace ostraca::query
