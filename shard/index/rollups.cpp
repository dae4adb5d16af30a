#include "shard/index/rollups.h"

#include <algorithm>
#include <list>

#include "shard/catalog/rollup_chores.h"
#include "shard/index/rollup_changes.h"
#include "shard/index/rollup_journal.h"
#include "shard/transaction/rider.h"

namespace ostraca::shard {
namespace {

class RollupRider final : public Rider {
 public:
  RollupChanges& changes_of(const Namespace& collection) {
    const auto found = std::ranges::find(collections_, collection, &Changed::name);
    return (found != collections_.end() ? *found : collections_.emplace_back(collection)).changes;
  }

  void end_step(bool kept) override {
    for (Changed& changed : collections_) {
      kept ? changed.changes.commit() : changed.changes.discard();
    }
  }

  void shed_step() override {
    for (Changed& changed : collections_) changed.changes.spoil();
  }

  std::size_t byte_size() const override {
    std::size_t bytes = 0;
    for (const Changed& changed : collections_) bytes += changed.changes.byte_size();
    return bytes;
  }

  void write(Writer& writer) override {
    for (auto& [name, changes] : collections_) {
      if (const auto& collection = writer.open(name).collection) {
        for (const Rollup& rollup : collection->rollups) {
          try_journal(writer, name, rollup.table, changes);
        }
      }
      write_tallies(writer, name, changes);
    }
  }

 private:
  struct Changed {
    explicit Changed(Namespace collection) : name(std::move(collection)) {}

    Namespace name;
    RollupChanges changes;
  };

  std::list<Changed> collections_;
};

// Adds a stored slot to the tally, and says whether there is one.
bool add_stored(Writer& writer, std::string_view key, Tally& tally, std::string& value) {
  if (!writer.read(key, value)) return false;
  tally.add_encoded(value);
  return true;
}

void put_tally(Writer& writer, std::string_view key, const Tally& tally, Buffer& encoded) {
  if (tally.empty()) return writer.erase(key);
  encoded.clear();
  tally.encode(encoded);
  writer.put(key, encoded.view());
}

// Sets `key` to that of the slot, which it returns.
Slot lock_free_slot(Writer& writer, std::string_view tally_key, std::string& key) {
  for (std::uint32_t slot = 0;; ++slot) {
    append_slot(key = tally_key, Slot{slot});
    if (writer.try_lock(key)) return Slot{slot};
  }
}

}  // namespace

void stage_for_rollups(Writer& writer, const Collection& collection, const RecordId& id,
                       std::optional<DocumentView> old_document,
                       std::optional<DocumentView> new_document) {
  std::unique_ptr<Rider>& rider = writer.rider();
  if (!rider) rider = std::make_unique<RollupRider>();
  RollupChanges& changes = static_cast<RollupRider&>(*rider).changes_of(collection.name);
  for (const Rollup& rollup : collection.rollups) {
    if (!rollup.is_kept()) continue;
    if (old_document) changes.stage(collection, rollup, id, *old_document, Passage::kLeaves);
    if (!new_document) continue;
    changes.stage(collection, rollup, id, *new_document,
                  old_document ? Passage::kEnters : Passage::kIsNew);
  }
}

void write_tallies(Writer& writer, const Namespace& collection, const RollupChanges& changes) {
  std::string key;
  std::string stored;
  Buffer encoded;
  Tally sum;
  for (std::size_t at = 0; at < changes.size(); ++at) {
    const auto& [change, is_new] = changes[at];
    if (change.empty()) continue;
    if (is_new) {
      append_slot(key = changes.key(at), Slot::kFirst);
      put_tally(writer, key, change, encoded);
      continue;
    }
    if (lock_free_slot(writer, changes.key(at), key) != Slot::kFirst) {
      writer.engine().catalog().rollup_chores().add_stray(key, collection);
    }
    sum = change;
    add_stored(writer, key, sum, stored);
    put_tally(writer, key, sum, encoded);
  }
}

void gather_strays(Writer& writer, const Namespace& collection,
                   std::span<const std::string_view> strays) {
  std::string first(without_slot(strays.front()));
  append_slot(first, Slot::kFirst);
  const bool has_first = writer.try_lock(first);
  std::string stored;
  Tally sum;
  bool moved = false;
  for (const std::string_view stray : strays) {
    if (!has_first || !writer.try_lock(stray)) {
      writer.engine().catalog().rollup_chores().add_stray(stray, collection);
    } else if (add_stored(writer, stray, sum, stored)) {
      writer.erase(stray);
      moved = true;
    }
  }
  if (!moved) return;
  add_stored(writer, first, sum, stored);
  Buffer encoded;
  put_tally(writer, first, sum, encoded);
}

}  // namespace ostraca::shard
