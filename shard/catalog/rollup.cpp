#include "shard/catalog/rollup.h"

#include <algorithm>

#include "proto/fields.h"
#include "server/net/task.h"
#include "server/query/pipeline/materialization.h"

namespace ostraca::shard {
namespace {

// A definition is parsed under the catalog's mutex, so folding its constants must not yield.
thread_local bool is_parsing = false;

struct Parsing {
  Parsing() { is_parsing = true; }
  ~Parsing() { is_parsing = false; }
};

void cooperate_unless_parsing() {
  if (!is_parsing) net::cooperate();
}

}  // namespace

Rollup::Rollup(DocumentView definition) : spec(definition) {
  const Fields fields(spec, "rollup");
  const Parsing parsing;
  plan = std::make_shared<query::Materialization>(
      fields.array("pipeline"), fields.document_or_empty("collation"), cooperate_unless_parsing);
}

std::vector<Document> specs_of(std::span<const Rollup> rollups) {
  std::vector<Document> specs;
  for (const Rollup& rollup : rollups) specs.push_back(rollup.spec);
  return specs;
}

bool assign_specs(std::vector<Rollup>& rollups, std::span<const Document> specs) {
  const auto spec_bytes = [](const Rollup& rollup) { return rollup.spec.bytes(); };
  const auto is_unwanted = [specs](const Rollup& rollup) {
    return std::ranges::count(specs, rollup.spec.bytes(), &Document::bytes) == 0;
  };
  bool changed = std::erase_if(rollups, is_unwanted) != 0;
  for (const Document& spec : specs) {
    if (std::ranges::count(rollups, spec.bytes(), spec_bytes) != 0) continue;
    rollups.emplace_back(spec);
    changed = true;
  }
  return changed;
}

}  // namespace ostraca::shard
