#pragma once

#include <optional>
#include <vector>

#include "server/cluster/config_messages.h"
#include "server/cluster/key_ranges.h"
#include "server/commands/context.h"

// How routers and shards run a transaction. A request encodes as a whole command, and a reply
// without "ok". Every request here is safe to repeat.
//
// Time. The router sends ReadClock to every shard and takes the highest answer. A commit is
// acknowledged only once all its shards have applied it, so that time is above every acknowledged
// write on every shard that answered.
//
// Statements. Each goes to the primary with the client's lsid, txnNumber and autocommit, and with
// the time as Route::read_at. Until a shard has answered one, they also carry startTransaction:
// true; afterwards it is left out or overridden with false. A start with a higher Route::attempt
// discards what the shard has of the transaction, which is how a first statement is run again at
// another time. A statement whose reply is lost must not be sent again within its attempt.
// A shard runs a transaction's commands one at a time, and every reply has a ParticipantState. Any
// error or write error but StaleConfig and WouldChangeOwningShard aborts the shard's part; the
// router then aborts the rest.
//
// Ending. abortTransaction goes to every shard, and changes nothing on one that has prepared.
// commitTransaction goes to the shards that only read, where it logs nothing and need not be waited
// for, and to the writing shard if there is just one. If there are several, the first that wrote
// gets CoordinateCommit. That shard is also the one that the recoveryToken names.
//
// Two-phase commit. The coordinator sends PrepareTransaction to the other writers, and then logs
// its own changes and the decision as one write set, whose time is the commit time. It sends
// DecideTransaction, and answers when all have applied that. It logs no abort: a participant that
// hears nothing sends AskDecision, and no record means an abort.
namespace ostraca::cluster {

// {_readClock: 1}. Only a primary that holds its lease answers.
struct ReadClock {
  static constexpr std::string_view kName = "_readClock";

  struct Reply {
    ClusterTime time;  // At or above every write that the shard has acknowledged.

    Document encode() const;
    static Reply decode(DocumentView reply);
  };

  static Document encode();
};

// The field $participant of a shard's reply to a routed statement of a transaction.
struct ParticipantState {
  static constexpr std::string_view kField = "$participant";

  bool wrote = false;  // In this statement or an earlier one.
  // If two replies of one attempt differ in this, a failover has lost changes: abort.
  std::int64_t term = 0;

  Document encode() const;
  // Empty if the shard did not come as far as joining.
  static std::optional<ParticipantState> of_reply(DocumentView reply);
};

// The field $readState of a shard's first reply to a read with Route::report_time. The shards'
// answers are one state if the highest `shared_commit` is not above the lowest `time`. Otherwise
// repeat the read with the highest `time` as Route::read_at. A handover needs no place here, since
// every shard that answers has the router's placement version.
struct ReadState {
  static constexpr std::string_view kField = "$readState";

  ClusterTime time;           // Of the snapshot that the shard reads.
  ClusterTime shared_commit;  // No commit of several shards in that snapshot is above this.

  Document encode() const;
  static ReadState of_reply(DocumentView reply);
};

// The field $owned of a shard's first reply to a read with Route::historic: its part of the
// collection at the time. That is everything if the collection was not sharded.
struct OwnedRanges {
  static constexpr std::string_view kField = "$owned";

  KeyRanges ranges;

  Document as_reply_field() const;
  static OwnedRanges of_reply(DocumentView reply);
};

// {_coordinateCommit: 1, lsid, txnNumber, autocommit: false, coordinator, participants}, to which
// the client's writeConcern may be added. Success means committed and applied everywhere, and
// NoSuchTransaction means aborted. After a retryable error the outcome is unknown.
//
// Without participants it recovers a decision for a router that has only the recoveryToken: it
// commits nothing, and aborts a transaction that is still open on this shard.
struct CoordinateCommit {
  static constexpr std::string_view kName = "_coordinateCommit";

  TransactionId id;
  ShardEntry coordinator;                // The shard that gets this.
  std::vector<ShardEntry> participants;  // The other shards that wrote.

  Document encode() const;
  static CoordinateCommit decode(DocumentView command);
};

// Logs a shard's changes without making them. From then on only the coordinator can end it.
struct PrepareTransaction {
  static constexpr std::string_view kName = "_prepareTransaction";

  struct Reply {
    ClusterTime time;  // The commit time must be above it.

    Document encode() const;
    static Reply decode(DocumentView reply);
  };

  TransactionId id;
  ShardEntry coordinator;
  // The coordinator's. A participant prepares for one term only, so that a later primary cannot
  // commit what an earlier one has called aborted.
  std::int64_t term = 0;

  Document encode() const;
  static PrepareTransaction decode(DocumentView command);
};

// Answered once the decision is applied, or at once if nothing is left to decide.
struct DecideTransaction {
  static constexpr std::string_view kName = "_decideTransaction";

  TransactionId id;
  std::optional<ClusterTime> commit_time;  // Empty for an abort.

  Document encode() const;
  static DecideTransaction decode(DocumentView command);
};

// From a prepared participant to the coordinator, which aborts the transaction if it is still open.
struct AskDecision {
  static constexpr std::string_view kName = "_askDecision";

  struct Reply {
    std::optional<ClusterTime> commit_time;  // Empty for an abort.

    Document encode() const;
    static Reply decode(DocumentView reply);
  };

  TransactionId id;

  Document encode() const;
  static AskDecision decode(DocumentView command);
};

}  // namespace ostraca::cluster
