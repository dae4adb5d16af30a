#include "server/auth/caller.h"
#include "server/auth/clearance.h"
#include "server/commands/families.h"
#include "server/parameters.h"
#include "server/query/pipeline/monitoring_stages.h"
#include "server/server.h"
#include "server/sessions.h"

namespace ostraca {
namespace {

using auth::Caller;

// Without access control, all sessions are nobody's, and none is in a user's range.
std::string_view read_uid(const Fields& fields) {
  const std::string_view uid = fields.required("uid", Type::kBinary).bytes();
  return uid == auth::anonymous_uid() ? std::string_view() : uid;
}

// Without a uid, it is one of the caller's own.
Uuid id_of(const Context& context, DocumentView session) {
  const Fields fields(session, "lsid");
  fields.allow_only({"id", "uid", "txnNumber", "txnUUID"});
  const Value id = fields.required("id", Type::kBinary);
  if (id.as_binary().subtype == Binary::kUuidSubtype && !id.is_uuid()) {
    fail(ErrorCode::kInvalidUUID, "A session's id has 16 bytes");
  }
  const std::string_view own = Caller(context.caller).uid();
  const std::string_view uid = fields.has("uid") && !own.empty() ? read_uid(fields) : own;
  if (uid != own) {
    auth::Clearance(context).require(Action::kKillAnySession, auth::Resource::cluster());
  }
  return auth::scope_session(fields.uuid("id"), uid);
}

std::vector<DocumentView> listed_sessions(const Arguments& args) {
  std::vector<DocumentView> sessions;
  for (const auto& [position, session] : args.array(args.name())) {
    if (session.is_nullish()) continue;
    if (!session.is_document()) args.fail_type(args.name(), session, "object");
    sessions.push_back(session.as_document());
  }
  return sessions;
}

std::vector<Uuid> listed_ids(const Context& context, const Arguments& args) {
  std::vector<Uuid> ids;
  for (const DocumentView session : listed_sessions(args)) ids.push_back(id_of(context, session));
  return ids;
}

void refresh(const Context& context, DocumentView session, SessionTable::WhenFull when_full) {
  context.server.sessions().refresh(id_of(context, session), when_full,
                                    [&] { return Caller(context.caller).label_session(session); });
}

Document run_start_session(Server& server, Context& context, const Arguments&) {
  const Document session{{"id", Uuid::generate()}};
  refresh(context, session, SessionTable::WhenFull::kRefuse);
  return {{"id", session},
          {"timeoutMinutes", Value::narrowest(server.parameters().session_timeout_minutes)}};
}

Document run_refresh_sessions(Server&, Context& context, const Arguments& args) {
  for (const DocumentView session : listed_sessions(args)) {
    refresh(context, session, SessionTable::WhenFull::kGoUnlisted);
  }
  return {};
}

// A session's outcomes stay until it has been idle for the timeout, since a delayed copy of its
// last write may still arrive.
Document run_end_sessions(Server& server, Context& context, const Arguments& args) {
  server.sessions().end(SessionSet(listed_ids(context, args)));
  return {};
}

// An empty list means all of the caller's sessions.
Document run_kill_sessions(Server& server, Context& context, const Arguments& args) {
  const Caller caller(context.caller);
  if (std::vector<Uuid> ids = listed_ids(context, args); !ids.empty()) {
    server.sessions().kill(SessionSet(std::move(ids)));
  } else if (caller.is_nobody()) {
    server.sessions().kill(SessionSet::all());
  } else {
    server.sessions().kill(SessionSet::of_users({std::string(caller.uid())}));
  }
  return {};
}

Document run_kill_all_sessions(Server& server, Context&, const Arguments& args) {
  args.array(args.name());
  std::vector<std::string> uids = auth::uids_of(query::listed_users(args, args.name()));
  server.sessions().kill(uids.empty() ? SessionSet::all() : SessionSet::of_users(std::move(uids)));
  return {};
}

Document run_kill_sessions_by_pattern(Server& server, Context& context, const Arguments& args) {
  const std::vector<DocumentView> patterns = args.documents(args.name());
  bool all = patterns.empty();
  std::vector<Uuid> ids;
  std::vector<std::string> uids;
  for (const DocumentView pattern : patterns) {
    const Fields fields(pattern, args.name());
    fields.allow_only({"lsid", "uid", "users", "roles"});
    if (fields.has("users") || fields.has("roles")) unsupported("killing sessions as other users");
    if (fields.has("lsid")) {
      ids.push_back(id_of(context, fields.document("lsid")));
    } else if (fields.has("uid") && !read_uid(fields).empty()) {
      uids.emplace_back(read_uid(fields));
    } else {
      all = all || !fields.has("uid") || !server.options().access_control;
    }
  }
  if (all || !ids.empty()) {
    server.sessions().kill(all ? SessionSet::all() : SessionSet(std::move(ids)));
  }
  if (!uids.empty()) server.sessions().kill(SessionSet::of_users(std::move(uids)));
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
