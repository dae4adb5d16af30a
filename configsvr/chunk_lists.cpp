#include "configsvr/chunk_lists.h"

#include "server/cluster/shard_key.h"

namespace ostraca::configsvr {
namespace {

constexpr std::size_t kLeastKeptChunks = 256;

}  // namespace

void ChunkLists::visit(const CatalogView& view, const CollectionEntry& collection,
                       FunctionRef<void(const ChunkList&)> use) {
  std::shared_ptr<Kept> list;
  {
    const std::lock_guard lock(mutex_);
    const auto found = kept_.find(collection.uuid);
    if (found != kept_.end() && equal(found->second->key, collection.key)) list = found->second;
  }
  const bool is_new = list == nullptr;
  if (is_new) list.reset(new Kept{.ns = collection.ns, .key = collection.key});

  const std::lock_guard list_lock(list->mutex);
  const cluster::ShardKey key(collection.key);
  const Document changed{{"uuid", collection.uuid}, {"lastmod", Document{{"$gt", list->lastmod}}}};
  // Whatever a change leaves of an old chunk is a new one, so new chunks cover old ones wholly.
  view.scan(Table::kChunks, changed, Document{{"lastmod", 1}}, [&](DocumentView document) {
    ChunkEntry chunk = ChunkEntry::decode(document);
    cluster::KeyRange range = key.range_of(chunk.min, chunk.max);
    if (range.empty()) fail(ErrorCode::kProtocolError, "The catalog holds an empty chunk");
    list->lastmod = chunk.lastmod;
    list->chunks.erase(list->chunks.lower_bound(range.min), list->chunks.lower_bound(range.max));
    list->chunks.emplace(std::move(range.min), std::move(chunk));
    return true;
  });
  if (is_new && list->chunks.size() >= kLeastKeptChunks) {
    const std::lock_guard lock(mutex_);
    kept_[collection.uuid] = list;
  }
  use(list->chunks);
}

void ChunkLists::forget_dropped(const CatalogView& view) {
  std::unique_lock lock(mutex_);
  const auto lists = kept_;
  lock.unlock();
  for (const auto& [uuid, list] : lists) {
    const std::optional<CollectionEntry> collection = view.collection(list->ns);
    if (collection && collection->uuid == uuid) continue;
    const std::lock_guard erasing(mutex_);
    kept_.erase(uuid);
  }
}

}  // namespace ostraca::configsvr
