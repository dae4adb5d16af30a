#include "server/monitoring/activity.h"

#include <algorithm>
#include <set>

#include "proto/limits.h"
#include "server/auth/caller.h"
#include "server/cursors.h"
#include "server/monitoring/monitoring.h"
#include "server/query/pipeline/monitoring_stages.h"
#include "server/server.h"
#include "server/sessions.h"

namespace ostraca {
namespace {

constexpr std::size_t kTruncatedCommandBytes = 1000;
constexpr std::size_t kWholeCommandBytes = kMaxDocumentBytes / 2;

// As its client knows it, if it is listed.
Document label_or_own_id(DocumentView label, const Uuid& id) {
  return label.empty() ? auth::Caller({}).label_session(Document{{"id", id}}) : Document(label);
}

// A session's id holds only the start of this, which a name could be chosen to share.
std::string_view uid_in(DocumentView label) {
  return Fields(label, "session").document_or_empty("_id")["uid"].bytes();
}

Document describe_transaction(const TransactionId& id) {
  return {{"parameters",
           Document{{"txnNumber", static_cast<std::int64_t>(id.number)}, {"autocommit", false}}}};
}

Date date_of(net::Deadline time) {
  return {Date::now().millis - (net::Clock::now() - time) / std::chrono::milliseconds(1)};
}

class CurrentOperations {
 public:
  CurrentOperations(Server& server, const query::CurrentOpSpec& spec)
      : monitoring_(server.monitoring()), sessions_(server.sessions()) {
    const std::string_view only = spec.all_users ? "" : auth::Caller::current().uid();
    const auto shows = [only](std::string_view uid) { return only.empty() || uid == only; };
    std::set<std::int64_t> busy;
    monitoring_.operations.for_each([&](const Operation& operation) {
      busy.insert(operation.context.connection.id);
      if (!shows(auth::Caller(operation.caller).uid())) return;
      add_operation(operation, spec.truncate ? kTruncatedCommandBytes : kWholeCommandBytes);
    });
    if (only.empty() && monitoring_.background_work) {
      for (const Document& work : monitoring_.background_work()) {
        add(start("op").add("active", true).add_all(work));
      }
    }
    if (only.empty() && spec.idle_connections) {
      monitoring_.operations.for_each_connection([&](const Connection& connection) {
        if (!busy.contains(connection.id)) add(start("op", connection).add("active", false));
      });
    }
    if (spec.idle_sessions && monitoring_.idle_transactions) {
      for (const TransactionId& id : monitoring_.idle_transactions()) {
        if (shows(uid_in(sessions_.label_of(id.session)))) add_transaction(id);
      }
    }
    if (spec.idle_cursors) {
      server.cursors().for_each_idle(
          [&](CursorId id, const OpenCursor& cursor, net::Deadline used) {
            if (shows(cursor.owner)) add_cursor(id, cursor, used);
          });
    }
  }

  std::vector<Document> rows;

 private:
  Builder& start(std::string_view type) {
    row_.reset();
    return row_.add("type", type).add("host", monitoring_.host);
  }

  Builder& start(std::string_view type, const Connection& connection) {
    Builder& out = start(type);
    if (connection.id == 0) return out.add("desc", "internal");
    out.add("desc", fmt::format("conn{}", connection.id));
    out.add("connectionId", Value::narrowest(connection.id)).add("client", connection.peer);
    if (!connection.application.empty()) out.add("appName", connection.application);
    if (!connection.client.empty()) out.add("clientMetadata", connection.client);
    return out;
  }

  void add_session(Builder& out, const Uuid& id) {
    out.add("lsid", label_or_own_id(sessions_.label_of(id), id)["_id"]);
  }

  void add(Builder& row) { rows.push_back(row.finish()); }

  void add_operation(const Operation& operation, std::size_t max_command_bytes) {
    const net::Duration running = net::Clock::now() - operation.began;
    Builder& out = start("op", operation.context.connection);
    out.add("active", true).add("opid", operation.id());
    if (operation.killed()) out.add("killPending", true);
    if (const auth::Caller caller(operation.caller); !caller.is_nobody()) {
      out.add("effectiveUsers", Array{caller.name().encode(auth::Kind::kUser)});
    }
    if (operation.session) add_session(out, *operation.session);
    if (operation.transaction)
      out.add("transaction", describe_transaction(operation.transaction->id));
    out.add("secs_running", std::int64_t{running / std::chrono::seconds(1)});
    out.add("microsecs_running", std::int64_t{running / std::chrono::microseconds(1)});
    out.add("op", operation.kind()).add("ns", operation.ns());
    out.add("command", operation.command(max_command_bytes));
    if (operation.row.traffic == Traffic::kGetMore) {
      out.add("cursor", Document{{"cursorId", operation.args.subject()},
                                 {"operationUsingCursorId", std::int64_t{operation.id()}}});
    }
    add(out);
  }

  void add_transaction(const TransactionId& id) {
    Builder& out = start("idleSession").add("desc", "inactive transaction");
    add_session(out, id.session);
    out.add("transaction", describe_transaction(id));
    add(out.add("active", false));
  }

  void add_cursor(CursorId id, const OpenCursor& cursor, net::Deadline last_used) {
    Builder& out = start("idleCursor").add("ns", cursor.query->collection().full());
    if (cursor.session) add_session(out, *cursor.session);
    out.open_document("cursor").add("cursorId", static_cast<std::int64_t>(id));
    out.add("lastAccessDate", date_of(last_used)).add("noCursorTimeout", cursor.never_times_out);
    const Document& command = cursor.query->command;
    if (command.byte_size() <= kWholeCommandBytes) out.add("originatingCommand", command);
    add(out.close());
  }

  Monitoring& monitoring_;
  SessionTable& sessions_;
  Builder row_;
};

std::vector<Document> list_sessions(Server& server, const query::SessionsSpec& spec) {
  std::vector<std::string> uids = auth::uids_of(spec.users);
  const auth::Caller caller = auth::Caller::current();
  if (uids.empty() && !spec.all_users && !caller.is_nobody()) uids.emplace_back(caller.uid());
  std::vector<Document> rows;
  for (const auto& [id, entry] : server.sessions().list()) {
    if (!uids.empty() && std::ranges::count(uids, uid_in(entry.label)) == 0) continue;
    const Document label = label_or_own_id(entry.label, id);
    rows.push_back(
        {{"_id", label["_id"]}, {"lastUse", date_of(entry.last_used)}, {"user", label["user"]}});
  }
  return rows;
}

}  // namespace

std::optional<std::vector<Document>> list_activity(Server& server,
                                                   const query::NodeSourceRequest& request) {
  if (request.name == "$listLocalSessions" || request.name == "$listSessions") {
    return list_sessions(server, query::SessionsSpec::parse(request.spec));
  }
  if (request.name != "$currentOp") return std::nullopt;
  const auto spec = query::CurrentOpSpec::parse(request.spec);
  if (spec.all_nodes) fail(ErrorCode::kFailedToParse, "targetAllNodes is only for a router");
  return std::move(CurrentOperations(server, spec).rows);
}

}  // namespace ostraca
