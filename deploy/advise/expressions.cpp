#include "deploy/advise/expressions.h"

#include <algorithm>

namespace ostraca::deploy::advise {
namespace {

bool is_plain(std::span<const std::string> path) {
  return std::ranges::all_of(path, is_plain_name);
}

}  // namespace

OwnedValue field_expression(std::span<const std::string> path) {
  if (path.empty()) return OwnedValue("$$ROOT");
  if (is_plain(path)) return OwnedValue('$' + dotted({path.begin(), path.end()}));
  const Document operands{{"field", Document{{"$literal", path.back()}}},
                          {"input", field_expression(path.first(path.size() - 1))}};
  return OwnedValue(Document{{"$getField", operands}});
}

Document set_stage(const Path& path, Value expression) {
  if (is_plain(path)) return {{"$set", Document{{dotted(path), expression}}}};
  OwnedValue value(expression);
  for (std::span<const std::string> rest = path; !rest.empty();
       rest = rest.first(rest.size() - 1)) {
    const Document operands{{"field", Document{{"$literal", rest.back()}}},
                            {"input", field_expression(rest.first(rest.size() - 1))},
                            {"value", value}};
    value = OwnedValue(Document{{"$setField", operands}});
  }
  return {{"$replaceWith", value}};
}

std::string plain_name(std::string_view wanted) {
  std::string name(wanted.empty() ? "_" : wanted);
  std::ranges::replace(name, '.', '_');
  if (name.front() == '$') name.front() = '_';
  return name;
}

std::string free_name(std::string_view wanted, const Sample& sample) {
  std::string name = plain_name(wanted);
  while (sample.find(name) != nullptr) name += '_';
  return name;
}

void push_stages(Builder& pipeline, std::span<const Element> stages) {
  for (const Element& stage : stages) pipeline.push(Document{stage});
}

}  // namespace ostraca::deploy::advise
