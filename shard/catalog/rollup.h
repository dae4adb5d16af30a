#pragma once

#include <memory>
#include <span>
#include <vector>

#include "shard/storage/keys.h"

namespace ostraca::query {
class Materialization;
}

namespace ostraca::shard {

// The groups that a collection keeps for materialized views. Like an index, it belongs to the
// collection on each of its shards, and no answer depends on its being there. Views that agree up
// to their $group share one.
struct Rollup {
  explicit Rollup(DocumentView definition);

  Document spec;  // {pipeline: the stages through the $group, collation}
  std::shared_ptr<const query::Materialization> plan;
  TableId table{};     // None until its build begins. From then on writes keep it up.
  bool ready = false;  // It also has the documents from before that.

  bool is_kept() const { return table != TableId{}; }
};

std::vector<Document> specs_of(std::span<const Rollup> rollups);
// Makes these the specs. A rollup that is there already stays, and any other has yet to be built.
// Returns whether anything changed.
bool assign_specs(std::vector<Rollup>& rollups, std::span<const Document> specs);

}  // namespace ostraca::shard
