#include "server/monitoring/exposition.h"

#include <fmt/core.h>

namespace ostraca {
namespace {

// In the order of Exposition::Type.
constexpr std::string_view kTypeNames[] = {"counter", "gauge", "histogram"};

std::string escape(std::string_view value) {
  std::string escaped;
  for (const char c : value) {
    if (c == '\\' || c == '"' || c == '\n') escaped += '\\';
    escaped += c == '\n' ? 'n' : c;
  }
  return escaped;
}

}  // namespace

void Exposition::add(const Family& family, std::initializer_list<Label> labels, double value,
                     std::string_view suffix) {
  if (family.name != last_family_) {
    last_family_ = family.name;
    text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", family.name, family.help,
                         kTypeNames[static_cast<std::size_t>(family.type)]);
  }
  std::string list;
  for (const Label& label : labels) {
    if (label.name.empty()) continue;
    list += fmt::format("{}{}=\"{}\"", list.empty() ? '{' : ',', label.name, escape(label.value));
  }
  if (!list.empty()) list += '}';
  text_ += fmt::format("{}{}{} {}\n", family.name, suffix, list, value);
}

}  // namespace ostraca
