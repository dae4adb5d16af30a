#pragma once

#include <cstdint>

#include "deploy/client/uri.h"
#include "proto/wire.h"
#include "server/net/stream.h"

namespace ostraca::deploy {

// One connection to one server, as a driver makes it. For one fiber at a time.
class Connection {
 public:
  // Connects, says hello, and logs in if the URI has a user.
  Connection(const net::Address& address, const Uri& uri);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  DocumentView hello() const { return hello_; }

  // The command has no $db. Returns the reply, or throws its error or its first write error.
  Document run(std::string_view database, DocumentView command,
               std::span<const wire::Sequence> sequences = {});
  // A request got no reply, so the connection is of no further use.
  bool is_broken() const { return awaiting_reply_; }

 private:
  net::Address address_;
  net::Socket socket_;
  net::FrameReader replies_;
  Document hello_;
  bool may_read_secondary_;
  bool awaiting_reply_ = false;
  std::int32_t last_request_id_ = 0;
};

}  // namespace ostraca::deploy
