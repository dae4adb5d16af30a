#pragma once

#include <string_view>
#include <vector>

#include "proto/bytes.h"
#include "shard/storage/snapshot.h"
#include "shard/transaction/events.h"

// A write set is what one proposal to the log holds: results, so that applying it reads no clock
// and runs no query. It is its size (32 bits), its time (64 bits) and items, each a kind byte, a
// sized key and a sized value. Changes of keys come first, sorted, each key once.
namespace ostraca::shard {

inline constexpr std::size_t kMaxWriteSetBytes = 46'000'000;

enum class ItemKind : std::uint8_t {
  kPut = 1,
  kErase = 2,
  kTotals = 3,    // The value is a TotalsChange.
  kOutcomes = 4,  // The value is for OutcomeTable::apply().
  kCeiling = 5,   // The value is a time up to which the primary may have served reads.
  kEvents = 16,   // The value is for an EventReader. Applying it does nothing.
};

struct Item {
  ItemKind kind;
  std::string_view key;
  std::string_view value;

  bool is_change() const { return kind == ItemKind::kPut || kind == ItemKind::kErase; }
  Change change() const {
    return {key, kind == ItemKind::kPut ? std::optional(value) : std::nullopt};
  }

  static Item read(ByteReader& reader) {
    return {reader.get<ItemKind>(), reader.get_sized(), reader.get_sized()};
  }
};

struct TotalsChange {
  std::uint64_t table = 0;
  std::int64_t documents = 0;
  std::int64_t bytes = 0;
  std::uint64_t last_record = 0;
};

// One write set of a log entry.
struct LoggedWriteSet {
  ClusterTime time;
  std::string_view items;

  static LoggedWriteSet read(ByteReader& entry);
};

// An encoded write set that still needs its time.
struct SealedWriteSet {
  Buffer bytes;
  Overlay changes;  // Refers to the bytes.

  void set_time(ClusterTime time) { store(bytes.data() + sizeof(std::uint32_t), time.bits()); }
};

// Gathers items in any order. Of two changes to one key, the later holds.
class WriteSetBuilder {
 public:
  struct Savepoint {
    std::size_t bytes = 0;
    std::size_t changes = 0;
    std::size_t totals = 0;
    std::size_t outcomes = 0;
    std::size_t events = 0;
  };

  // The value is the two parts joined.
  void put(std::string_view key, std::string_view value, std::string_view more = {});
  void erase(std::string_view key);
  void add_totals(const TotalsChange& change) { totals_.push_back(change); }
  void add_outcomes(std::string_view encoded) { outcomes_.append(encoded); }
  void set_ceiling(ClusterTime time) { ceiling_ = time; }
  EventWriter& events() { return events_; }

  std::size_t byte_size() const {
    return bytes_.size() + outcomes_.size() + events_.bytes().size();
  }
  bool empty() const { return byte_size() == 0; }

  Savepoint savepoint() const {
    return {bytes_.size(), offsets_.size(), totals_.size(), outcomes_.size(),
            events_.bytes().size()};
  }
  void roll_back(Savepoint to);
  void clear() { roll_back({}); }

  SealedWriteSet seal() const;

 private:
  Buffer bytes_;                        // The changes, as items.
  std::vector<std::uint32_t> offsets_;  // Where each begins.
  std::vector<TotalsChange> totals_;
  Buffer outcomes_;
  EventWriter events_;
  std::optional<ClusterTime> ceiling_;
};

}  // namespace ostraca::shard
