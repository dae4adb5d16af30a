#pragma once

#include <cstdint>
#include <string>

#include "tests/faults/disk/ledger.h"

namespace ostraca::test::disk {

// Undoes some of what the ledger notes for the data folder, and returns how many changes.
int undo_unsynced(const Ledger& ledger, const std::string& data_folder, std::uint64_t seed);

}  // namespace ostraca::test::disk
