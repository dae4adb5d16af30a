#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proto/compare.h"
#include "proto/namespace.h"

namespace ostraca::query {

class Machine;
class MemoryAccount;
class Pipeline;
class Source;

// A first stage whose documents the node makes up: $collStats, $indexStats, $currentOp...
struct NodeSourceRequest {
  const Namespace& ns;
  std::string_view name;  // With its '$'.
  DocumentView spec;
};

// How a running query reaches anything but its own input.
class Collections {
 public:
  virtual ~Collections() = default;
  // Runs a whole pipeline on pipeline.environment().ns, wherever that lives, in the snapshot of
  // the query that asks. The pipeline and its environment outlive the result.
  virtual std::unique_ptr<Source> open(const Pipeline& pipeline) = 0;
  // Checks the spec, and refuses by name a stage that this node does not provide.
  virtual std::unique_ptr<Source> provide(const NodeSourceRequest& request) = 0;
};

// Called now and then by long loops. It may switch fibers, and throws to interrupt the query.
using CooperateHook = void (*)();

inline constexpr std::size_t kDefaultMemoryBudget = std::size_t{100} << 20;

struct Variable {
  std::string name;
  OwnedValue value;
};

// What the parts of one query share. Filled in before parsing and constant from then on.
// A Pipeline and its Sources point to it, so it must stay in place while they live; an Expression,
// a Projection and a Transformer copy what they need.
struct Environment {
  Namespace ns;  // Only a Pipeline reads it.
  const Collator* collator = nullptr;
  // $$NOW and $$CLUSTER_TIME. The router chooses them, so that all shards agree.
  Date now;
  std::optional<ClusterTime> cluster_time;
  std::size_t memory_budget_bytes = kDefaultMemoryBudget;  // For each blocking stage.
  MemoryAccount* memory = nullptr;   // For all of them together. Without one, they have no bound.
  const Machine* machine = nullptr;  // Without one, a query stays on its thread and in memory.
  bool allows_disk = false;          // Whether a stage may spill past its budget. Needs a machine.
  CooperateHook cooperate_hook = nullptr;
  DocumentView (*user_roles)() = nullptr;  // Gives the array $$USER_ROLES; without it, none.
  Collections* collections = nullptr;      // Only running a Pipeline needs it.
  std::vector<Variable> variables;         // A later one hides an earlier one of the same name.
  int pipeline_depth = 0;                  // How many $lookup, $unionWith and $facet enclose this.
  std::size_t outer_stages = 0;  // How many stages of those pipelines come after this one.

  // Evaluates a command's `let` into `variables`. Set the other members first.
  void define_variables(DocumentView let);
  // A `let` that gives another node the same variables.
  Document variables_as_let() const;

  bool strict_api = false;
  // For a stage or an operator that is not in version 1 of the Stable API. Throws under apiStrict.
  void note_unstable(std::string_view feature) const;

  void cooperate() const {
    if (cooperate_hook != nullptr) cooperate_hook();
  }
};

}  // namespace ostraca::query
