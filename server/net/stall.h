#pragma once

namespace ostraca::net {

// Held inside run_blocking() around a wait that may be long, and whose end may itself need a
// worker. Another thread takes this one's place in the pool meanwhile. Elsewhere it does nothing.
class Stall {
 public:
  Stall();  // Throws Error(ExceededTimeLimit) if too many workers are stalled.
  ~Stall();
  Stall(const Stall&) = delete;
  Stall& operator=(const Stall&) = delete;
};

}  // namespace ostraca::net
