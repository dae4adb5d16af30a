#include "server/query/shape.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>

#include "server/query/collation.h"
#include "server/query/match/filter.h"
#include "server/query/match/parser.h"
#include "server/query/pipeline/sort_pattern.h"

namespace ostraca::query {
namespace {

// Writes a shape as bytes, for hashing.
class Shape {
 public:
  // The planner treats all $expr alike, and all $type.
  explicit Shape(bool for_planner) : for_planner_(for_planner) {}

  void add_text(std::string_view text) { bytes_.append(text).push_back('\0'); }
  void add_exactly(Value value) { append_key(bytes_, value); }

  // Strings may be paths or names, so they count.
  void add_expression(Value value) {
    if (value.is_string()) return add_text(value.as_string());
    if (!value.is_document() && !value.is_array()) return add_constant(value);
    add_each(value.as_document(), [this](const Element& part) {
      if (part.name == "$literal") return add_constant(part.value);
      add_expression(part.value);
    });
  }

  void add_filter(Value filter) {
    if (!filter.is_document()) return add_constant(filter);
    for (const auto& [name, value] : filter.as_document()) {
      if (name == "$and" && value.is_array()) {
        for (const Element& clause : value.as_document()) add_filter(clause.value);
      } else if (name != "$comment") {
        add_text(name);
        add_clause(name, value);
      }
    }
  }

  void add_projection(Value projection) {
    if (!projection.is_document()) return add_expression(projection);
    add_each(projection.as_document(), [this](const Element& field) {
      const bool is_flag = field.value.is_number() || field.value.type() == Type::kBool;
      if (is_flag) return add_exactly(field.value.truthy());
      add_projection(field.value);
    });
  }

  // A command, a statement of a write, or a stage.
  void add_request(Value request);

  XXH128_hash_t hash(XXH64_hash_t seed) const {
    return XXH3_128bits_withSeed(bytes_.data(), bytes_.size(), seed);
  }

 private:
  void add_constant(Value value) { bytes_ += key_type_byte(value.type()); }

  void add_each(DocumentView parts, FunctionRef<void(const Element&)> add) {
    bytes_ += '{';
    for (const Element& part : parts) {
      add_text(part.name);
      add(part);
    }
    bytes_ += '}';
  }

  void add_clause(std::string_view name, Value value) {
    if (!name.starts_with('$')) return add_condition(value);
    if (name == "$expr") return for_planner_ ? void() : add_expression(value);
    if (!value.is_array())
      return name == "$jsonSchema" ? add_expression(value) : add_constant(value);
    add_each(value.as_document(), [this](const Element& branch) { add_filter(branch.value); });
  }

  void add_condition(Value condition) {
    if (is_plain_value(condition)) return add_condition(Document{{"$eq", condition}});
    if (!condition.is_document()) return add_constant(condition);
    add_each(condition.as_document(), [this](const Element& test) { add_operand(test); });
  }

  void add_operand(const Element& test) {
    const auto& [name, operand] = test;
    if (name == "$exists") return add_exactly(operand.truthy());
    if (name == "$not") return add_condition(operand);
    if (name == "$elemMatch") {
      return starts_with_field_operator(operand) ? add_condition(operand) : add_filter(operand);
    }
    if (name == "$all" && operand.is_array()) return add_each(operand.as_document(), [](auto&) {});
    if (name != "$type") return add_constant(operand);
    if (for_planner_) return;
    if (!operand.is_array()) return add_exactly(operand);
    for (const Element& type : operand.as_document()) add_exactly(type.value);
  }

  bool for_planner_;
  std::string bytes_;
};

struct Part {
  std::string_view name;
  void (Shape::*add)(Value);
};

// Any other field of a stage is taken for an expression, and of a command is no part of its shape.
constexpr Part kParts[] = {
    {"filter", &Shape::add_filter},
    {"query", &Shape::add_filter},
    {"q", &Shape::add_filter},
    {"$match", &Shape::add_filter},
    {"projection", &Shape::add_projection},
    {"fields", &Shape::add_projection},
    {"$project", &Shape::add_projection},
    {"sort", &Shape::add_exactly},
    {"$sort", &Shape::add_exactly},
    {"collation", &Shape::add_exactly},
    {"key", &Shape::add_exactly},
    {"multi", &Shape::add_exactly},
    {"upsert", &Shape::add_exactly},
    {"pipeline", &Shape::add_request},
    {"updates", &Shape::add_request},
    {"deletes", &Shape::add_request},
    {"update", &Shape::add_expression},
    {"u", &Shape::add_expression},
    {"limit", &Shape::add_expression},
    {"skip", &Shape::add_expression},
    {"min", &Shape::add_filter},
    {"max", &Shape::add_filter},
    {"let", &Shape::add_filter},
};

void Shape::add_request(Value request) {
  if (request.is_array()) {
    for (const Element& element : request.as_document()) add_request(element.value);
  }
  if (!request.is_document()) return;
  const bool is_stage = request.as_document().front().name.starts_with('$');
  for (const auto& [name, value] : request.as_document()) {
    const Part* part = std::ranges::find(kParts, name, &Part::name);
    if (part == std::end(kParts) && !is_stage) continue;
    add_text(name);
    (this->*(part == std::end(kParts) ? &Shape::add_expression : part->add))(value);
  }
}

}  // namespace

std::string command_shape_hash(DocumentView command, const Namespace& name) {
  Shape shape(false);
  shape.add_text(command.front().name);
  shape.add_text(name.full());
  shape.add_request(command);
  const XXH128_hash_t first = shape.hash(0);
  const XXH128_hash_t second = shape.hash(1);
  return fmt::format("{:016X}{:016X}{:016X}{:016X}", first.high64, first.low64, second.high64,
                     second.low64);
}

std::string plan_shape_hash(const ScanRequest& request, DocumentView projection,
                            const Collator* collator) {
  Shape shape(true);
  if (request.filter) shape.add_filter(request.filter->to_document());
  shape.add_exactly(request.sort ? request.sort->spec() : DocumentView());
  shape.add_exactly(collation_spec(collator));
  shape.add_exactly(request.needed.needs_everything());
  std::vector<std::string> paths(request.needed.paths().begin(), request.needed.paths().end());
  for (const Element& field : projection) paths.emplace_back(field.name);
  std::ranges::sort(paths);
  for (const std::string& path : paths) shape.add_text(path);
  return fmt::format("{:08X}", static_cast<std::uint32_t>(shape.hash(0).low64));
}

}  // namespace ostraca::query
