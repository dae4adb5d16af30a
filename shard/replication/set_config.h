#pragma once

#include <string>
#include <vector>

#include "proto/document.h"
#include "proto/function_ref.h"
#include "shard/replication/entry.h"

namespace ostraca::replication {

struct MemberConfig {
  std::int32_t id = 0;
  std::string host;  // Always with a port.
  double priority = 1;
  bool votes = true;
  bool hidden = false;
  Document tags;
};

// The member document: what replSetInitiate takes and replSetGetConfig gives.
struct SetConfig {
  std::string name;
  std::int64_t version = 1;
  bool configsvr = false;
  std::vector<MemberConfig> members;
  ObjectId id;  // All zeros if the document had none.
  Millis election_timeout = 1000;
  Millis heartbeat_interval = 200;
  std::int64_t heartbeat_timeout_seconds = 10;
  Document write_modes;
  // Kept for the tools that write them back. They permit or limit what never happens here:
  // chained copying, acknowledging before the disk, and catching up after an election.
  bool chaining_allowed = true;
  bool journal_majority = true;
  std::int64_t catch_up_timeout = -1;
  std::int64_t catch_up_takeover_delay = 30'000;

  // Throws Error(InvalidReplicaSetConfig), or Error(CommandNotSupported) for a missing feature.
  static SetConfig parse(DocumentView document);
  Document to_document(Term term) const;

  const MemberConfig* find(std::string_view host) const;
  std::size_t voter_count() const;

  // Whether the members that `has_write` accepts are enough for `w`, a count or a mode's name.
  // Throws Error(UnknownReplWriteConcern).
  bool satisfies(Value w, FunctionRef<bool(const MemberConfig&)> has_write) const;
};

}  // namespace ostraca::replication
