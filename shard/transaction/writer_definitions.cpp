// The part of Writer that changes the catalog.
#include <algorithm>

#include "shard/catalog/time_series.h"
#include "shard/catalog/validation.h"
#include "shard/transaction/transaction_table.h"
#include "shard/transaction/writer_state.h"

namespace ostraca::shard {
namespace {

// Shorter than new transactions are willing to wait behind it.
constexpr std::chrono::milliseconds kFreezePatience{500};

bool has_same_tables(const Collection& left, const Collection& right) {
  return left.table == right.table && left.cap_table == right.cap_table &&
         std::ranges::equal(left.indexes, right.indexes, {}, &Index::table, &Index::table) &&
         std::ranges::equal(left.rollups, right.rollups, {}, &Rollup::table, &Rollup::table);
}

// An open transaction may hold a duplicate that an index is about to rule out.
bool takes_same_writes(const Collection& left, const Collection& right) {
  return has_same_tables(left, right) &&
         std::ranges::equal(left.indexes, right.indexes, {}, &Index::prepare_unique,
                            &Index::prepare_unique);
}

}  // namespace

MultiWriteGate::Closure& Writer::Impl::closure_of(const Namespace& name) {
  const auto found = std::ranges::find(closures, name.full(), &MultiWriteGate::Closure::name);
  if (found != closures.end()) return *found;
  return closures.emplace_back(engine.transaction_gate(), name, std::defer_lock);
}

void Writer::Impl::require_no_transactions(const Namespace& name, bool may_abort) {
  INVARIANT(transaction == nullptr);
  if (!closure_of(name).wait(net::Clock::now())) throw TransactionsAwaited{name, may_abort};
}

void Writer::Impl::drain(const TransactionsAwaited& awaited) {
  MultiWriteGate::Closure& closure = closure_of(awaited.name);
  if (awaited.may_abort && !closure.wait(net::Clock::now() + kFreezePatience)) {
    engine.transactions().abort_writers(awaited.name, "part of a collection is changing owner");
  }
  closure.wait(net::kNever);
}

void Writer::Impl::define_in_transaction(Collection collection) {
  CatalogEntry& entry = open(collection.name);
  if (entry.collection && !transaction->has_created(collection.name)) {
    if (has_same_tables(*entry.collection, collection)) throw MultikeyNeeded{collection};
    fail(ErrorCode::kOperationNotSupportedInTransaction,
         "Cannot create new indexes on existing collection {} in a multi-document transaction.",
         collection.name.full());
  }
  replaced_entries.push_back(entry);
  entry.collection = transaction->define(std::move(collection));
}

CatalogUse& Writer::Impl::use_spelling(const Namespace& name) {
  return use(' ' + fold_case(name.database()));
}

void Writer::Impl::require_creatable(const Namespace& name) {
  name.require_creatable();
  if (name.database() == "local") unsupported("the unreplicated database \"local\"");
  use_spelling(name).changed |= !engine.catalog().has_database(name.database());
  if (const auto variant = engine.catalog().find_case_variant(name.database())) {
    fail(ErrorCode::kDatabaseDifferCase,
         "db already exists with different case already have: [{}] trying to create [{}]", *variant,
         name.database());
  }
}

void Writer::Impl::put_collection(Collection collection) {
  writes.put(Catalog::row_key(TableId::kCollections, collection.name.full()),
             collection.encode().bytes());
  CatalogEntry& entry = change(collection.name);
  entry.collection = std::make_shared<Collection>(std::move(collection));
}

void Writer::Impl::erase_collection(const Namespace& name) {
  writes.erase(Catalog::row_key(TableId::kCollections, name.full()));
  use_spelling(name).changed = true;
  change(name).collection.reset();
}

CatalogEntry& Writer::Impl::change(const Namespace& name) {
  CatalogEntry& entry = open(name);
  use(name.full()).changed = true;
  replaced_entries.push_back(entry);
  return entry;
}

void Writer::Impl::change_source(const View* view) {
  if (view != nullptr && view->is_materialized()) use(view->source().full()).changed = true;
}

void Writer::Impl::mark_multikey(const Collection& marked) {
  Stamp own_write;
  Writer writer(engine, own_write);
  writer.run([&] {
    const CatalogEntry& entry = writer.open(marked.name);
    if (!entry.collection || !has_same_tables(*entry.collection, marked)) {
      fail(ErrorCode::kWriteConflict, "The indexes of {} have changed", marked.name.full());
    }
    Collection collection = *entry.collection;
    for (std::size_t at = 0; at < marked.indexes.size(); ++at) {
      collection.indexes[at].multikey_fields |= marked.indexes[at].multikey_fields;
    }
    writer.set_collection(std::move(collection));
  });
}

void Writer::set_collection(Collection collection) {
  events().add_definition(open(collection.name), collection);
  copy_collection(std::move(collection));
}

void Writer::copy_collection(Collection collection) {
  collection.validation = Validation::of(collection.options);
  collection.series = TimeSeries::of(collection);
  if (impl_->transaction != nullptr) return impl_->define_in_transaction(std::move(collection));
  const auto& before = open(collection.name).collection;
  if (before && !takes_same_writes(*before, collection)) {
    impl_->require_no_transactions(collection.name);
  }
  impl_->put_collection(std::move(collection));
}

void Writer::drop_collection(const Namespace& name) {
  impl_->require_no_transactions(name);
  events().add_drop(open(name));
  impl_->erase_collection(name);
}

void Writer::rename_collection(const Namespace& from, const Namespace& to) {
  impl_->require_creatable(to);
  impl_->require_no_transactions(from);
  impl_->require_no_transactions(to);
  Collection moved = *open(from).collection;
  moved.name = to;
  // A copy has those of its original, whose views may be on another shard.
  if (!is_name_of_copy(from)) assign_specs(moved.rollups, rollup_specs(to));
  if (from.database() == to.database()) {
    events().add_rename(open(from), to, open(to));
  } else {
    moved.uuid = Uuid::generate();
    events().add_drop(open(to));
    events().add_definition({.database = open(to).database}, moved);
    events().add_drop(open(from));
  }
  impl_->erase_collection(from);
  impl_->put_collection(std::move(moved));
}

void Writer::set_view(View view) {
  impl_->require_creatable(view.name);
  // One of them may have created a collection of this name.
  impl_->require_no_transactions(view.name);
  if (view.is_materialized()) impl_->require_no_transactions(view.source());
  impl_->change_source(open(view.name).view.get());
  impl_->change_source(&view);
  // A drop of the listing takes the views that are applied with it, and must not miss this one.
  impl_->use(Namespace(view.name.database(), kViewsCollection).full()).changed = true;
  events().add_view(open(view.name), view);
  put(Catalog::row_key(TableId::kViews, view.name.full()), view.encode().bytes());
  CatalogEntry& entry = impl_->change(view.name);
  entry.view = std::make_shared<View>(std::move(view));
}

void Writer::drop_view(const Namespace& name) {
  impl_->change_source(open(name).view.get());
  events().add_drop(open(name));
  erase(Catalog::row_key(TableId::kViews, name.full()));
  impl_->change(name).view.reset();
}

void Writer::set_placement(const Namespace& name, Placement placement) {
  if (placement.frozen && !open(name).frozen()) impl_->require_no_transactions(name, true);
  events().add_placement(open(name), placement);
  copy_placement(name, std::move(placement));
}

void Writer::copy_placement(const Namespace& name, Placement placement) {
  put(Catalog::row_key(TableId::kPlacements, name.full()), placement.encode().bytes());
  impl_->change(name).placement = std::make_shared<Placement>(std::move(placement));
}

DatabasePlacement Writer::open_database(std::string_view database) {
  impl_->use(database);
  return engine_.catalog().find_database(database);
}

void Writer::set_database(std::string_view database, DatabasePlacement placement) {
  put(Catalog::row_key(TableId::kDatabases, database), placement.encode().bytes());
  impl_->use(database).changed = true;
}

Collection Writer::new_collection(const Namespace& name, DocumentView options, Uuid uuid) {
  open(name).refuse_view();
  impl_->require_creatable(name);
  Collection collection{
      .name = name, .uuid = uuid, .options = Document(options), .table = new_table()};
  collection.indexes.emplace_back(id_index_spec(options),
                                  options.has("clusteredIndex") ? collection.table : new_table());
  if (options.has("capped")) collection.cap_table = new_table();
  collection.segment_table = new_table();
  set_new_rollups(collection, rollup_specs(name));
  return collection;
}

void Writer::set_new_rollups(Collection& collection, std::span<const Document> specs) {
  assign_specs(collection.rollups, specs);
  for (Rollup& rollup : collection.rollups) {
    rollup.table = new_table();
    rollup.ready = true;
  }
}

std::vector<Document> Writer::rollup_specs(const Namespace& source) {
  open(source);
  std::vector<Document> specs;
  for (const auto& view : engine_.catalog().list_materialized(source)) {
    specs.push_back(view->rollup_spec());
  }
  return specs;
}

TableId Writer::new_table() { return engine_.catalog().allocate_table(); }

}  // namespace ostraca::shard
