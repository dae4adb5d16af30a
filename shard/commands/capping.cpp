// The members of LocalData that make a capped collection of another.

#include "shard/commands/collection_options.h"
#include "shard/commands/data_service.h"
#include "shard/commands/definitions.h"
#include "shard/commands/routing.h"
#include "shard/index/capped.h"
#include "shard/index/documents.h"
#include "shard/planner/records.h"

namespace ostraca::shard {
namespace {

std::int64_t size_asked_for(const Arguments& args) {
  const std::int64_t bytes = args.integer("size");
  if (bytes > kMaxCappedBytes) fail(ErrorCode::kBadValue, "size is at most {}", kMaxCappedBytes);
  return bytes;
}

const Collection& open_source(Writer& writer, const Context& context, const Namespace& name) {
  const CatalogEntry& entry = open_routed(writer, context, name);
  if (entry.tracked()) {
    fail(ErrorCode::kIllegalOperation, "{} is sharded or has been moved, and so cannot be capped",
         name.full());
  }
  if (entry.require_collection(name).series) {
    fail(ErrorCode::kCommandNotSupportedOnView, "The time series {} cannot be capped", name.full());
  }
  return *entry.collection;
}

void require_same(const CatalogEntry& entry, const Namespace& name, const Uuid& uuid) {
  if (entry.uuid() == uuid) return;
  fail(ErrorCode::kQueryPlanKilled, "{} was dropped or renamed meanwhile", name.full());
}

}  // namespace

// The records stay where they are, so writers need not wait for a copy.
Document LocalData::convert_to_capped(Context& context, const Arguments& args) {
  const Namespace name = args.collection();
  const std::int64_t bytes = size_asked_for(args);
  refuse_catalog(context, name.database());
  if (name.collection().starts_with("system.")) {
    fail(ErrorCode::kBadValue, "The system collection {} cannot be capped", name.full());
  }
  const Uuid uuid = Uuid::generate();
  Writer writer(engine_, context.last_write);
  writer.run([&] {
    Collection collection = open_source(writer, context, name);
    if (collection.is_clustered()) unsupported("convertToCapped of a clustered collection");
    collection.uuid = uuid;
    collection.options = capped_options(collection.options, bytes);
    collection.indexes.erase(collection.indexes.begin() + 1, collection.indexes.end());
    if (!collection.is_capped()) collection.cap_table = writer.new_table();
    writer.events().add_drop(writer.open(name));
    writer.events().add_definition({.database = writer.open(name).database}, collection);
    writer.copy_collection(std::move(collection));
  });
  for (bool more = true; more;) {
    writer.run([&] {
      require_same(writer.open(name), name, uuid);
      CappedSize size(writer, name);
      more = size.trim();
      size.save();
    });
  }
  return {};
}

Document LocalData::clone_as_capped(Context& context, const Arguments& args) {
  const Namespace from = args.collection();
  const Namespace to(args.database(), args.string("toCollection"));
  const std::int64_t bytes = size_asked_for(args);
  const Uuid uuid = Uuid::generate();
  std::optional<RecordStream> records;
  Writer writer(engine_, context.last_write);
  writer.run([&] {
    const Document options = capped_options(open_source(writer, context, from).options, bytes);
    if (open_beside_routed(writer, context, to).collection) {
      fail(ErrorCode::kNamespaceExists, "The target {} already exists", to.full());
    }
    writer.set_collection(writer.new_collection(to, options, uuid));
    records = find_records(writer.snapshot(), writer.open(from).collection, {});
  });
  for (std::span<const Record> batch; !(batch = records->next()).empty();) {
    writer.run(batch.size(), [&](std::size_t at) {
      require_same(writer.open(to), to, uuid);
      insert_document(writer, to, batch[at].document, Origin::kClient);
    });
  }
  return {};
}

}  // namespace ostraca::shard
