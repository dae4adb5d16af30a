#pragma once

#include <optional>

#include "server/commands/context.h"

namespace ostraca {

// Runs the commands by which an aggregation writes: in this process if that is a router or a
// primary, and otherwise on the member that is primary when the link is made.
class PrimaryLink {
 public:
  explicit PrimaryLink(Server& server);

  // The command needs $db. Throws its error, or its first write error.
  Document run(DocumentView command) const;

 private:
  Server& server_;
  std::optional<net::Address> primary_;
};

}  // namespace ostraca
