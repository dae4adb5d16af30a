#pragma once

#include <exception>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "shard/transaction/lock_table.h"
#include "shard/transaction/multi_write_gate.h"
#include "shard/transaction/rider.h"
#include "shard/transaction/sequencer.h"
#include "shard/transaction/writer.h"

// Only for the two files that implement Writer.
namespace ostraca::shard {

struct Writer::Impl {
  // These unwind a step that has to wait. They are not Errors, so no step catches them.
  struct LockBusy {
    LockId lock;
  };
  struct CatalogAwaited {
    Namespace name;
    ClusterTime changed_at;
  };
  struct TransactionsAwaited {
    Namespace name;
    bool may_abort = false;
  };
  // A transaction does not change a definition that others use. A plain write marks its indexes
  // multikey first, which does no harm if it aborts.
  struct MultikeyNeeded {
    Collection marked;
  };

  // How a run of steps ended.
  struct Progress {
    std::size_t next_step = 0;
    std::optional<LockBusy> busy;
    std::optional<CatalogAwaited> awaited;
    std::optional<TransactionsAwaited> draining;
    std::optional<MultikeyNeeded> multikey;
    std::exception_ptr failure;
  };

  struct OpenName {
    Namespace name;
    CatalogEntry entry;
  };

  Impl(Engine& engine, Stamp& last_write, Transaction* transaction);

  // Steps and records, in writer.cpp.
  void begin_write_set();
  Progress run_steps(std::size_t first, std::size_t count, FunctionRef<void(std::size_t)> step);
  std::size_t byte_size() const;
  // Returns false if the steps must be redone.
  bool stamp();
  void unlock();
  CatalogUse& use(std::string_view name);
  CatalogEntry& open(const Namespace& name);
  void put_record(const Collection& collection, const RecordId& id, DocumentView document);
  RecordId insert_by_id(const Collection& collection, DocumentView document);
  // The cluster's own records must be written on a full disk too, or nothing could be dropped.
  void require_disk_room(const Collection& collection) const;
  void add_totals(const Collection& collection, TotalsChange change);

  // Changes of the catalog, in writer_definitions.cpp.
  MultiWriteGate::Closure& closure_of(const Namespace& name);
  void require_no_transactions(const Namespace& name, bool may_abort = false);
  void drain(const TransactionsAwaited& awaited);
  void define_in_transaction(Collection collection);
  // Changed by whatever may make a database appear or vanish, so that of two that differ only in
  // letter case, the second sees the first. No name has a space in its database part.
  CatalogUse& use_spelling(const Namespace& name);
  void require_creatable(const Namespace& name);
  void put_collection(Collection collection);
  void erase_collection(const Namespace& name);
  CatalogEntry& change(const Namespace& name);
  // Whatever creates a collection asks for the materialized views on it, and must miss no change.
  void change_source(const View* view);
  void mark_multikey(const Collection& marked);

  Engine& engine;
  Sequencer& sequencer;
  Stamp& last_write;
  Transaction* transaction;
  replication::Term term;
  Snapshot stored;
  LockTable::Holder holder{.writer = this};
  std::list<MultiWriteGate::Closure> closures;  // Until the step that needs them is stamped.

  // Of the write set being made.
  WriteSetBuilder writes;
  std::unique_ptr<Rider> rider;
  bool is_unread = false;
  std::vector<LockId> locks;
  std::vector<std::string> keys_to_lock;  // In a transaction, once the step is known to write.
  ClusterTime basis;
  std::vector<CatalogUse> uses;
  std::list<OpenName> names;
  std::vector<CatalogEntry> replaced_entries;  // Steps may still refer to their parts.
};

}  // namespace ostraca::shard
