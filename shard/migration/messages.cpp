#include "shard/migration/messages.h"

#include "proto/error.h"
#include "proto/fields.h"

namespace ostraca::shard {
namespace {

using cluster::KeyRange;
using cluster::KeyRanges;

// A request about one collection.
class Request : public Fields {
 public:
  Request(DocumentView command, std::string_view name) : Fields(command, name), name_(name) {}

  Namespace ns() const { return Namespace::parse(string(name_)); }
  std::string_view binary(std::string_view name) const {
    return required(name, Type::kBinary).bytes();
  }
  KeyRange range() const { return {std::string(binary("min")), std::string(binary("max"))}; }

 private:
  std::string_view name_;
};

Builder start(std::string_view name, const Namespace& ns) {
  Builder out;
  out.add(name, ns.full()).add("$db", "admin");
  return out;
}

Builder start(std::string_view name, const Namespace& ns, const KeyRange& range) {
  Builder out = start(name, ns);
  out.add("min", Binary{range.min}).add("max", Binary{range.max});
  return out;
}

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
  const Fields fields(document, "definition");
  Definition decoded{.uuid = fields.uuid("uuid"), .options = Document(fields.document("options"))};
  for (const DocumentView spec : fields.documents("indexes")) decoded.indexes.emplace_back(spec);
  for (const DocumentView spec : fields.documents("rollups")) decoded.rollups.emplace_back(spec);
  return decoded;
}

Document JoinCluster::encode() const {
  return {{kName, shard},
          {"clusterId", cluster_id},
          {"configServers", config_servers},
          {"$db", "admin"}};
}

JoinCluster JoinCluster::decode(DocumentView command) {
  const Fields fields(command, kName);
  return {.shard = std::string(fields.string(kName)),
          .cluster_id = fields.required("clusterId", Type::kObjectId).as_object_id(),
          .config_servers = std::string(fields.string("configServers"))};
}

Document SetDatabasePlacement::encode() const {
  return {{kName, name}, {"version", version}, {"primary", primary}, {"$db", "admin"}};
}

SetDatabasePlacement SetDatabasePlacement::decode(DocumentView command) {
  const Fields fields(command, kName);
  require_valid_database_name(fields.string(kName));
  return {std::string(fields.string(kName)), fields.time("version"), fields.flag("primary")};
}

Document SetCollectionPlacement::encode() const {
  Builder out = start(kName, ns);
  out.add("version", version).add("key", key).add("owned", Binary{owned.encode()});
  out.add("unsplittable", unsplittable);
  if (definition) out.add("definition", definition->encode());
  if (kept_indexes) add_array(out, "keptIndexes", *kept_indexes);
  return out.finish();
}

SetCollectionPlacement SetCollectionPlacement::decode(DocumentView command) {
  const Request request(command, kName);
  SetCollectionPlacement decoded{.ns = request.ns(),
                                 .version = request.time("version"),
                                 .key = Document(request.document("key")),
                                 .unsplittable = request.flag("unsplittable"),
                                 .owned = KeyRanges::decode(request.binary("owned")),
                                 .definition = optional_definition(request)};
  if (request.has("keptIndexes")) {
    const std::vector<std::string_view> names = request.strings("keptIndexes");
    decoded.kept_indexes.emplace(names.begin(), names.end());
  }
  return decoded;
}

Document Freeze::encode() const {
  return start(kName, ns).add("fence", fence).add("rename", rename).finish();
}

Freeze Freeze::decode(DocumentView command) {
  const Request request(command, kName);
  return {request.ns(), request.time("fence"), Document(request.document("rename"))};
}

Document FinishRename::encode() const {
  return start(kName, ns).add("uuid", uuid).add("to", to.full()).add("version", version).finish();
}

FinishRename FinishRename::decode(DocumentView command) {
  const Request request(command, kName);
  return {request.ns(), request.uuid("uuid"), Namespace::parse(request.string("to")),
          request.time("version")};
}

Document DescribeCollection::encode() const { return start(kName, ns).finish(); }

DescribeCollection DescribeCollection::decode(DocumentView command) {
  return {Request(command, kName).ns()};
}

Document DescribeCollection::Reply::encode() const {
  Builder out;
  if (definition) out.add("definition", definition->encode());
  return out.add("empty", empty).add("sharded", sharded).finish();
}

DescribeCollection::Reply DescribeCollection::Reply::decode(DocumentView reply) {
  const Fields fields(reply, kName);
  return {optional_definition(fields), fields.flag("empty"), fields.flag("sharded")};
}

Document PrepareSharding::encode() const {
  return start(kName, ns)
      .add("fence", fence)
      .add("key", key)
      .add("unique", unique)
      .add("timeseries", time_series)
      .finish();
}

PrepareSharding PrepareSharding::decode(DocumentView command) {
  const Request request(command, kName);
  return {.ns = request.ns(),
          .fence = request.time("fence"),
          .key = Document(request.document("key")),
          .unique = request.flag("unique"),
          .time_series = Document(request.document_or_empty("timeseries"))};
}

Document ChangeIndexes::encode() const {
  return start(kName, ns).add("fence", fence).add("command", command).finish();
}

ChangeIndexes ChangeIndexes::decode(DocumentView command) {
  const Request request(command, kName);
  return {request.ns(), request.time("fence"), Document(request.document("command"))};
}

Document ChangeIndexes::Reply::encode() const { return {{"reply", reply}}; }

ChangeIndexes::Reply ChangeIndexes::Reply::decode(DocumentView reply) {
  return {Document(Fields(reply, kName).document("reply"))};
}

Document FindMedian::encode() const { return start(kName, ns, range).finish(); }

FindMedian FindMedian::decode(DocumentView command) {
  const Request request(command, kName);
  return {request.ns(), request.range()};
}

Document FindMedian::Reply::encode() const { return {{"bound", bound}}; }

FindMedian::Reply FindMedian::Reply::decode(DocumentView reply) {
  return {Document(Fields(reply, kName).document("bound"))};
}

Document DeleteOrphans::encode() const { return start(kName, ns).finish(); }

DeleteOrphans DeleteOrphans::decode(DocumentView command) { return {Request(command, kName).ns()}; }

Document ReceiveRange::encode() const {
  Builder out = start(kName, ns, range);
  out.add("fence", fence).add("key", key).add("definition", definition.encode());
  return out.add("donor", donor).finish();
}

ReceiveRange ReceiveRange::decode(DocumentView command) {
  const Request request(command, kName);
  return {.ns = request.ns(),
          .fence = request.time("fence"),
          .range = request.range(),
          .key = Document(request.document("key")),
          .definition = Definition::decode(request.document("definition")),
          .donor = std::string(request.string("donor"))};
}

Document PullRange::encode() const {
  return start(kName, ns, range).add("fence", fence).add("batch", batch).finish();
}

PullRange PullRange::decode(DocumentView command) {
  const Request request(command, kName);
  return {request.ns(), request.time("fence"), request.range(), request.integer("batch")};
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
  const Fields fields(reply, kName);
  const std::int64_t end = fields.integer("end");
  if (end < 0 || end > static_cast<std::int64_t>(End::kTransfer)) {
    fail(ErrorCode::kProtocolError, "a batch of a range has the unknown end {}", end);
  }
  Reply decoded{.documents = fields.documents("documents"), .end = static_cast<End>(end)};
  for (const Element& id : fields.array("deletedIds")) decoded.deleted_ids.push_back(id.value);
  for (const Element& piece : fields.array("outcomes")) {
    decoded.outcomes.push_back(piece.value.bytes());
  }
  return decoded;
}

}  // namespace ostraca::shard
