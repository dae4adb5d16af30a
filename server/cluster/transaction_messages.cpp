#include "server/cluster/transaction_messages.h"

#include "proto/fields.h"
#include "server/cluster/key_hold_message.h"

namespace ostraca::cluster {
namespace {

// Between shards the id has fields of its own, since the generic ones would make the command a
// statement of the transaction.
Builder begin_request(std::string_view name, const TransactionId& id) {
  Builder out;
  out.add(name, id.session).add("number", static_cast<std::int64_t>(id.number));
  out.add("$db", "admin");
  return out;
}

TransactionId read_id(const Fields& fields, std::string_view name) {
  return {fields.uuid(name), TxnNumber{fields.integer("number")}};
}

Value commit_time_value(const std::optional<ClusterTime>& time) {
  return time ? Value(*time) : Value();
}

std::optional<ClusterTime> read_commit_time(const Fields& fields) {
  return fields.has("commitTime") ? std::optional(fields.time("commitTime")) : std::nullopt;
}

}  // namespace

Document ReadClock::encode() { return {{kName, 1}, {"$db", "admin"}}; }

Document ReadClock::Reply::encode() const { return {{"time", time}}; }

ReadClock::Reply ReadClock::Reply::decode(DocumentView reply) {
  return {Fields(reply, kName).time("time")};
}

Document HoldKeys::encode() const {
  return {{kName, ns.full()},
          {"hold", id},
          {"step", static_cast<std::int32_t>(step)},
          {"version", version},
          {"$db", "admin"}};
}

HoldKeys HoldKeys::decode(DocumentView command) {
  const Fields fields(command, kName);
  return {Namespace::parse(fields.string(kName)), fields.uuid("hold"),
          static_cast<Step>(fields.integer("step")), fields.time("version")};
}

Document ParticipantState::encode() const { return {{"wrote", wrote}, {"term", term}}; }

std::optional<ParticipantState> ParticipantState::of_reply(DocumentView reply) {
  const Value state = Fields(reply, "reply").optional(kField, Type::kDocument);
  if (state.is_missing()) return std::nullopt;
  const Fields fields(state.as_document(), kField);
  return ParticipantState{fields.flag("wrote"), fields.integer("term")};
}

Document ReadState::encode() const { return {{"time", time}, {"sharedCommit", shared_commit}}; }

ReadState ReadState::of_reply(DocumentView reply) {
  const Fields fields(Fields(reply, "reply").document(kField), kField);
  return {fields.time("time"), fields.time("sharedCommit")};
}

Document OwnedRanges::as_reply_field() const { return {{kField, Binary{ranges.encode()}}}; }

OwnedRanges OwnedRanges::of_reply(DocumentView reply) {
  return {KeyRanges::decode(Fields(reply, "reply").required(kField, Type::kBinary).bytes())};
}

Document CoordinateCommit::encode() const {
  Builder out;
  out.add(kName, 1).add("$db", "admin").open_document("lsid").add("id", id.session).close();
  out.add("txnNumber", static_cast<std::int64_t>(id.number)).add("autocommit", false);
  out.add("coordinator", coordinator.encode()).open_array("participants");
  for (const ShardEntry& participant : participants) out.push(participant.encode());
  return out.close().finish();
}

CoordinateCommit CoordinateCommit::decode(DocumentView command) {
  const Fields fields(command, kName);
  CoordinateCommit request{.id = {Fields(fields.document("lsid"), "lsid").uuid("id"),
                                  TxnNumber{fields.integer("txnNumber")}},
                           .coordinator = ShardEntry::decode(fields.document("coordinator"))};
  for (const DocumentView participant : fields.documents("participants")) {
    request.participants.push_back(ShardEntry::decode(participant));
  }
  return request;
}

Document PrepareTransaction::encode() const {
  Builder out = begin_request(kName, id);
  return out.add("coordinator", coordinator.encode()).add("term", term).finish();
}

PrepareTransaction PrepareTransaction::decode(DocumentView command) {
  const Fields fields(command, kName);
  return {read_id(fields, kName), ShardEntry::decode(fields.document("coordinator")),
          fields.integer("term")};
}

Document PrepareTransaction::Reply::encode() const { return {{"time", time}}; }

PrepareTransaction::Reply PrepareTransaction::Reply::decode(DocumentView reply) {
  return {Fields(reply, kName).time("time")};
}

Document DecideTransaction::encode() const {
  return begin_request(kName, id).add("commitTime", commit_time_value(commit_time)).finish();
}

DecideTransaction DecideTransaction::decode(DocumentView command) {
  const Fields fields(command, kName);
  return {read_id(fields, kName), read_commit_time(fields)};
}

Document AskDecision::encode() const { return begin_request(kName, id).finish(); }

AskDecision AskDecision::decode(DocumentView command) {
  return {read_id(Fields(command, kName), kName)};
}

Document AskDecision::Reply::encode() const {
  return {{"commitTime", commit_time_value(commit_time)}};
}

AskDecision::Reply AskDecision::Reply::decode(DocumentView reply) {
  return {read_commit_time(Fields(reply, kName))};
}

}  // namespace ostraca::cluster
