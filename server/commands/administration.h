#pragma once

#include "server/commands/command.h"

namespace ostraca {

class Server;

// The commands that a member carries out itself and a router passes on. Each returns the reply.
class Administration {
 public:
  virtual ~Administration() = default;

  virtual Document kill_operation(Context& context, const Arguments& args) = 0;
  virtual Document fsync(Context& context, const Arguments& args) = 0;
  virtual Document fsync_unlock(Context& context, const Arguments& args) = 0;
  virtual Document get_default_concerns(Context& context, const Arguments& args) = 0;
  virtual Document set_default_concerns(Context& context, const Arguments& args) = 0;
  virtual Document set_write_block(Context& context, const Arguments& args) = 0;
  virtual Document data_size(Context& context, const Arguments& args) = 0;
};

void add_administration_commands(CommandTable& table, Administration& administration);

// killOp for one of this process's own operations.
Document kill_local_operation(Server& server, const Arguments& args);

// The collection of a dataSize command, once its fields are known to go together.
Namespace check_data_size(const Arguments& args);

}  // namespace ostraca
