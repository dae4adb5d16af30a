#pragma once

#include <memory>

#include "server/query/machine.h"

namespace ostraca {

struct Options;
class Parameters;

// Spill files go in the data folder, or without one, in TMPDIR. The parameters must outlive it.
std::unique_ptr<query::Machine> make_machine(const Options& options, const Parameters& parameters);

}  // namespace ostraca
