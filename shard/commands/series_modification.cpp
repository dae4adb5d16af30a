// The parts of a Modification that are particular to time-series collections.
#include <array>
#include <mutex>

#include "server/net/sync.h"
#include "shard/commands/modification.h"

namespace ostraca::shard {
namespace {

constexpr std::size_t kTurns = 64;

MultiWriteGate& gate_for_deletes() {
  static MultiWriteGate gate;
  return gate;
}

net::Mutex& turn_to_relabel(TableId table) {
  static std::array<net::Mutex, kTurns> turns;
  return turns[static_cast<std::size_t>(table) % kTurns];
}

bool changes_only_meta(Value update, const TimeSeries& definition) {
  if (!update.is_document()) return false;
  for (const auto& [name, fields] : update.as_document()) {
    for (const auto& [path, operand] : fields.as_document()) {
      if (!definition.is_meta(path)) return false;
      if (name == "$rename" && !definition.is_meta(operand.as_string())) return false;
    }
  }
  return true;
}

}  // namespace

void Modification::prepare_for_many_measurements(SeriesTurn& turn) {
  const auto collection = writer_.engine().catalog().find(name_).collection;
  if (!collection || !collection->series) return;
  forget_id();
  if (update_ && !changes_only_meta(statement_.update, *collection->series)) {
    fail(ErrorCode::kInvalidOptions,
         "An update of many measurements may use only operators on the metaField; "
         "updateOne and findAndModify can change any field");
  }
  if (writer_.in_transaction()) return;
  if (update_) {
    turn.among_updates = std::unique_lock(turn_to_relabel(collection->table));
    turn.to_deletes.emplace(gate_for_deletes(), name_);
  } else {
    turn.among_deletes.emplace(gate_for_deletes(), name_);
  }
}

}  // namespace ostraca::shard
