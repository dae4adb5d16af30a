#pragma once

#include <memory>

#include "tests/faults/workload.h"

namespace ostraca::test {

std::unique_ptr<Workload> make_register_workload(Run& run, Random& random);
std::unique_ptr<Workload> make_append_workload(Run& run, Random& random);
std::unique_ptr<Workload> make_bank_workload(Run& run, Random& random);
std::unique_ptr<Workload> make_sets_workload(Run& run, Random& random);
std::unique_ptr<Workload> make_changes_workload(Run& run, Random& random);
std::unique_ptr<Workload> make_views_workload(Run& run, Random& random);

}  // namespace ostraca::test
