#pragma once

#include "tests/cluster/fixtures.h"

namespace ostraca::test {

// Stops the moves that reach a phase on one server, for as long as it lives or until end().
class PhasePause {
 public:
  PhasePause(Server& server, std::string_view phase);
  ~PhasePause() { end(); }
  PhasePause(const PhasePause&) = delete;
  PhasePause& operator=(const PhasePause&) = delete;

  void await_hit() const;
  void end();

 private:
  std::int64_t configure(std::string_view mode) const;  // Returns the number of hits so far.

  Server& server_;
  std::string phase_;
  std::int64_t earlier_hits_;
};

}  // namespace ostraca::test
