#pragma once

#include <memory>

#include "server/commands/command.h"
#include "server/commands/context.h"

namespace ostraca::shard {

class Engine;

// Around each command of a transaction other than those that end it.
void admit_statement(Engine& engine, Context& context);
void conclude_statement(Context& context);

// Serves commitTransaction, abortTransaction and the commands of
// server/cluster/transaction_messages.h. Destroy it after the server's commands and the engine's
// duties have ended, and before the engine.
class TransactionCommands {
 public:
  // Adds the commands, and the primary's duty behind them.
  TransactionCommands(Server& server, Engine& engine);
  ~TransactionCommands();

  struct Impl;

 private:
  std::unique_ptr<Impl> impl_;
};

}  // namespace ostraca::shard
