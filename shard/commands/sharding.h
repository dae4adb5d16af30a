#pragma once

#include "server/server.h"
#include "shard/migration/arrivals.h"
#include "shard/migration/copy_donor.h"
#include "shard/migration/copy_recipient.h"
#include "shard/migration/donor.h"
#include "shard/migration/orphans.h"

namespace ostraca::shard {

// What a member keeps for its part in a cluster. Destroy it after the server's commands and the
// engine's duties have ended, and before the engine.
struct Sharding {
  Sharding(Server& server, Engine& engine)
      : engine(engine),
        donor(engine),
        cleaner(engine),
        copy_donor(engine),
        copy_recipient(engine, server.background_loop()) {}

  Engine& engine;
  Donor donor;
  OrphanCleaner cleaner;
  Arrivals arrivals;
  CopyDonor copy_donor;
  CopyRecipient copy_recipient;
};

// Adds the commands of shard/migration/messages.h, and the primary's duties behind them.
void add_sharding_commands(Server& server, Sharding& sharding);

}  // namespace ostraca::shard
