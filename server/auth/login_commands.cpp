#include "server/auth/login_commands.h"

#include "server/auth/login.h"
#include "server/parameters.h"
#include "server/query/expression/text_encoding.h"
#include "server/server.h"

namespace ostraca::auth {
namespace {

constexpr ErrorCode kMechanismUnavailable{334};
// A connection has one conversation at a time.
constexpr int kConversationId = 1;

bool is_enabled(Server& server, Mechanism mechanism) {
  return (server.parameters().mechanisms & bit_of(mechanism)) != 0;
}

// Old clients send base64 text, and expect it back.
std::string read_payload(const Arguments& args) {
  const Value payload = args["payload"];
  if (!payload.is_string()) return std::string(args.required("payload", Type::kBinary).bytes());
  std::optional<std::string> bytes = query::from_base64(payload.as_string());
  if (!bytes) fail(ErrorCode::kFailedToParse, "A payload that is a string must be base64");
  return std::move(*bytes);
}

Document reply_with(const Login::Step& step, const Arguments& args) {
  const std::string text = query::to_base64(step.payload);
  return {{"conversationId", kConversationId},
          {"done", step.done},
          {"payload", args["payload"].is_string() ? Value(text) : Value(Binary{step.payload})}};
}

[[noreturn]] void refuse_mechanism(std::string_view name) {
  fail(kMechanismUnavailable, "The mechanism {} is not enabled", name);
}

Document run_sasl_start(Server& server, Context& context, const Arguments& args) {
  const std::string_view name = args.string("mechanism");
  const std::optional<Mechanism> mechanism = find_mechanism(name);
  if (!mechanism || mechanism == Mechanism::kX509) refuse_mechanism(name);
  // Nodes log in to each other this way, whatever clients may use.
  const bool for_node =
      mechanism == Mechanism::kScramSha256 && args.database() == node_user_name().database;
  if (!for_node && !is_enabled(server, *mechanism)) refuse_mechanism(name);
  const bool skips = args.document_or_empty("options")["skipEmptyExchange"].truthy();
  return reply_with(
      Login::of(context).start_scram(*mechanism, args.database(), read_payload(args), skips), args);
}

Document run_sasl_continue(Server&, Context& context, const Arguments& args) {
  Login& login = Login::of(context);
  if (args.integer("conversationId") != kConversationId) login.abandon_scram();
  return reply_with(login.continue_scram(read_payload(args)), args);
}

Document run_authenticate(Server& server, Context& context, const Arguments& args) {
  const std::string_view name = args.string("mechanism");
  if (find_mechanism(name) != Mechanism::kX509) {
    fail(ErrorCode::kAuthenticationFailed, "Authentication failed.");
  }
  const std::string& subject = context.connection.certificate_subject;
  const bool for_node = server.access_control().membership().includes(subject);
  if (!for_node && !is_enabled(server, Mechanism::kX509)) refuse_mechanism(name);
  Login::of(context).use_certificate(args.database(), args.string_or("user", ""));
  return {{"dbname", kExternalDatabase}, {"user", subject}};
}

Document run_logout(Server&, Context& context, const Arguments& args) {
  const User* user = user_of(context.connection);
  if (user != nullptr && user->name.database == args.database()) Login::of(context).log_out();
  return {};
}

Document run_connection_status(Server&, Context& context, const Arguments& args) {
  const Connection& connection = context.connection;
  if (connection.logged_in && !connection.multiplexed) Login::of(context).reread();
  const User nobody{};
  const User* found = user_of(context.connection);
  const User& user = found != nullptr ? *found : nobody;
  Builder out;
  out.open_document("authInfo").open_array("authenticatedUsers");
  if (found != nullptr) out.push(user.name.encode(Kind::kUser));
  out.close().add("authenticatedUserRoles", encode_roles(user.grants.roles));
  if (args.flag("showPrivileges")) {
    out.add("authenticatedUserPrivileges", user.grants.privileges.encode());
  }
  return out.close().add("uuid", context.connection.uuid).finish();
}

Name parse_asked_user(const Arguments& hello, Value asked) {
  if (asked.is_document()) return Name::parse(Kind::kUser, asked, {});
  if (!asked.is_string()) hello.fail_type("saslSupportedMechs", asked, "string");
  const std::string_view id = asked.as_string();
  const std::size_t dot = id.find('.');
  if (dot == std::string_view::npos) {
    fail(ErrorCode::kBadValue, "saslSupportedMechs must name a database and a user");
  }
  return {std::string(id.substr(0, dot)), std::string(id.substr(dot + 1))};
}

void add_mechanisms(Builder& reply, Server& server, const Name& name) {
  const std::shared_ptr<const User> user = server.access_control().find_user(name);
  if (!user) return;
  reply.open_array("saslSupportedMechs");
  for (const Mechanism mechanism : kScramMechanisms) {
    if (is_enabled(server, mechanism) && !user->credentials_for(mechanism).empty()) {
      reply.push(name_of(mechanism));
    }
  }
  reply.close();
}

// A first step that fails is left unanswered, and the driver takes it again to learn why.
void speculate(Builder& reply, Context& context, DocumentView step) {
  const std::string_view name = step.front().name;
  if (name != "saslStart" && name != "authenticate") {
    fail(ErrorCode::kBadValue, "speculativeAuthenticate takes saslStart or authenticate");
  }
  const bool is_scram = name == "saslStart";
  const std::string_view database =
      Fields(step, name).string_or("db", is_scram ? kAdminDatabase : kExternalDatabase);
  try {
    require_valid_database_name(database);
    const auto run = is_scram ? run_sasl_start : run_authenticate;
    reply.add("speculativeAuthenticate", run(context.server, context, Arguments(step, database)));
  } catch (const Error&) {
    net::check_interrupt();
  }
}

constexpr Privilege kAnyone{Action::kConnect, Scope::kDatabase};
constexpr Field kStartFields[] = {{"mechanism", FieldType::kString, true},
                                  {"payload", FieldType::kAny, true},
                                  {"options", FieldType::kDocument},
                                  {"autoAuthorize"}};
constexpr Field kContinueFields[] = {{"conversationId", FieldType::kNumber, true},
                                     {"payload", FieldType::kAny, true},
                                     {"mechanism", FieldType::kString}};
constexpr Field kAuthenticateFields[] = {{"mechanism", FieldType::kString, true},
                                         {"user", FieldType::kString}};
constexpr Field kStatusFields[] = {{"showPrivileges", FieldType::kFlag}};

constexpr Command<Server> kCommands[] = {
    {"saslStart", "Begins a login with a password.", kAnyone, Access::kNone, kStartFields,
     run_sasl_start, Api::kVersion1},
    {"saslContinue", "Takes a login's next step.", kAnyone, Access::kNone, kContinueFields,
     run_sasl_continue, Api::kVersion1},
    {"authenticate", "Logs in with the connection's certificate.", kAnyone, Access::kNone,
     kAuthenticateFields, run_authenticate, Api::kVersion1},
    {"connectionStatus", "Gives the connection's user and roles.", kAnyone, Access::kNone,
     kStatusFields, run_connection_status},
    {.name = "logout",
     .help = "Ends the connection's login, if its user is of this database.",
     .privilege = {Action::kAnyUser, Scope::kDatabase},
     .run = run_logout},
};

}  // namespace

void add_login_commands(Server& server) { server.commands().add(kCommands, server); }

void add_to_hello(Builder& reply, Context& context, const Arguments& hello) {
  if (const Value asked = hello["saslSupportedMechs"]; !asked.is_missing()) {
    add_mechanisms(reply, context.server, parse_asked_user(hello, asked));
  }
  if (hello.has("speculativeAuthenticate")) {
    speculate(reply, context, hello.document("speculativeAuthenticate"));
  }
}

}  // namespace ostraca::auth
