#pragma once

#include <memory>
#include <span>
#include <vector>

#include "proto/function_ref.h"
#include "shard/transaction/engine.h"
#include "shard/transaction/events.h"

namespace ostraca::shard {

class Rider;
class Transaction;

// The one write path. Work is given as steps. A step is atomic, and may be rolled back and run
// again (another writer holds one of its locks, or the catalog changed under it), so it must keep
// its results where a second run overwrites them, and must catch nothing but Error.
//
//   Writer writer(engine, context.last_write);
//   writer.run([&] { const CatalogEntry& entry = writer.open(name); ...lock, read, put... });
//
// run() returns once the steps are stamped. Later writers then see them; readers do after
// Engine::wait(last_write), which the dispatcher calls at the end of a write command.
// A step does not see its own changes to keys, and must lock a key that others may write before it
// reads it. A writer serves one task; it works on loops and on threads.
//
// A writer that belongs to a transaction adds each step to that instead of stamping it. It reads
// the transaction's state, and throws Error(WriteConflict) where another would wait or read newer.
class Writer {
 public:
  // Throws Error(NotWritablePrimary), as any later call may.
  Writer(Engine& engine, Stamp& last_write, Transaction* transaction = nullptr);
  ~Writer();
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;

  void run(FunctionRef<void()> step);
  // Runs step(0) to step(count - 1), packing many into each write set. If one throws Error, those
  // before it are stamped, steps_done() is its index, and the error passes on. Steps that lock the
  // same key never share a write set, so each sees the earlier ones' changes to what it has locked.
  void run(std::size_t count, FunctionRef<void(std::size_t)> step);
  std::size_t steps_done() const { return steps_done_; }

  // Everything below is for use inside a step.

  // The catalog entry, with this writer's changes. The step is redone unless the entry is still
  // current when it is stamped, even if it writes nothing. The reference lasts for the step.
  const CatalogEntry& open(const Namespace& name);
  // Abandons the step, and runs it again once the entry has changed.
  [[noreturn]] void retry_after_catalog_change(const Namespace& name);

  // Any bytes name a lock; records and unique-index values use their keys.
  void lock(std::string_view key);
  // For all the keys that start with `prefix`, which every step that adds one must lock this way.
  // After it, snapshot() has all of those keys.
  void lock_prefix(std::string_view prefix);
  // Takes the lock only if that needs no wait and is no conflict. For a key that has stand-ins.
  bool try_lock(std::string_view key);
  // The newest stamped value.
  bool read(std::string_view key, std::string& value);
  // All that is stamped now, for finding candidates: lock each and read it again. It stays usable
  // after the step.
  Snapshot snapshot();

  void put(std::string_view key, std::string_view value);
  void erase(std::string_view key);
  // For run()'s only step: promises that no writer will read() the keys that it puts before they
  // are applied, which spares keeping track of each.
  void promise_unread();
  // Of the write set that is being made: null until a step sets it.
  std::unique_ptr<Rider>& rider();
  // These keep the collection's totals. They leave the indexes to the caller, and in a
  // clustered collection, the check that the _id is new.
  RecordId insert_record(const Collection& collection, DocumentView document);
  void replace_record(const Collection& collection, const RecordId& id, DocumentView old_document,
                      DocumentView new_document);
  void erase_record(const Collection& collection, const RecordId& id, DocumentView old_document);

  // For what is stored in other forms: a number that the collection never gives out again, and a
  // change of its totals.
  std::uint64_t new_record_number(const Collection& collection);
  void count(const Collection& collection, std::int64_t documents, std::int64_t bytes);

  // Catalog changes. run() returns only after they are applied. References to the entry see the
  // change; references into its old collection or placement stay valid for the step.
  // Tables that a new definition no longer names are dropped. A change of a collection's tables
  // first waits for the transactions that write it; a freeze waits briefly, and then aborts them.
  void set_collection(Collection collection);
  // The same for a copy of another shard's collection, of which change streams hear nothing.
  void copy_collection(Collection collection);
  void drop_collection(const Namespace& name);
  // Moves a collection with its tables, over any that has the new name. It gets a new uuid in
  // another database, and the rollups of the views on that name. Neither name's placement changes.
  void rename_collection(const Namespace& from, const Namespace& to);
  void set_view(View view);
  void drop_view(const Namespace& name);
  void set_placement(const Namespace& name, Placement placement);
  void copy_placement(const Namespace& name, Placement placement);  // With no event.
  DatabasePlacement open_database(std::string_view database);
  void set_database(std::string_view database, DatabasePlacement placement);
  // A definition with new tables and the _id index, for set_collection(). Throws if the name may
  // not be created. The options are in their stored form. It has the rollups of the views on it.
  Collection new_collection(const Namespace& name, DocumentView options = {},
                            Uuid uuid = Uuid::generate());
  // For a collection that is still empty, whose rollups need no build.
  void set_new_rollups(Collection& collection, std::span<const Document> specs);
  // Those that the views on a name ask for, without this step's changes to them.
  std::vector<Document> rollup_specs(const Namespace& source);
  TableId new_table();

  // Logs outcomes of retryable writes, as OutcomeTable encodes them, with the step's changes.
  void record_outcomes(std::string_view encoded);
  // For a command to tell change streams of the documents that its step changes.
  EventWriter& events();

  Engine& engine() { return engine_; }
  replication::Term term() const;
  bool in_transaction() const;

 private:
  struct Impl;

  Engine& engine_;
  std::size_t steps_done_ = 0;
  std::unique_ptr<Impl> impl_;
};

}  // namespace ostraca::shard
