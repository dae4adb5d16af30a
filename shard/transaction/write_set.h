#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "proto/bytes.h"
#include "shard/storage/snapshot.h"
#include "shard/transaction/events.h"

// A write set is what one proposal to the log holds: results, so that applying it reads no clock
// and runs no query. It is its size (32 bits), its time and its closed time (64 bits each), and
// items, each a kind byte, a sized key and a sized value. Changes of keys come first, sorted, each
// key once.
//
// A transaction is logged as its steps: whole write sets without times, in order, each with its own
// events. They come in kSteps items, in one write set or several, and take effect together at the
// time of a kCommit in the same write set as the last or, after a kPrepare, in a later one.
namespace ostraca::shard {

inline constexpr std::size_t kMaxWriteSetBytes = 46'000'000;

enum class ItemKind : std::uint8_t {
  kPut = 1,
  kErase = 2,
  kTotals = 3,    // The value is a TotalsChange.
  kOutcomes = 4,  // The value is for OutcomeTable::apply().
  kCeiling = 5,   // The value is a time up to which the primary may have served reads.
  // The key of each of these is a TransactionId.
  kSteps = 6,      // The value is a StepsHeader and then steps.
  kPrepare = 7,    // The value is a Preparation. Its time is the write set's.
  kCommit = 8,     // The value is a CommitTimes.
  kAbort = 9,      // Of a prepared transaction.
  kDiscard = 10,   // Of steps that were never prepared or committed; the value is their term.
  kDecision = 11,  // After a coordinator's kCommit. The value lists the other participants.
  kForget = 12,    // They have all applied that decision.
  kEvents = 16,    // Applies nothing. The value is for an EventReader; a key is a client's lsid.
};

struct StepsHeader {
  std::uint64_t term = 0;
  std::uint64_t piece = 0;  // From 0, which replaces any steps that the transaction had.
};

struct CommitTimes {
  ClusterTime commit;       // Zero stands for the write set's own time. Any other is below that.
  ClusterTime first_steps;  // Of the write set with piece 0; zero if it is this one.
};

template <class T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class T>
T decode_as(std::string_view bytes) {
  return ByteReader(bytes).get<T>();
}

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
  // No later write set commits anything at or below this. It is `time` unless a prepared
  // transaction is undecided.
  ClusterTime closed;
  std::string_view items;

  static LoggedWriteSet read(ByteReader& entry);
};

// An encoded write set that still needs its time.
struct SealedWriteSet {
  Buffer bytes;
  Overlay changes;  // Refers to the bytes.

  bool is_unread = false;  // No writer reads one of its keys by itself while it is pending.
  bool prepares = false;
  std::optional<ClusterTime> decides;  // The prepare time of the transaction that it ends.

  void set_times(ClusterTime time, ClusterTime closed);
};

void append_item(Buffer& out, const Item& item, std::string_view more_value = {});

// The changes that remain when these runs of steps are made in order. They refer to those bytes.
Overlay changes_of_steps(std::span<const std::string_view> pieces);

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
  // For the items of transactions, which keep their order and are not rolled back.
  void add_item(const Item& item, std::string_view more = {}) { append_item(others_, item, more); }
  EventWriter& events() { return events_; }

  std::size_t byte_size() const {
    return bytes_.size() + outcomes_.size() + events_.bytes().size() + others_.size();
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
  Buffer others_;
  std::optional<ClusterTime> ceiling_;
};

}  // namespace ostraca::shard
