#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "shard/transaction/writer.h"

// Changing the rollups of a collection inside a Writer step. None of this waits for a lock or
// causes a write conflict.
namespace ostraca::shard {

class RollupChanges;

void stage_for_rollups(Writer& writer, const Collection& collection, const RecordId& id,
                       std::optional<DocumentView> old_document,
                       std::optional<DocumentView> new_document);

// For each change of a document: an insert has no old one, and a delete no new one. The rows are
// written once for all the steps of the write set. The id of a measurement is not read.
inline void update_rollups(Writer& writer, const Collection& collection, const RecordId& id,
                           std::optional<DocumentView> old_document,
                           std::optional<DocumentView> new_document) {
  if (collection.rollups.empty()) return;
  stage_for_rollups(writer, collection, id, old_document, new_document);
}

// Adds the changes to what is stored. Nothing else in the write set may change those tallies.
void write_tallies(Writer& writer, const Namespace& collection, const RollupChanges& changes);

// Moves these slots of one tally into its first. Any that cannot be moved now is a stray again.
void gather_strays(Writer& writer, const Namespace& collection,
                   std::span<const std::string_view> strays);

}  // namespace ostraca::shard
