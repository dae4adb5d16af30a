#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/cluster/config_messages.h"
#include "shard/catalog/catalog.h"
#include "shard/migration/messages.h"

// The commands that copy whole collections, to reshard or move them, and that put the copies in
// their place. They follow the rules of messages.h, and a database's version counts as that of each
// of its collections. All but CopyCollection and PullCopy may be repeated.
namespace ostraca::shard {

// What a shard's own catalog says.
struct TakeInventory {
  static constexpr std::string_view kName = "_takeInventory";

  struct Item {
    CatalogEntry entry;  // With a collection, and perhaps a placement.
    std::int64_t documents = 0;
  };

  struct Reply {
    DatabasePlacement database;
    std::vector<Item> collections;
    std::vector<View> views;

    const Item* find(const Namespace& ns) const;  // Null if there is none.

    Document encode() const;
    static Reply decode(DocumentView reply);
  };

  std::string database;
  std::string collection;  // Empty for all of them, and the views.

  Document encode() const;
  static TakeInventory decode(DocumentView command);
};

// The bounds that a key gives to documents chosen at random.
struct SampleKeys {
  static constexpr std::string_view kName = "_sampleKeys";

  struct Reply {
    std::vector<Document> bounds;

    Document encode() const;
    static Reply decode(DocumentView reply);
  };

  Namespace ns;
  Document key;
  std::int64_t one_in = 1;

  Document encode() const;
  static SampleKeys decode(DocumentView command);
};

// The documents of a collection that one recipient is to have.
struct Share {
  Namespace ns;
  Uuid source;
  std::string recipient;
  Document key;  // Empty for all the documents.
  cluster::KeyRanges ranges;

  Document encode() const;
  static Share decode(DocumentView document);
};

// One step of a recipient's work on its copy, which has the name_of_copy(). After a failure, only
// kBegin may follow, and under a new fence.
struct CopyCollection {
  static constexpr std::string_view kName = "_copyCollection";

  enum class Step : std::uint8_t {
    kBegin,   // Starts anew from an empty copy, and goes on as kClone.
    kClone,   // Copies for a moment.
    kCatchUp  // Once it is cloned: brings the copy to the donors' present state.
  };

  struct Reply {
    std::int64_t changes = 0;
    bool cloned = true;

    Document encode() const;
    static Reply decode(DocumentView reply);
  };

  Share share;
  Definition definition;
  std::vector<cluster::ShardEntry> donors;
  std::int64_t recipients = 1;  // This and the client's command are for reports of progress.
  Document command;
  ClusterTime fence;
  Step step = Step::kBegin;

  Document encode() const;
  static CopyCollection decode(DocumentView command);
};

// From a recipient to a donor.
struct PullCopy {
  static constexpr std::string_view kName = "_pullCopy";
  static constexpr std::string_view kDocuments = "documents";

  enum class Step : std::uint8_t {
    kOpen,   // The reply has the number of the donor's documents. The others give PullRange::Reply.
    kRound,  // The first batch of the next round.
    kBatch
  };

  Share share;
  ClusterTime fence;
  Step step = Step::kOpen;
  std::optional<ClusterTime> time;  // Of the round's snapshot; the latest if it is empty.

  Document encode() const;
  static PullCopy decode(DocumentView command);
};

// Retires this shard's part of a collection, and puts its copy there unless the placement has no
// key. It ends the freeze.
struct SwitchCollection {
  static constexpr std::string_view kName = "_switchCollection";

  SetCollectionPlacement placement;
  Document event;  // The operationDescription, for change streams.

  Document encode() const;
  static SwitchCollection decode(DocumentView command);
};

// The primary shard stops being that until the next SwitchDatabase, so routers find it stale and
// keep trying. Once it has answered, no write to an unsharded collection can follow.
struct SuspendDatabase {
  static constexpr std::string_view kName = "_suspendDatabase";

  std::string name;
  ClusterTime fence;

  Document encode() const;
  static SuspendDatabase decode(DocumentView command);
};

struct SwitchDatabase {
  static constexpr std::string_view kName = "_switchDatabase";

  std::string name;
  ClusterTime version;
  bool primary = false;
  // For the new primary shard: the collections whose copies it is to adopt, and the views.
  std::vector<std::string> collections;
  std::vector<Document> views;
  bool release = false;  // For the old one: it retires its own.

  Document encode() const;
  static SwitchDatabase decode(DocumentView command);
};

// Drops what is left of the copying, once the version that ends it has been published.
struct DiscardCopies {
  static constexpr std::string_view kName = "_discardCopies";

  std::string database;
  std::string collection;  // Empty for all.
  ClusterTime version;

  bool covers(const Namespace& ns) const {
    return ns.database() == database && (collection.empty() || ns.collection() == collection);
  }

  Document encode() const;
  static DiscardCopies decode(DocumentView command);
};

}  // namespace ostraca::shard
