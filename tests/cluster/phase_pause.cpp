#include "tests/cluster/phase_pause.h"

namespace ostraca::test {

PhasePause::PhasePause(Server& server, std::string_view phase)
    : server_(server), phase_(phase), earlier_hits_(configure("alwaysOn")) {}

void PhasePause::await_hit() const {
  poll_until("a move to reach the phase " + phase_,
             [this] { return configure("alwaysOn") > earlier_hits_; });
}

void PhasePause::end() {
  if (server_.responsive()) configure("off");
}

std::int64_t PhasePause::configure(std::string_view mode) const {
  const Document command{{"configureFailPoint", "pauseMigration"},
                         {"mode", mode},
                         {"data", Document{{"phase", phase_}}}};
  return server_.client().admin(command)["count"].to_long();
}

}  // namespace ostraca::test
