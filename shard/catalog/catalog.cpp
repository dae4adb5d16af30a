#include "shard/catalog/catalog.h"
#include "proto/error.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <shared_mutex>
#include <unordered_map>
#include <utility>

#include "shard/catalog/rollup_chores.h"

namespace ostraca::shard {
namespace {

constexpr TableId kCatalogTables[] = {TableId::kDatabases, TableId::kCollections,
                                      TableId::kPlacements, TableId::kViews};

struct NameState {
  std::shared_ptr<const Collection> collection;
  std::shared_ptr<const Placement> placement;
  std::shared_ptr<const View> view;
  ClusterTime changed_at;
};

struct DatabaseState {
  DatabasePlacement placement;
  ClusterTime changed_at;
};

// The catalog's contents, without the lock.
struct Contents {
  CatalogEntry entry(const NameState* name, std::string_view database) const {
    CatalogEntry entry{.changed_at = last_removal};
    if (name != nullptr)
      entry = {name->collection, name->placement, {}, name->changed_at, name->view};
    if (const auto found = databases.find(database); found != databases.end()) {
      entry.database = found->second.placement;
      entry.changed_at = std::max(entry.changed_at, found->second.changed_at);
    }
    return entry;
  }

  void apply(const Change& row, ClusterTime time) {
    const std::string name(row.key.substr(kTablePrefixSize));
    const TableId table = table_of(row.key);
    if (table == TableId::kDatabases) {
      databases[name] = {DatabasePlacement::decode(DocumentView(row.value->data())), time};
      return;
    }
    NameState& state = names[name];
    state.changed_at = time;
    if (table == TableId::kPlacements) {
      state.placement =
          std::make_shared<Placement>(Placement::decode(DocumentView(row.value->data())));
      return;
    }
    if (table == TableId::kCollections) {
      replace_collection(state, row.value);
    } else {
      replace_view(state, row.value);
    }
    if (state.collection || state.placement || state.view) return;
    names.erase(name);
    last_removal = time;
  }

  void replace_view(NameState& state, std::optional<std::string_view> stored) {
    if (state.view && state.view->is_materialized()) {
      std::erase_if(materialized, [&state](const auto& at) { return at.second == state.view; });
    }
    state.view =
        stored ? std::make_shared<View>(View::decode(DocumentView(stored->data()))) : nullptr;
    if (state.view && state.view->is_materialized()) {
      materialized.emplace(state.view->source().full(), state.view);
    }
  }

  void replace_collection(NameState& state, std::optional<std::string_view> stored) {
    std::shared_ptr<Collection> next;
    if (stored) {
      next = std::make_shared<Collection>(Collection::decode(DocumentView(stored->data())));
      next->totals = totals.try_emplace(next->table, next->totals).first->second;
      if (state.collection) next->keep_usage_of(*state.collection);
      for (const TableId table : next->tables()) {
        ++table_changes[table];
        last_table = std::max(last_table, table);
      }
      count_in_database(next->name.database(), 1);
      if (next->id_index().collator != nullptr) had_collation = true;
      has_unbuilt |= !std::ranges::all_of(next->rollups, &Rollup::ready);
    }
    if (state.collection) {
      for (const TableId table : state.collection->tables()) --table_changes[table];
      count_in_database(state.collection->name.database(), -1);
    }
    state.collection = std::move(next);
  }

  // Only after all the rows of a write set, since a rename passes tables from one row to another.
  std::vector<TableId> take_dropped_tables() {
    std::vector<TableId> dropped;
    for (const auto& [table, change] : std::exchange(table_changes, {})) {
      if (change >= 0) continue;
      dropped.push_back(table);
      totals.erase(table);
    }
    return dropped;
  }

  void count_in_database(std::string_view database, int change) {
    const auto entry = spellings.try_emplace(fold_case(database), database, 0).first;
    entry->second.second += change;
    if (entry->second.second == 0) spellings.erase(entry);
  }

