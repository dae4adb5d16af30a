#pragma once

#include <span>

// Replaces this process by a fresh run of its own command line, with the same pid. To the data that
// is a crash. Only the first function is for others than run_server().
namespace ostraca::restart {

// Any thread. The process exits instead if it is being stopped, or has restarted too often.
[[noreturn]] void demand();

// Before any thread exists, and before the secrets among the arguments are overwritten.
void prepare(std::span<char* const> arguments);
bool has_happened();

// For the thread that takes the signals, after SIGUSR1. It acts for the one that demands, whose
// low priority the new run would inherit.
void perform_if_demanded();
// For the same, once it has been told to stop.
void forbid();

}  // namespace ostraca::restart
