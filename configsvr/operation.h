#pragma once

#include <optional>
#include <span>
#include <string>

#include "configsvr/catalog.h"
#include "configsvr/chunk_lists.h"
#include "server/cluster/shard_registry.h"

// A change to the cluster is an operation: a state machine in config.operations that the primary
// of the day takes to its end, whether or not a client still waits.
//
//   1. It is recorded with a fence time.
//   2. Shards *prepare*. This is the only step that can fail.
//   3. The catalog *commits* the change, or after a failure the old state, under a version above
//      the fence.
//   4. That is *published* to the shards, which unfreezes them and shuts out late requests.
//   5. The record is erased.
namespace ostraca::configsvr {

// What operations work on. Thread-safe.
struct Cluster {
  // Throws Error(ShardNotFound).
  cluster::ReplicaSetClient& shard(std::string_view name);

  // Sends one of shard/migration/messages.h to a shard's primary, and decodes the reply.
  template <class Message>
  auto ask(std::string_view name, const Message& message,
           cluster::Retry retry = cluster::Retry::kAlways) {
    [[maybe_unused]] const Document reply = shard(name).run(message.encode(), retry);
    if constexpr (requires { typename Message::Reply; }) return Message::Reply::decode(reply);
  }

  CatalogView catalog() const { return CatalogView(engine); }

  shard::Engine& engine;
  net::Loop& loop;
  cluster::ShardRegistry registry;
  ChunkLists chunk_lists{};
};

struct Operation;

struct OperationKind {
  std::string_view name;
  bool logged = true;  // In config.changelog, under that name.
  // Gives Operation::prepared. Without one, the operation is recorded and committed in one step.
  Document (*prepare)(Cluster&, const Operation&) = nullptr;
  // Whether a new primary prepares again; otherwise it fails the operation.
  bool prepare_repeatable = true;
  // Inside a Writer step, after a failure as well.
  void (*commit)(CatalogEdit&, const CatalogView&, const Operation&) = nullptr;
  // Repeated until it succeeds. May be null.
  void (*publish)(Cluster&, const Operation&) = nullptr;
};

struct Operation {
  const OperationKind* kind = nullptr;
  std::string name;                 // What it has locked: see NameLocks.
  Document details;                 // Its kind's own.
  std::vector<std::string> shards;  // If it has locked the name for these only.
  ClusterTime fence;

  // Set for the commit.
  std::optional<ClusterTime> version;
  Document prepared;
  std::optional<Error> failure;

  Namespace ns() const { return Namespace::parse(name); }

  std::string id() const;  // Of its record.
  Document encode() const;
  static Operation decode(DocumentView stored, std::span<const OperationKind* const> kinds);
  Document changelog_entry() const;
};

}  // namespace ostraca::configsvr
