#pragma once

#include <optional>
#include <vector>

#include "configsvr/chunk_layout.h"
#include "configsvr/operation.h"

// The operation that gives a collection a new id, key and chunks: it is copied to its new owners,
// and every shard then switches to the copy under one version.
namespace ostraca::configsvr {

extern const OperationKind kReshardCollection;
extern const OperationKind kUnshardCollection;
extern const OperationKind kMoveCollection;

// The details of all three.
struct Resharding {
  Document command;  // The client's own fields.
  Uuid uuid = Uuid::generate();
  Document key;  // Empty if the collection is to be unsplittable.
  bool unique = false;
  std::vector<LaidChunk> chunks;
  std::vector<Document> zones;  // For config.tags: {tag, min, max}.
  ShardNames donors;
  ShardNames shards;  // All that have the collection before or after; the primary shard first.

  Document encode() const;
  static Resharding decode(DocumentView details);
};

// Of a collection's copy: the same options and indexes, and one for the new key. Throws if the
// indexes rule the key out.
shard::Definition definition_after(const Resharding& resharding, shard::Collection original);

}  // namespace ostraca::configsvr
