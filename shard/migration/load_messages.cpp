#include "shard/migration/load_messages.h"

#include "proto/fields.h"

namespace ostraca::shard {

Document ReportLoad::encode() const {
  return {{kName, 1}, {"ns", ns ? Value(ns->full()) : Value()}, {"$db", "admin"}};
}

ReportLoad ReportLoad::decode(DocumentView command) {
  const Fields fields(command, kName);
  if (!fields.has("ns")) return {};
  return {Namespace::parse(fields.string("ns"))};
}

Document ReportLoad::Reply::encode() const {
  Builder out;
  out.open_array("collections");
  for (const CollectionLoad& load : collections) {
    out.push_document().add("ns", load.ns.full()).add("version", load.version);
    out.add("bytes", load.bytes).add("heat", load.heat).open_array("touched");
    for (const Document& bound : load.touched) out.push(bound);
    out.close().close();
  }
  return out.close().finish();
}

ReportLoad::Reply ReportLoad::Reply::decode(DocumentView reply) {
  Reply decoded;
  for (const DocumentView listed : Fields(reply, kName).documents("collections")) {
    const Fields fields(listed, kName);
    const std::vector<DocumentView> touched = fields.documents("touched");
    decoded.collections.push_back({.ns = Namespace::parse(fields.string("ns")),
                                   .version = fields.time("version"),
                                   .bytes = fields.integer("bytes"),
                                   .heat = fields.integer("heat"),
                                   .touched = {touched.begin(), touched.end()}});
  }
  return decoded;
}

Document MeasureRange::encode() const {
  return {{kName, ns.full()},      {"min", Binary{range.min}}, {"max", Binary{range.max}},
          {"maxBytes", max_bytes}, {"fromTop", from_top},      {"$db", "admin"}};
}

MeasureRange MeasureRange::decode(DocumentView command) {
  const Fields fields(command, kName);
  const auto key = [&fields](std::string_view name) {
    return std::string(fields.required(name, Type::kBinary).bytes());
  };
  return {.ns = Namespace::parse(fields.string(kName)),
          .range = {key("min"), key("max")},
          .max_bytes = fields.integer("maxBytes"),
          .from_top = fields.flag("fromTop")};
}

Document MeasureRange::Reply::encode() const { return {{"bound", bound}, {"bytes", bytes}}; }

MeasureRange::Reply MeasureRange::Reply::decode(DocumentView reply) {
  const Fields fields(reply, kName);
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
