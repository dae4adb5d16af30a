#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "deploy/backup/manifest.h"
#include "proto/namespace.h"
#include "server/cluster/config_messages.h"

namespace ostraca::deploy {

// The documents of a collection that one shard had.
struct Part {
  std::string shard;      // Empty for a replica set by itself.
  std::int64_t file = 0;  // A position in Manifest::data.
  Extent extent;          // Until it is copied, only an estimate of its documents.
};

// A collection of any kind, or a view. Its kind is all in the options, which are `create`'s.
struct SavedCollection {
  Namespace name;
  Document options;
  std::vector<Document> indexes;
  std::vector<Part> parts;

  bool is_view() const { return options.has("viewOn"); }
  bool holds_logins() const;  // Users or roles.
};

bool has_index(const std::vector<Document>& indexes, Value name);

// All of a backup but the documents. It is held in memory, and saved as a file of blocks.
struct Contents {
  // Those of the config database that are saved; a replica set by itself has only the last.
  static constexpr std::string_view kConfigTables[] = {"shards", "databases", "collections",
                                                       "chunks", "tags",      "settings"};

  std::vector<SavedCollection> collections;
  std::map<std::string, std::vector<Document>, std::less<>> config;

  const std::vector<Document>& rows(std::string_view table) const;
  template <class Entry>
  std::vector<Entry> entries(std::string_view table) const {
    std::vector<Entry> decoded;
    for (const Document& row : rows(table)) decoded.push_back(Entry::decode(row));
    return decoded;
  }
  // By the collection's id, in the order of their keys.
  std::map<Uuid, std::vector<cluster::ChunkEntry>> chunks() const;

  std::int64_t count_documents() const;
  std::string describe() const;  // "3 collections and 1 view on 2 shards"

  FileSummary save(const std::string& folder) const;
  static Contents load(const std::string& folder, const Manifest& manifest);  // Verifies its file.
};

}  // namespace ostraca::deploy
