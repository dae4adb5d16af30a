#include "deploy/client/connection.h"

#include "proto/error.h"
#include "proto/fields.h"
#include "proto/limits.h"
#include "server/auth/client_login.h"
#include "server/version.h"

namespace ostraca::deploy {
namespace {

constexpr std::chrono::seconds kGreetingLimit{10};

Document hello_command() {
  const Document driver{{"name", "ostraca"}, {"version", ostraca_version()}};
  return {{"hello", 1},
          {"client", Document{{"application", Document{{"name", "ostraca"}}},
                              {"driver", driver},
                              {"os", Document{{"type", "Linux"}}}}}};
}

void require_written(DocumentView reply) {
  const Fields fields(reply, "reply");
  for (const DocumentView error : fields.documents("writeErrors")) throw Error::from_reply(error);
  if (fields.has("writeConcernError")) {
    throw Error::from_reply(fields.document("writeConcernError"));
  }
}

void log_in(const Uri& uri, auth::Exchange exchange) {
  const std::optional<auth::Mechanism> mechanism = auth::find_mechanism(uri.auth_mechanism);
  if (!mechanism && !uri.auth_mechanism.empty()) {
    unsupported(fmt::format("the authMechanism {}", uri.auth_mechanism));
  }
  if (mechanism == auth::Mechanism::kX509) return auth::log_in_with_certificate(exchange);
  if (uri.user.empty()) return;
  auth::PasswordLogin({uri.auth_source, uri.user}, uri.password.value_or(""), mechanism)
      .log_in(exchange);
}

}  // namespace

Connection::Connection(const net::Address& address, const Uri& uri)
    : address_(address),
      socket_(net::Socket::connect(address, net::Clock::now() + kGreetingLimit)),
      replies_(socket_, kMaxMessageBytes),
      may_read_secondary_(uri.direct) {
  const net::TimeLimit limit(net::Clock::now() + kGreetingLimit, ErrorCode::kNetworkTimeout);
  INVARIANT(!uri.tls || socket_.is_encrypted());
  hello_ = run("admin", hello_command());
  log_in(uri, [this](std::string_view database, DocumentView command) {
    return run(database, command);
  });
}

Document Connection::run(std::string_view database, DocumentView command,
                         std::span<const wire::Sequence> sequences) {
  Builder extra;
  extra.add("$db", database);
  if (may_read_secondary_) extra.add("$readPreference", Document{{"mode", "primaryPreferred"}});
  Buffer request;
  wire::append_message(request, ++last_request_id_, 0,
                       {.body = command, .extra = extra.finish_view(), .sequences = sequences});
  awaiting_reply_ = true;
  socket_.write(request.view());
  const std::string_view frame = replies_.next();
  if (frame.empty()) {
    fail(ErrorCode::kHostUnreachable, "{} closed the connection", address_.to_string());
  }
  wire::Message reply;
  wire::parse(frame, reply);
  awaiting_reply_ = false;
  require_ok(reply.body);
  require_written(reply.body);
  return Document(reply.body);
}

}  // namespace ostraca::deploy
