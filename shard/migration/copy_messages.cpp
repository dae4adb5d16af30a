#include "shard/migration/copy_messages.h"

#include <algorithm>

#include "shard/migration/message_fields.h"

namespace ostraca::shard {

Document TakeInventory::encode() const {
  return start_request(kName, database).add("collection", collection).finish();
}

TakeInventory TakeInventory::decode(DocumentView command) {
  const MessageFields fields(command, kName);
  return {fields.database(), std::string(fields.string("collection"))};
}

// The collections are in the order of their names.
const TakeInventory::Item* TakeInventory::Reply::find(const Namespace& ns) const {
  const auto name = [](const Item& item) -> const Namespace& {
    return item.entry.collection->name;
  };
  const auto found = std::ranges::lower_bound(collections, ns, {}, name);
  return found != collections.end() && name(*found) == ns ? &*found : nullptr;
}

Document TakeInventory::Reply::encode() const {
  Builder out;
  out.add("database", database.encode()).open_array("collections");
  for (const auto& [entry, documents] : collections) {
    out.push_document().add("collection", entry.collection->encode()).add("documents", documents);
    if (entry.placement) out.add("placement", entry.placement->encode());
    out.close();
  }
  out.close().open_array("views");
  for (const View& view : views) out.push(view.encode());
  return out.close().finish();
}

TakeInventory::Reply TakeInventory::Reply::decode(DocumentView reply) {
  const MessageFields fields(reply, kName);
  Reply decoded{.database = DatabasePlacement::decode(fields.document("database"))};
  for (const DocumentView listed : fields.documents("collections")) {
    const Fields item(listed, "collections");
    CatalogEntry entry{
        .collection = std::make_shared<Collection>(Collection::decode(item.document("collection"))),
        .database = decoded.database};
    if (item.has("placement")) {
      entry.placement = std::make_shared<Placement>(Placement::decode(item.document("placement")));
    }
    decoded.collections.push_back({std::move(entry), item.integer("documents")});
  }
  for (const DocumentView view : fields.documents("views"))
    decoded.views.push_back(View::decode(view));
  return decoded;
}

Document SampleKeys::encode() const {
  return start_request(kName, ns).add("key", key).add("oneIn", one_in).finish();
}

SampleKeys SampleKeys::decode(DocumentView command) {
  const MessageFields fields(command, kName);
  return {fields.ns(), Document(fields.document("key")),
          std::max<std::int64_t>(fields.integer("oneIn"), 1)};
}

Document SampleKeys::Reply::encode() const {
  Builder out;
  add_array(out, "bounds", bounds);
  return out.finish();
}

SampleKeys::Reply SampleKeys::Reply::decode(DocumentView reply) {
  return {MessageFields(reply, kName).owned_documents("bounds")};
}

Document Share::encode() const {
  return {{"ns", ns.full()},
          {"source", source},
          {"recipient", recipient},
          {"key", key},
          {"ranges", Binary{ranges.encode()}}};
}

Share Share::decode(DocumentView document) {
  const MessageFields fields(document, "share");
  return {Namespace::parse(fields.string("ns")), fields.uuid("source"),
          std::string(fields.string("recipient")), Document(fields.document("key")),
          cluster::KeyRanges::decode(fields.binary("ranges"))};
}

Document CopyCollection::encode() const {
  Builder out = start_request(kName, share.ns);
  out.add("share", share.encode()).add("definition", definition.encode()).open_array("donors");
  for (const cluster::ShardEntry& donor : donors) out.push(donor.encode());
  out.close().add("recipients", recipients).add("command", command);
  return out.add("fence", fence).add("step", static_cast<std::int32_t>(step)).finish();
}

CopyCollection CopyCollection::decode(DocumentView command) {
  const MessageFields fields(command, kName);
  CopyCollection decoded{.share = Share::decode(fields.document("share")),
                         .definition = Definition::decode(fields.document("definition")),
                         .recipients = std::max<std::int64_t>(fields.integer("recipients"), 1),
                         .command = Document(fields.document("command")),
                         .fence = fields.time("fence"),
                         .step = fields.choice("step", Step::kCatchUp)};
  for (const DocumentView donor : fields.documents("donors")) {
    decoded.donors.push_back(cluster::ShardEntry::decode(donor));
  }
  return decoded;
}

Document CopyCollection::Reply::encode() const {
  return {{"changes", changes}, {"cloned", cloned}};
}

CopyCollection::Reply CopyCollection::Reply::decode(DocumentView reply) {
  const MessageFields fields(reply, kName);
  return {fields.integer("changes"), fields.flag("cloned")};
}

Document PullCopy::encode() const {
  Builder out = start_request(kName, share.ns);
  out.add("share", share.encode()).add("fence", fence).add("step", static_cast<std::int32_t>(step));
  if (time) out.add("time", *time);
  return out.finish();
}

PullCopy PullCopy::decode(DocumentView command) {
  const MessageFields fields(command, kName);
  return {Share::decode(fields.document("share")), fields.time("fence"),
          fields.choice("step", Step::kBatch),
          fields.has("time") ? std::optional(fields.time("time")) : std::nullopt};
}

Document SwitchCollection::encode() const {
  return start_request(kName, placement.ns)
      .add("placement", placement.encode())
      .add("event", event)
      .finish();
}

SwitchCollection SwitchCollection::decode(DocumentView command) {
  const MessageFields fields(command, kName);
  return {SetCollectionPlacement::decode(fields.document("placement")),
          Document(fields.document("event"))};
}

Document SuspendDatabase::encode() const {
  return start_request(kName, name).add("fence", fence).finish();
}

SuspendDatabase SuspendDatabase::decode(DocumentView command) {
  const MessageFields fields(command, kName);
  return {fields.database(), fields.time("fence")};
}

Document SwitchDatabase::encode() const {
  Builder out = start_request(kName, name);
  add_array(out, "collections", collections);
  add_array(out, "views", views);
  return out.add("version", version).add("primary", primary).add("release", release).finish();
}

SwitchDatabase SwitchDatabase::decode(DocumentView command) {
  const MessageFields fields(command, kName);
  return {.name = fields.database(),
          .version = fields.time("version"),
          .primary = fields.flag("primary"),
          .collections = fields.owned_strings("collections"),
          .views = fields.owned_documents("views"),
          .release = fields.flag("release")};
}

Document DiscardCopies::encode() const {
  return start_request(kName, database)
      .add("collection", collection)
      .add("version", version)
      .finish();
}

DiscardCopies DiscardCopies::decode(DocumentView command) {
  const MessageFields fields(command, kName);
  return {fields.database(), std::string(fields.string("collection")), fields.time("version")};
}

}  // namespace ostraca::shard
