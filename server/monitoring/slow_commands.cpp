#include "server/monitoring/slow_commands.h"

#include <algorithm>

#include "proto/json.h"
#include "server/monitoring/operations.h"
#include "server/query/expression/utf8.h"

namespace ostraca {
namespace {

constexpr std::size_t kMaxCommandBytes = 4 << 10;
constexpr std::size_t kMaxShownCharacters = 800;
constexpr std::string_view kEntryFields[] = {
    "planSummary", "keysExamined", "docsExamined", "nreturned", "errName", "appName", "user"};
// Drivers add these to every command, and they would crowd out what it asks for.
constexpr std::string_view kRoutineFields[] = {"lsid", "$clusterTime", "$db", "$readPreference",
                                               "txnNumber"};

// A command that runs on admin may be about another database.
std::string subject_of(const Operation& operation) {
  const Value subject = operation.args.subject();
  const bool names_one = operation.row.privilege.scope == Scope::kNamespace && subject.is_string();
  return names_one ? std::string(subject.as_string()) : operation.ns();
}

std::string command_text(const Operation& operation) {
  const Document command = operation.command(kMaxCommandBytes);
  if (const Value cut = command["$truncated"]; cut.is_string()) return std::string(cut.as_string());
  Builder own;
  for (const auto& [name, value] : command) {
    if (std::ranges::count(kRoutineFields, name) == 0) own.add(name, value);
  }
  return describe(own.finish_view());
}

}  // namespace

Document SlowCommands::describe(const Operation& operation, std::int64_t millis) {
  return {{"time", Date::now().millis},
          {"millis", millis},
          {"name", operation.row.name},
          {"ns", query::utf8::prefix(subject_of(operation), kMaxShownCharacters)},
          {"command", query::utf8::prefix(command_text(operation), kMaxShownCharacters)},
          {"client", operation.context.connection.peer}};
}

void SlowCommands::add(const Operation& operation, DocumentView entry) {
  Builder out;
  out.add_all(describe(operation, entry["millis"].to_long()));
  for (const std::string_view name : kEntryFields) out.add(name, entry[name]);
  const std::lock_guard lock(mutex_);
  ++total_;
  // A migration is one long command, which the dashboard shows elsewhere.
  if (operation.row.privilege.purpose == Purpose::kInternal) return;
  recent_.push_back(out.add("number", total_).finish());
  if (recent_.size() > kKept) recent_.pop_front();
}

std::vector<Document> SlowCommands::recent() const {
  const std::lock_guard lock(mutex_);
  return {recent_.begin(), recent_.end()};
}

std::int64_t SlowCommands::total() const {
  const std::lock_guard lock(mutex_);
  return total_;
}

}  // namespace ostraca
