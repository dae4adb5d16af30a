#include "server/commands/primary_link.h"

#include "proto/all_but.h"
#include "server/net/peer.h"
#include "server/server.h"

namespace ostraca {

PrimaryLink::PrimaryLink(Server& server) : server_(server) {
  const Node::Description description = server.node().describe(false);
  if (description.writable) return;
  const Value primary = description.fields["primary"];
  if (!primary.is_string())
    fail(ErrorCode::kNotWritablePrimary, "No member is known to be primary");
  primary_ = net::Address::parse(primary.as_string());
}

Document PrimaryLink::run(DocumentView command) const {
  Document reply = primary_ ? net::call(*primary_, command, net::kNever) : server_.run(command);
  require_ok(reply);
  const Value failure = Fields(reply, "reply").array_or_empty("writeErrors").front().value;
  if (!failure.is_document()) return reply;
  throw Error::from_reply(all_but(failure.as_document(), "index"));
}

}  // namespace ostraca
