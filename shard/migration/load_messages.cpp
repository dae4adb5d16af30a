#include "shard/migration/load_messages.h"

#include "shard/migration/message_fields.h"
#include "shard/migration/messages.h"

namespace ostraca::shard {

Document ReportLoad::encode() const {
  return {{kName, 1}, {"ns", ns ? Value(ns->full()) : Value()}, {"$db", "admin"}};
}

ReportLoad ReportLoad::decode(DocumentView command) {
  const MessageFields fields(command, kName);
  if (!fields.has("ns")) return {};
  return {Namespace::parse(fields.string("ns"))};
}

Document ReportLoad::Reply::encode() const {
  Builder out;
  out.open_array("collections");
  for (const CollectionLoad& load : collections) {
    out.push_document().add("ns", load.ns.full()).add("version", load.version);
    out.add("bytes", load.bytes).add("heat", load.heat);
    add_array(out, "touched", load.touched);
    out.close();
  }
  return out.close().finish();
}

ReportLoad::Reply ReportLoad::Reply::decode(DocumentView reply) {
  Reply decoded;
  for (const DocumentView listed : Fields(reply, kName).documents("collections")) {
    const MessageFields fields(listed, kName);
    decoded.collections.push_back({.ns = Namespace::parse(fields.string("ns")),
                                   .version = fields.time("version"),
                                   .bytes = fields.integer("bytes"),
                                   .heat = fields.integer("heat"),
                                   .touched = fields.owned_documents("touched")});
  }
  return decoded;
}

Document MeasureRange::encode() const {
  return start_request(kName, ns, range)
      .add("maxBytes", max_bytes)
      .add("fromTop", from_top)
      .finish();
}

MeasureRange MeasureRange::decode(DocumentView command) {
  const MessageFields fields(command, kName);
  return {fields.ns(), fields.range(), fields.integer("maxBytes"), fields.flag("fromTop")};
}

Document MeasureRange::Reply::encode() const { return {{"bound", bound}, {"bytes", bytes}}; }

MeasureRange::Reply MeasureRange::Reply::decode(DocumentView reply) {
  const MessageFields fields(reply, kName);
  return {Document(fields.document("bound")), fields.integer("bytes")};
}

Document AwaitsShard::encode() const { return {{kName, shard}, {"$db", "admin"}}; }

AwaitsShard AwaitsShard::decode(DocumentView command) {
  return {std::string(Fields(command, kName).string(kName))};
}

Document AwaitsShard::Reply::encode() const { return {{"awaits", awaits}}; }

AwaitsShard::Reply AwaitsShard::Reply::decode(DocumentView reply) {
  return {Fields(reply, kName).flag("awaits")};
}

Document LeaveCluster::encode() const { return {{kName, cluster_id}, {"$db", "admin"}}; }

LeaveCluster LeaveCluster::decode(DocumentView command) {
  return {Fields(command, kName).required(kName, Type::kObjectId).as_object_id()};
}

}  // namespace ostraca::shard
