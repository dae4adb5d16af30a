#include "shard/migration/switchover.h"

#include <algorithm>
#include <list>

#include "shard/migration/inventory.h"
#include "shard/migration/placements.h"
#include "shard/storage/store.h"
#include "shard/transaction/sequencer.h"
#include "shard/transaction/transaction_table.h"

namespace ostraca::shard {
namespace {

constexpr std::chrono::seconds kDatabaseLullPatience{5};
constexpr std::chrono::milliseconds kTransactionPatience{500};

// Inside a step: change streams hear nothing of what is done while it lives.
class Unheard {
 public:
  explicit Unheard(Writer& writer) : events_(writer.events()), size_(events_.bytes().size()) {}
  ~Unheard() { events_.truncate(size_); }
  Unheard(const Unheard&) = delete;
  Unheard& operator=(const Unheard&) = delete;

 private:
  EventWriter& events_;
  std::size_t size_;
};

ClusterTime latest_version(const CatalogEntry& entry) {
  return std::max(entry.database.version,
                  entry.placement ? entry.placement->version : ClusterTime());
}

void keep_readable(Writer& writer, const Namespace& name) {
  const CatalogEntry& entry = writer.open(name);
  if (!entry.collection) return;
  for (const TableId table : entry.collection->tables())
    writer.put(Store::dropped_table_key(table), "");
}

void retire(Writer& writer, const Namespace& name) {
  if (!writer.open(name).collection) return;
  const Unheard unheard(writer);
  keep_readable(writer, name);
  writer.drop_collection(name);
}

void adopt_copy(Writer& writer, const Namespace& name) {
  const Namespace copy = name_of_copy(name);
  writer.open(copy).require_collection(copy);
  const Unheard unheard(writer);
  keep_readable(writer, name);
  writer.rename_collection(copy, name);
}

std::vector<Namespace> followers_of(const Engine& engine, std::string_view database) {
  std::vector<Namespace> names;
  for (const CatalogEntry& entry : engine.catalog().list(database)) {
    if (follows_database(entry)) names.push_back(entry.collection->name);
  }
  return names;
}

// For a change of a database's placement. The time limit ends any cycle of waits that runs through
// the lulls that it has already.
std::list<Lull> lull_database(Engine& engine, std::string_view database) {
  const net::TimeLimit limit(net::Clock::now() + kDatabaseLullPatience,
                             ErrorCode::kExceededTimeLimit);
  std::list<Lull> lulls;
  for (const Namespace& name : followers_of(engine, database)) lulls.emplace_back(engine, name);
  return lulls;
}

// It includes those that are creating a collection, which the catalog does not list.
void drain_transactions(Engine& engine, std::string_view database) {
  const net::Deadline patience = net::Clock::now() + kTransactionPatience;
  for (const Namespace& name : engine.transaction_gate().names_in_use(database)) {
    if (engine.catalog().find(name).tracked()) continue;
    MultiWriteGate::Closure closure(engine.transaction_gate(), name, std::defer_lock);
    if (closure.wait(patience)) continue;
    engine.transactions().abort_writers(name, "its database is changing shards");
    closure.wait(net::kNever);
  }
  // A commit gives up its passes once it is stamped, but a copy reads only what has been applied.
  Sequencer& sequencer = engine.sequencer();
  sequencer.wait_for_stamped(sequencer.require_term());
}

// A repeated request finishes what the first began.
void adopt_database(Writer& writer, const SwitchDatabase& request) {
  writer.run(request.collections.size(), [&](std::size_t i) {
    const Namespace name(request.name, request.collections[i]);
    if (writer.open(name).database.version >= request.version) return;
    if (writer.open(name_of_copy(name)).collection) adopt_copy(writer, name);
  });
  writer.run(request.views.size(), [&](std::size_t i) {
    View view = View::decode(request.views[i]);
    if (writer.open(view.name).database.version >= request.version) return;
    const Unheard unheard(writer);
    writer.set_view(std::move(view));
  });
}

void release_database(Writer& writer, const SwitchDatabase& request) {
  const auto views = writer.engine().catalog().list_views(request.name);
  writer.run(views.size(), [&](std::size_t i) {
    const CatalogEntry& entry = writer.open(views[i]->name);
    const Unheard unheard(writer);
    if (entry.view && entry.database.version == request.version) writer.drop_view(views[i]->name);
  });
  const std::vector<Namespace> names = followers_of(writer.engine(), request.name);
  writer.run(names.size(), [&](std::size_t i) {
    const CatalogEntry& entry = writer.open(names[i]);
    if (!entry.tracked() && entry.database.version == request.version) retire(writer, names[i]);
  });
  writer.run([&] {
    if (writer.open_database(request.name).version != request.version) return;
    writer.set_database(request.name, {.version = request.version});
  });
}

}  // namespace

void require_still_copying(const CatalogEntry& entry, const Namespace& name, ClusterTime fence) {
  if (latest_version(entry) < fence) return;
  fail(ErrorCode::kConflictingOperationInProgress, "the copying of {} has ended", name.full());
}

void switch_collection(Engine& engine, Stamp& last_write, const SwitchCollection& request) {
  const SetCollectionPlacement& next = request.placement;
  Writer writer(engine, last_write);
  writer.run([&] {
    const CatalogEntry& entry = writer.open(next.ns);
    if (entry.placement && entry.placement->version >= next.version) return;
    writer.events().add_resharding(entry, request.event);
    (next.key.empty() ? retire : adopt_copy)(writer, next.ns);
    writer.copy_placement(next.ns, next_placement({}, next));
  });
}

// Until the move has ended, either way, the database counts as one that this shard is dropping.
void suspend_database(Engine& engine, Stamp& last_write, const SuspendDatabase& request) {
  {
    const std::list<Lull> lulls = lull_database(engine, request.name);
    Writer writer(engine, last_write);
    writer.run([&] {
      const ClusterTime version = writer.open_database(request.name).version;
      if (version >= request.fence) {
        fail(ErrorCode::kConflictingOperationInProgress, "the move of {} has ended", request.name);
      }
      writer.set_database(request.name, {.version = version, .dropping = true});
    });
  }
  drain_transactions(engine, request.name);
}

void switch_database(Engine& engine, Stamp& last_write, const SwitchDatabase& request) {
  Writer writer(engine, last_write);
  adopt_database(writer, request);
  {
    std::list<Lull> lulls;
    if (engine.catalog().find_database(request.name).primary)
      lulls = lull_database(engine, request.name);
    writer.run([&] {
      if (writer.open_database(request.name).version >= request.version) return;
      writer.set_database(request.name, {request.version, request.primary, request.release});
    });
  }
  if (request.release) release_database(writer, request);
}

// A later operation raises a version before it makes a copy, which a late request then spares.
void discard_copies(Engine& engine, Stamp& last_write, const DiscardCopies& request) {
  std::vector<Namespace> originals;
  for (const CatalogEntry& entry : engine.catalog().list(request.database)) {
    if (!is_name_of_copy(entry.collection->name)) continue;
    Namespace original = name_of_original(entry.collection->name);
    if (request.covers(original)) originals.push_back(std::move(original));
  }
  Writer writer(engine, last_write);
  writer.run(originals.size(), [&](std::size_t i) {
    const Namespace copy = name_of_copy(originals[i]);
    if (latest_version(writer.open(originals[i])) > request.version) return;
    const Unheard unheard(writer);
    if (writer.open(copy).collection) writer.drop_collection(copy);
  });
}

}  // namespace ostraca::shard
