#include "server/commands/command.h"

#include "proto/error.h"

namespace ostraca {
namespace {

// findAndModify counts as a command.
constexpr std::pair<std::string_view, Traffic> kTraffic[] = {
    {"find", Traffic::kQuery},    {"getMore", Traffic::kGetMore}, {"insert", Traffic::kInsert},
    {"update", Traffic::kUpdate}, {"delete", Traffic::kRemove},
};

std::string_view require_name(const Arguments& args) {
  const Value name = args.subject();
  if (!name.is_string()) {
    fail(ErrorCode::kInvalidNamespace, "collection name has invalid type {}",
         type_name(name.type()));
  }
  return name.as_string();
}

}  // namespace

Namespace Arguments::collection() const { return {database_, require_name(*this)}; }

Namespace Arguments::full_namespace() const { return Namespace::parse(require_name(*this)); }

std::vector<DocumentView> Arguments::batch(std::string_view name) const {
  for (const wire::Sequence& sequence : sequences_) {
    if (sequence.name == name) return sequence.documents;
  }
  return documents(name);
}

void CommandTable::add(Row row) {
  const std::string_view name = row.name;
  for (const auto& [command, traffic] : kTraffic) {
    if (command == name) row.traffic = traffic;
  }
  INVARIANT(rows_.emplace(name, std::move(row)).second);
}

const CommandTable::Row* CommandTable::find(std::string_view name) const {
  const auto found = rows_.find(name);
  return found == rows_.end() ? nullptr : &found->second;
}

}  // namespace ostraca
