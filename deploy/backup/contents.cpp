#include "deploy/backup/contents.h"

#include <algorithm>

#include "deploy/backup/progress.h"
#include "proto/compare.h"
#include "proto/error.h"
#include "proto/fields.h"

namespace ostraca::deploy {
namespace {

Document encode(const SavedCollection& collection) {
  Builder out;
  out.add("collection", collection.name.full()).add("options", collection.options);
  out.open_array("indexes");
  for (const Document& index : collection.indexes) out.push(index);
  out.close().open_array("parts");
  for (const auto& [shard, file, extent] : collection.parts) {
    out.push_document().add("shard", shard).add("file", file).add("offset", extent.offset);
    out.add("bytes", extent.bytes).add("documents", extent.documents).close();
  }
  return out.close().finish();
}

SavedCollection decode_collection(const Fields& fields) {
  SavedCollection collection{Namespace::parse(fields.string("collection")),
                             Document(fields.document("options"))};
  for (const DocumentView index : fields.documents("indexes")) {
    collection.indexes.emplace_back(index);
  }
  for (const DocumentView stored : fields.documents("parts")) {
    const Fields part(stored, "part");
    collection.parts.push_back(
        {std::string(part.string("shard")),
         part.integer("file"),
         {part.integer("offset"), part.integer("bytes"), part.integer("documents")}});
  }
  return collection;
}

// The manifest has no checksum of its own, so this is what shows that it lists every file.
void require_listed(const Contents& contents, const Manifest& manifest, const std::string& folder) {
  std::map<std::int64_t, std::int64_t> unaccounted;  // Documents, by file.
  for (std::int64_t i = 0; i < std::ssize(manifest.data); ++i) {
    unaccounted[i] = manifest.data[i].documents;
  }
  bool known = true;
  for (const SavedCollection& collection : contents.collections) {
    for (const Part& part : collection.parts) {
      known = known && unaccounted.contains(part.file);
      unaccounted[part.file] -= part.extent.documents;
    }
  }
  if (known && std::ranges::all_of(unaccounted, [](auto file) { return file.second == 0; })) return;
  fail_damaged(folder, "its manifest does not list the files that hold its collections");
}

}  // namespace

bool SavedCollection::holds_logins() const {
  return name.full() == "admin.system.users" || name.full() == "admin.system.roles";
}

bool has_index(const std::vector<Document>& indexes, Value name) {
  return std::ranges::any_of(
      indexes, [name](const Document& index) { return index["name"].identical(name); });
}

const std::vector<Document>& Contents::rows(std::string_view table) const {
  static const std::vector<Document> none;
  const auto found = config.find(table);
  return found == config.end() ? none : found->second;
}

std::map<Uuid, std::vector<cluster::ChunkEntry>> Contents::chunks() const {
  using cluster::ChunkEntry;
  std::vector<ChunkEntry> all = entries<ChunkEntry>("chunks");
  std::ranges::sort(all, [](const ChunkEntry& left, const ChunkEntry& right) {
    return compare(left.min, right.min) < 0;
  });
  std::map<Uuid, std::vector<ChunkEntry>> by_collection;
  for (ChunkEntry& chunk : all) by_collection[chunk.uuid].push_back(std::move(chunk));
  return by_collection;
}

std::int64_t Contents::count_documents() const {
  std::int64_t count = 0;
  for (const SavedCollection& collection : collections) {
    for (const Part& part : collection.parts) count += part.extent.documents;
  }
  return count;
}

std::string Contents::describe() const {
  const std::int64_t views = std::ranges::count_if(collections, &SavedCollection::is_view);
  const std::int64_t shards = std::ssize(rows("shards"));
  return fmt::format("{} and {} on {}", count_of(std::ssize(collections) - views, "collection"),
                     count_of(views, "view"),
                     shards == 0 ? "one replica set" : count_of(shards, "shard"));
}

FileSummary Contents::save(const std::string& folder) const {
  BlockWriter file(folder, "contents.bson.zst");
  for (const auto& [table, documents] : config) {
    for (const Document& row : documents) file.add(Document{{"config", table}, {"row", row}});
  }
  for (const SavedCollection& collection : collections) file.add(encode(collection));
  return file.close();
}

Contents Contents::load(const std::string& folder, const Manifest& manifest) {
  Contents contents;
  verify_file(folder, manifest.contents, [&contents](std::span<const DocumentView> records) {
    for (const DocumentView record : records) {
      const Fields fields(record, "contents");
      if (fields.has("config")) {
        contents.config[std::string(fields.string("config"))].emplace_back(fields.document("row"));
      } else {
        contents.collections.push_back(decode_collection(fields));
      }
    }
  });
  require_listed(contents, manifest, folder);
  return contents;
}

}  // namespace ostraca::deploy
