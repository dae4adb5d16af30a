#include "server/auth/pipeline_needs.h"

#include <algorithm>

#include "server/auth/user.h"

// This reads the stages as written, since parsing them already does work, such as evaluating
// constants. Where a field is repeated, the parser might take another than
// we do, so that is refused.
namespace ostraca::auth {
namespace {

using enum Action;

// Missing unless `spec` is a document that has it.
Value field(Value spec, std::string_view name) {
  Value found;
  for (const Element& element : spec.is_document() ? spec.as_document() : DocumentView()) {
    if (element.name != name) continue;
    if (!found.is_missing()) Fields(spec.as_document(), "stage").fail_repeated(name);
    found = element.value;
  }
  return found;
}

std::string_view text_or(Value value, std::string_view fallback) {
  return value.is_string() && !value.as_string().empty() ? value.as_string() : fallback;
}

DocumentView elements_of(Value value) {
  return value.is_array() || value.is_document() ? value.as_document() : DocumentView();
}

struct Reach {
  const Clearance& clearance;
  Resource source;
  bool bypasses_validation;

  // A collection's name, or {db, coll}.
  Resource other(Value name) const {
    return Resource::of(text_or(field(name, "db"), source.database),
                        text_or(name.is_document() ? field(name, "coll") : name, {}));
  }
  void require(Action action) const { clearance.require(action, source); }
  void require_on_cluster(Action action) const { clearance.require(action, Resource::cluster()); }
  void require_writing(const Resource& target, Action action) const {
    clearance.require(action, target);
    if (bypasses_validation) clearance.require(kBypassDocumentValidation, target);
  }

  void follow(Value stages) const;
  void follow_later_stages(Value stages) const;
  void follow_on(Value name, Value stages) const {
    Reach{clearance, other(name), bypasses_validation}.follow(stages);
  }
};

void lookup(const Reach& reach, Value spec) {
  reach.follow_on(field(spec, "from"), field(spec, "pipeline"));
}

void union_with(const Reach& reach, Value spec) { reach.follow_on(spec, field(spec, "pipeline")); }

void facet(const Reach& reach, Value spec) {
  for (const Element& branch : elements_of(spec)) reach.follow_later_stages(branch.value);
}

void out(const Reach& reach, Value spec) {
  for (const Action action : {kInsert, kRemove}) reach.require_writing(reach.other(spec), action);
}

void merge(const Reach& reach, Value spec) {
  const Resource target = reach.other(spec.is_document() ? field(spec, "into") : spec);
  if (!field(spec, "whenMatched").identical("fail")) reach.require_writing(target, kUpdate);
  if (text_or(field(spec, "whenNotMatched"), "insert") == "insert") {
    reach.require_writing(target, kInsert);
  }
}

void change_stream(const Reach& reach, Value spec) {
  const bool everywhere = field(spec, "allChangesForCluster").truthy();
  for (const Action action : {kChangeStream, kFind}) {
    reach.clearance.require(action, everywhere ? Resource::any_database() : reach.source);
  }
}

void current_op(const Reach& reach, Value spec) {
  if (field(spec, "allUsers").truthy()) reach.require_on_cluster(kInprog);
}

void list_sessions(const Reach& reach, Value spec) {
  const Name& self = reach.clearance.user()->name;
  const auto is_other = [&](const Element& user) {
    return !field(user.value, "user").identical(self.name) ||
           !field(user.value, "db").identical(self.database);
  };
  if (field(spec, "allUsers").truthy() ||
      std::ranges::any_of(elements_of(field(spec, "users")), is_other)) {
    reach.require_on_cluster(kListSessions);
  }
}

void list_catalog(const Reach& reach, Value) {
  if (reach.source.database == kAdminDatabase) return reach.require_on_cluster(kListClusterCatalog);
  reach.require(kListCollections);
}

struct StageNeeds {
  std::string_view name;
  void (*require)(const Reach& reach, Value spec);
  bool is_source = false;  // As the first stage, it reads none of the collection's documents.
};

constexpr StageNeeds kStageNeeds[] = {
    {"$lookup", lookup},
    {"$graphLookup", lookup},
    {"$unionWith", union_with},
    {"$facet", facet},
    {"$out", out},
    {"$merge", merge},
    {"$changeStream", change_stream, true},
    {"$documents", [](const Reach&, Value) {}, true},
    {"$collStats", [](const Reach& reach, Value) { reach.require(kCollStats); }, true},
    {"$indexStats", [](const Reach& reach, Value) { reach.require(kIndexStats); }, true},
    {"$currentOp", current_op, true},
    {"$listLocalSessions", list_sessions, true},
    {"$listSessions", list_sessions, true},
    {"$listClusterCatalog", list_catalog, true},
    {"$shardedDataDistribution",
     [](const Reach& reach, Value) { reach.require_on_cluster(kShardedDataDistribution); }, true},
};

const StageNeeds* needs_of(std::string_view stage) {
  const auto* found = std::ranges::find(kStageNeeds, stage, &StageNeeds::name);
  return found == std::end(kStageNeeds) ? nullptr : found;
}

void Reach::follow(Value stages) const {
  const StageNeeds* first = needs_of(elements_of(elements_of(stages).front().value).front().name);
  if (first == nullptr || !first->is_source) require(kFind);
  follow_later_stages(stages);
}

void Reach::follow_later_stages(Value stages) const {
  for (const Element& stage : elements_of(stages)) {
    for (const auto& [name, spec] : elements_of(stage.value)) {
      if (const StageNeeds* needs = needs_of(name)) needs->require(*this, spec);
    }
  }
}

}  // namespace

void require_for_pipeline(const Clearance& clearance, const Resource& source, Value stages,
                          bool bypasses_validation) {
  Reach{clearance, source, bypasses_validation}.follow(stages);
}

}  // namespace ostraca::auth
