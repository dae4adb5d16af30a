#include "shard/migration/messages.h"

#include "shard/migration/message_fields.h"

namespace ostraca::shard {
namespace {

std::optional<Definition> optional_definition(const Fields& fields) {
  if (!fields.has("definition")) return std::nullopt;
  return Definition::decode(fields.document("definition"));
}

}  // namespace

std::vector<std::string> Definition::index_names() const {
  std::vector<std::string> names;
  names.reserve(indexes.size());
  for (const Document& spec : indexes) names.emplace_back(Fields(spec, "index").string("name"));
  return names;
}

Document Definition::encode() const {
  Builder out;
  out.add("uuid", uuid).add("options", options);
  add_array(out, "indexes", indexes);
  add_array(out, "rollups", rollups);
  return out.finish();
}

Definition Definition::decode(DocumentView document) {
  const MessageFields fields(document, "definition");
  return {fields.uuid("uuid"), Document(fields.document("options")),
          fields.owned_documents("indexes"), fields.owned_documents("rollups")};
}

Document JoinCluster::encode() const {
  return {{kName, shard},
          {"clusterId", cluster_id},
          {"configServers", config_servers},
          {"$db", "admin"}};
}

JoinCluster JoinCluster::decode(DocumentView command) {
  const MessageFields fields(command, kName);
  return {.shard = std::string(fields.string(kName)),
          .cluster_id = fields.required("clusterId", Type::kObjectId).as_object_id(),
          .config_servers = std::string(fields.string("configServers"))};
}

Document SetDatabasePlacement::encode() const {
  return {{kName, name}, {"version", version}, {"primary", primary}, {"$db", "admin"}};
}

SetDatabasePlacement SetDatabasePlacement::decode(DocumentView command) {
  const MessageFields fields(command, kName);
  return {fields.database(), fields.time("version"), fields.flag("primary")};
}

Document SetCollectionPlacement::encode() const {
  Builder out = start_request(kName, ns);
  out.add("version", version).add("key", key).add("owned", Binary{owned.encode()});
  out.add("unsplittable", unsplittable);
  if (definition) out.add("definition", definition->encode());
  if (kept_indexes) add_array(out, "keptIndexes", *kept_indexes);
  return out.finish();
}

SetCollectionPlacement SetCollectionPlacement::decode(DocumentView command) {
  const MessageFields fields(command, kName);
  SetCollectionPlacement decoded{.ns = fields.ns(),
                                 .version = fields.time("version"),
                                 .key = Document(fields.document("key")),
                                 .unsplittable = fields.flag("unsplittable"),
                                 .owned = cluster::KeyRanges::decode(fields.binary("owned")),
                                 .definition = optional_definition(fields)};
  if (fields.has("keptIndexes")) decoded.kept_indexes = fields.owned_strings("keptIndexes");
  return decoded;
}

Document Freeze::encode() const {
  return start_request(kName, ns).add("fence", fence).add("rename", rename).finish();
}

Freeze Freeze::decode(DocumentView command) {
  const MessageFields fields(command, kName);
  return {fields.ns(), fields.time("fence"), Document(fields.document("rename"))};
}

Document FinishRename::encode() const {
  return start_request(kName, ns)
      .add("uuid", uuid)
      .add("to", to.full())
      .add("version", version)
      .finish();
}

FinishRename FinishRename::decode(DocumentView command) {
  const MessageFields fields(command, kName);
  return {fields.ns(), fields.uuid("uuid"), Namespace::parse(fields.string("to")),
          fields.time("version")};
}

Document DescribeCollection::encode() const { return start_request(kName, ns).finish(); }

DescribeCollection DescribeCollection::decode(DocumentView command) {
  return {MessageFields(command, kName).ns()};
}

Document DescribeCollection::Reply::encode() const {
  Builder out;
  if (definition) out.add("definition", definition->encode());
  return out.add("empty", empty).add("sharded", sharded).finish();
}

DescribeCollection::Reply DescribeCollection::Reply::decode(DocumentView reply) {
  const MessageFields fields(reply, kName);
  return {optional_definition(fields), fields.flag("empty"), fields.flag("sharded")};
}

Document PrepareSharding::encode() const {
  return start_request(kName, ns)
      .add("fence", fence)
      .add("key", key)
      .add("unique", unique)
      .add("timeseries", time_series)
      .finish();
}

PrepareSharding PrepareSharding::decode(DocumentView command) {
  const MessageFields fields(command, kName);
  return {.ns = fields.ns(),
          .fence = fields.time("fence"),
          .key = Document(fields.document("key")),
          .unique = fields.flag("unique"),
          .time_series = Document(fields.document_or_empty("timeseries"))};
}

Document ChangeIndexes::encode() const {
  return start_request(kName, ns).add("fence", fence).add("command", command).finish();
}

ChangeIndexes ChangeIndexes::decode(DocumentView command) {
  const MessageFields fields(command, kName);
  return {fields.ns(), fields.time("fence"), Document(fields.document("command"))};
}

Document ChangeIndexes::Reply::encode() const { return {{"reply", reply}}; }

ChangeIndexes::Reply ChangeIndexes::Reply::decode(DocumentView reply) {
  return {Document(Fields(reply, kName).document("reply"))};
}

Document FindMedian::encode() const { return start_request(kName, ns, range).finish(); }

FindMedian FindMedian::decode(DocumentView command) {
  const MessageFields fields(command, kName);
  return {fields.ns(), fields.range()};
}

Document FindMedian::Reply::encode() const { return {{"bound", bound}}; }

FindMedian::Reply FindMedian::Reply::decode(DocumentView reply) {
  return {Document(Fields(reply, kName).document("bound"))};
}

Document DeleteOrphans::encode() const { return start_request(kName, ns).finish(); }

DeleteOrphans DeleteOrphans::decode(DocumentView command) {
  return {MessageFields(command, kName).ns()};
}

Document ReceiveRange::encode() const {
  Builder out = start_request(kName, ns, range);
  out.add("fence", fence).add("key", key).add("definition", definition.encode());
  return out.add("donor", donor).finish();
}

ReceiveRange ReceiveRange::decode(DocumentView command) {
  const MessageFields fields(command, kName);
  return {.ns = fields.ns(),
          .fence = fields.time("fence"),
          .range = fields.range(),
          .key = Document(fields.document("key")),
          .definition = Definition::decode(fields.document("definition")),
          .donor = std::string(fields.string("donor"))};
}

Document PullRange::encode() const {
  return start_request(kName, ns, range).add("fence", fence).add("batch", batch).finish();
}

PullRange PullRange::decode(DocumentView command) {
  const MessageFields fields(command, kName);
  return {fields.ns(), fields.time("fence"), fields.range(), fields.integer("batch")};
}

Document PullRange::Reply::encode() const {
  Builder out;
  add_array(out, "deletedIds", deleted_ids);
  add_array(out, "documents", documents);
  out.open_array("outcomes");
  for (const std::string_view piece : outcomes) out.push(Binary{piece});
  return out.close().add("end", static_cast<std::int32_t>(end)).finish();
}

PullRange::Reply PullRange::Reply::decode(DocumentView reply) {
  const MessageFields fields(reply, kName);
  Reply decoded{.documents = fields.documents("documents"),
                .end = fields.choice("end", End::kTransfer)};
  for (const Element& id : fields.array("deletedIds")) decoded.deleted_ids.push_back(id.value);
  for (const Element& piece : fields.array("outcomes")) {
    decoded.outcomes.push_back(piece.value.bytes());
  }
  return decoded;
}

}  // namespace ostraca::shard
