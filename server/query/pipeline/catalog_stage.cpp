#include "server/query/pipeline/catalog_stage.h"

#include "proto/all_but.h"
#include "proto/error.h"
#include "proto/fields.h"
#include "server/query/pipeline/pipeline.h"
#include "server/query/pipeline/stage.h"

namespace ostraca::query {
namespace {

constexpr ErrorCode kTakesNoCollection{9621301};
constexpr int kNeedsObject = 9621302;

}  // namespace

CatalogSpec CatalogSpec::parse(DocumentView spec) {
  const Fields fields(spec, kCatalogStage);
  fields.allow_only({"shards", "tracked", "balancingConfiguration"});
  return {fields.strict_bool("shards"), fields.strict_bool("tracked"),
          fields.strict_bool("balancingConfiguration")};
}

Document CatalogSpec::row(std::string_view database, DocumentView listed, DocumentView sharded,
                          const Array& owners) const {
  Builder out;
  out.add("ns", fmt::format("{}.{}", database, listed["name"].as_string())).add("db", database);
  add_all_but(out, listed, "name");
  const bool has_key = !sharded.empty() && !sharded["unsplittable"].truthy();
  out.add("sharded", has_key).add("shardKey", has_key ? sharded["key"] : Value());
  if (tracked) out.add("tracked", !sharded.empty());
  if (shards) out.add("shards", owners);
  if (balancing && has_key) out.add("balancingEnabled", !sharded["noBalance"].truthy());
  return out.finish();
}

void parse_list_cluster_catalog(const StageSpec& spec) {
  CatalogSpec::parse(spec.document(kNeedsObject));
  if (spec.environment.ns.collection() != kNoCollection) {
    fail(kTakesNoCollection, "{} must be run with {{aggregate: 1}}", spec.name);
  }
  spec.environment.note_unstable(spec.name);
  spec.out.push_back(make_node_source_stage(spec, Origin::kMerger));
}

}  // namespace ostraca::query
