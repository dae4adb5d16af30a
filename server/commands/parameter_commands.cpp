#include "server/commands/arguments_check.h"
#include "server/commands/families.h"
#include "server/parameters.h"
#include "server/server.h"

namespace ostraca {
namespace {

struct Selection {
  bool all = false;
  bool details = false;
  bool only_at_start_up = false;
  bool only_at_run_time = false;

  static Selection parse(Value subject) {
    if (!subject.is_document()) return {.all = subject.identical("*")};
    const Fields fields(subject.as_document(), "getParameter");
    const Value moment = fields.optional("setAt", Type::kString);
    const Selection selection{fields.flag("allParameters"), fields.flag("showDetails"),
                              moment.identical("startup"), moment.identical("runtime")};
    fields.allow_only({"showDetails", "allParameters", "setAt"});
    if (!moment.is_missing() && !selection.only_at_start_up && !selection.only_at_run_time) {
      fail(ErrorCode::kBadValue, "setAt must be \"startup\" or \"runtime\"");
    }
    return selection;
  }

  bool includes(const Parameters::Entry& entry) const {
    return all && (entry.at_start_up || !only_at_start_up) &&
           (entry.at_run_time || !only_at_run_time);
  }
};

Document run_get_parameter(Server& server, Context&, const Arguments& args) {
  const Selection selection = Selection::parse(args.subject());
  Builder out;
  for (const Parameters::Entry& entry : server.parameters().all()) {
    if (selection.all ? !selection.includes(entry) : args[entry.name].is_missing()) continue;
    if (selection.details) {
      out.add(entry.name, Document{{"value", entry.value},
                                   {"settableAtRuntime", entry.at_run_time},
                                   {"settableAtStartup", entry.at_start_up}});
    } else {
      out.add(entry.name, entry.value);
    }
  }
  if (out.empty()) fail(ErrorCode::kInvalidOptions, "no option found to get");
  return out.finish();
}

Document run_set_parameter(Server& server, Context&, const Arguments& args) {
  const Document wanted = own_fields(args);
  if (wanted.empty()) fail(ErrorCode::kInvalidOptions, "no option found to set");
  Parameters& parameters = server.parameters();
  // A wrong name must not leave the earlier ones set.
  for (const Element& setting : wanted) parameters.get(setting.name);
  const OwnedValue was = parameters.get(wanted.view().front().name);
  for (const auto& [name, value] : wanted) parameters.set(name, value);
  return {{"was", was}};
}

constexpr Command<Server> kCommands[] = {
    {.name = "getParameter",
     .help = "Reads settings.",
     .privilege = {Action::kGetParameter, Scope::kCluster},
     .fields = kAnyFields,
     .run = run_get_parameter},
    {.name = "setParameter",
     .help = "Changes settings.",
     .privilege = {Action::kSetParameter, Scope::kCluster},
     .fields = kAnyFields,
     .run = run_set_parameter},
};

}  // namespace

void add_parameter_commands(Server& server) { server.commands().add(kCommands, server); }

}  // namespace ostraca