  std::map<std::string, NameState, std::less<>> names;
  std::map<std::string, DatabaseState, std::less<>> databases;
  std::multimap<std::string, std::shared_ptr<const View>, std::less<>> materialized;  // By source.
  // By the name in lower case: a database's own spelling, and how many collections it has.
  std::unordered_map<std::string, std::pair<std::string, int>> spellings;
  std::unordered_map<TableId, std::shared_ptr<Totals>> totals;
  std::map<TableId, int> table_changes;  // How many more definitions name each than before.
  ClusterTime last_removal;              // A name that is absent may have been present until then.
  TableId last_table = TableId::kFirstAllocated;
  bool had_collation = false;
  bool has_unbuilt = false;  // A rollup, since this was last reset.
};

}  // namespace

std::optional<ClusterTime> CatalogEntry::routing_version() const {
  if (tracked()) return placement->version;
  if (database.primary) return database.version;
  return std::nullopt;
}

void CatalogEntry::refuse_view() const {
  if (!view) return;
  fail(ErrorCode::kCommandNotSupportedOnView, "{} is a view, not a collection", view->name.full());
}

const Collection& CatalogEntry::require_collection(const Namespace& name) const {
  refuse_view();
  if (!collection) fail(ErrorCode::kNamespaceNotFound, "ns does not exist: {}", name.full());
  return *collection;
}

struct Catalog::Impl {
  std::shared_mutex mutex;
  Contents contents;
  TableId last_allocated{};
  std::atomic<bool> had_collation = false;  // That of the contents, for reading without the lock.
  RollupChores rollup_chores;
};

Catalog::Catalog() : impl_(std::make_unique<Impl>()) {}
Catalog::~Catalog() = default;

CatalogEntry Catalog::find(const Namespace& name) const {
  const std::shared_lock lock(impl_->mutex);
  const Contents& contents = impl_->contents;
  const auto found = contents.names.find(name.full());
  return contents.entry(found == contents.names.end() ? nullptr : &found->second, name.database());
}

const Collator* Catalog::default_collator(const Namespace& name) const {
  if (!impl_->had_collation) return nullptr;
  const CatalogEntry entry = find(name);
  return entry.collection ? entry.collection->id_index().collator : nullptr;
}

DatabasePlacement Catalog::find_database(std::string_view database) const {
  const std::shared_lock lock(impl_->mutex);
  return impl_->contents.entry(nullptr, database).database;
}

std::vector<CatalogEntry> Catalog::list(std::string_view database) const {
  const std::string prefix = database.empty() ? "" : std::string(database) + '.';
  const std::shared_lock lock(impl_->mutex);
  const Contents& contents = impl_->contents;
  std::vector<CatalogEntry> entries;
  for (auto name = contents.names.lower_bound(prefix);
       name != contents.names.end() && name->first.starts_with(prefix); ++name) {
    if (const auto& collection = name->second.collection) {
      entries.push_back(contents.entry(&name->second, collection->name.database()));
    }
  }
  return entries;
}

std::vector<std::shared_ptr<const View>> Catalog::list_views(std::string_view database) const {
  const std::string prefix = std::string(database) + '.';
  const std::shared_lock lock(impl_->mutex);
  const auto& names = impl_->contents.names;
  std::vector<std::shared_ptr<const View>> views;
  for (auto name = names.lower_bound(prefix);
       name != names.end() && name->first.starts_with(prefix); ++name) {
    if (name->second.view) views.push_back(name->second.view);
  }
  return views;
}

std::vector<std::shared_ptr<const View>> Catalog::list_materialized(const Namespace& source) const {
  const std::shared_lock lock(impl_->mutex);
  std::vector<std::shared_ptr<const View>> views;
  const auto [first, last] = impl_->contents.materialized.equal_range(source.full());
  for (auto listed = first; listed != last; ++listed) views.push_back(listed->second);
  return views;
}

RollupChores& Catalog::rollup_chores() const { return impl_->rollup_chores; }

bool Catalog::has_database(std::string_view database) const {
  const std::shared_lock lock(impl_->mutex);
  return impl_->contents.spellings.contains(fold_case(database));
}

std::optional<std::string> Catalog::find_case_variant(std::string_view database) const {
  const std::shared_lock lock(impl_->mutex);
  const auto found = impl_->contents.spellings.find(fold_case(database));
  if (found == impl_->contents.spellings.end() || found->second.first == database) return {};
  return found->second.first;
}

TableId Catalog::allocate_table() const {
  const std::lock_guard lock(impl_->mutex);
  const TableId last = std::max(impl_->last_allocated, impl_->contents.last_table);
  impl_->last_allocated = TableId{static_cast<std::uint32_t>(last) + 1};
  return impl_->last_allocated;
}

CatalogEntry Catalog::read(const Snapshot& snapshot, const Namespace& name) {
  Contents contents;
  std::string value;
  for (const TableId table : kCatalogTables) {
    const std::string key =
        row_key(table, table == TableId::kDatabases ? name.database() : name.full());
    if (snapshot.get(key, value)) contents.apply({key, value}, snapshot.time());
  }
  return contents.entry(&contents.names[name.full()], name.database());
}

std::string Catalog::row_key(TableId table, std::string_view name) {
  return table_prefix(table).append(name);
}

bool Catalog::is_row(std::string_view key) {
  return std::ranges::find(kCatalogTables, table_of(key)) != std::end(kCatalogTables);
}

void Catalog::load(const Snapshot& snapshot, ClusterTime time, TableId last_table) {
  Contents contents{.last_removal = time, .last_table = last_table};
  for (const TableId table : kCatalogTables) {
    for (const auto row = snapshot.scan(table_prefix(table), table_end(table)); row->valid();
         row->next()) {
      contents.apply({row->key(), row->value()}, time);
    }
  }
  contents.table_changes.clear();
  const std::lock_guard lock(impl_->mutex);
  impl_->contents = std::move(contents);
  impl_->had_collation = impl_->contents.had_collation;
}

std::vector<TableId> Catalog::apply(const std::vector<Change>& rows, ClusterTime time) {
  const std::lock_guard lock(impl_->mutex);
  for (const Change& row : rows) impl_->contents.apply(row, time);
  impl_->had_collation = impl_->contents.had_collation;
  if (std::exchange(impl_->contents.has_unbuilt, false)) impl_->rollup_chores.has_unbuilt.set();
  return impl_->contents.take_dropped_tables();
}

TableId Catalog::last_table() const {
  const std::shared_lock lock(impl_->mutex);
  return impl_->contents.last_table;
}

std::shared_ptr<Totals> Catalog::find_totals(TableId table) const {
  const std::shared_lock lock(impl_->mutex);
  const auto found = impl_->contents.totals.find(table);
  return found == impl_->contents.totals.end() ? nullptr : found->second;
}

}  // namespace ostraca::shard
