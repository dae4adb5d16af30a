#include "server/commands/families.h"
#include "server/parameters.h"
#include "server/query/pipeline/monitoring_stages.h"
#include "server/server.h"
#include "server/sessions.h"

namespace ostraca {
namespace {

Uuid id_of(DocumentView session) {
  const Fields fields(session, "lsid");
  fields.allow_only({"id", "uid", "txnNumber", "txnUUID"});
  const Value id = fields.required("id", Type::kBinary);
  if (id.as_binary().subtype == Binary::kUuidSubtype && !id.is_uuid()) {
    fail(ErrorCode::kInvalidUUID, "A session's id has 16 bytes");
  }
  return fields.uuid("id");
}

std::vector<Uuid> listed_sessions(const Arguments& args) {
  std::vector<Uuid> ids;
  for (const auto& [position, session] : args.array(args.name())) {
    if (session.is_nullish()) continue;
    if (!session.is_document()) args.fail_type(args.name(), session, "object");
    ids.push_back(id_of(session.as_document()));
  }
  return ids;
}

Document run_start_session(Server& server, Context&, const Arguments&) {
  const Uuid id = Uuid::generate();
  server.sessions().refresh(id, SessionTable::WhenFull::kRefuse);
  return {{"id", Document{{"id", id}}},
          {"timeoutMinutes", Value::narrowest(server.parameters().session_timeout_minutes)}};
}

Document run_refresh_sessions(Server& server, Context&, const Arguments& args) {
  for (const Uuid& id : listed_sessions(args)) server.sessions().refresh(id);
  return {};
}

// A session's outcomes stay until it has been idle for the timeout, since a delayed copy of its
// last write may still arrive.
Document run_end_sessions(Server& server, Context&, const Arguments& args) {
  server.sessions().end(SessionSet(listed_sessions(args)));
  return {};
}

// An empty list means all of the caller's sessions, and there is only one user.
Document run_kill_sessions(Server& server, Context&, const Arguments& args) {
  std::vector<Uuid> ids = listed_sessions(args);
  server.sessions().kill(ids.empty() ? SessionSet::all() : SessionSet(std::move(ids)));
  return {};
}

// No session belongs to a named user.
Document run_kill_all_sessions(Server& server, Context&, const Arguments& args) {
  args.array(args.name());
  if (query::count_users(args, args.name()) == 0) server.sessions().kill(SessionSet::all());
  return {};
}

Document run_kill_sessions_by_pattern(Server& server, Context&, const Arguments& args) {
  const std::vector<DocumentView> patterns = args.documents(args.name());
  bool all = patterns.empty();
  std::vector<Uuid> ids;
  for (const DocumentView pattern : patterns) {
    const Fields fields(pattern, args.name());
    fields.allow_only({"lsid", "uid", "users", "roles"});
    if (fields.has("lsid")) {
      ids.push_back(id_of(fields.document("lsid")));
    } else if (pattern.empty()) {
      all = true;
    } else {
      unsupported("Killing sessions by user or role");
    }
  }
  server.sessions().kill(all ? SessionSet::all() : SessionSet(std::move(ids)));
  return {};
}

constexpr Privilege kAnyUser{Action::kAnyUser, Scope::kDatabase};
constexpr Privilege kKillAny{Action::kKillAnySession, Scope::kProcess};

constexpr Command<Server> kCommands[] = {
    {.name = "startSession",
     .help = "Gives a new session id.",
     .privilege = kAnyUser,
     .fields = kAnyFields,
     .run = run_start_session},
    {.name = "refreshSessions",
     .help = "Keeps sessions from expiring.",
     .privilege = kAnyUser,
     .run = run_refresh_sessions,
     .api = Api::kVersion1},
    {.name = "endSessions",
     .help = "Closes the cursors of sessions and aborts their transactions.",
     .privilege = kAnyUser,
     .run = run_end_sessions,
     .api = Api::kVersion1},
    {.name = "killSessions",
     .help = "Ends sessions and interrupts their commands, on every shard too.",
     .privilege = kAnyUser,
     .fields = kAnyFields,
     .run = run_kill_sessions},
    {.name = "killAllSessions",
     .help = "Kills all sessions.",
     .privilege = kKillAny,
     .fields = kAnyFields,
     .run = run_kill_all_sessions},
    {.name = "killAllSessionsByPattern",
     .help = "Kills the sessions that match.",
     .privilege = kKillAny,
     .run = run_kill_sessions_by_pattern},
};

}  // namespace

void add_session_commands(Server& server) { server.commands().add(kCommands, server); }

}  // namespace ostraca
