#pragma once

namespace ostraca {

// Reports and aborts in every build type: a restart is cheaper than writing from a corrupt state.
[[noreturn]] void invariant_failed(const char* condition, const char* file, int line);

}  // namespace ostraca

// For bugs only: no input may reach a failing invariant.
#define INVARIANT(condition) \
  ((condition) ? void() : ::ostraca::invariant_failed(#condition, __FILE__, __LINE__))
