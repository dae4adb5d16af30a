#include "tests/faults/workloads/kinds.h"

namespace ostraca::test {

std::span<const WorkloadKind> workload_kinds() {
  static constexpr WorkloadKind kKinds[] = {
      {"register", make_register_workload}, {"append", make_append_workload},
      {"bank", make_bank_workload},         {"sets", make_sets_workload},
      {"changes", make_changes_workload},   {"views", make_views_workload},
  };
  return kKinds;
}

}  // namespace ostraca::test
