#pragma once

#include "server/commands/command.h"

namespace ostraca {

class Server;

// The bulkWrite command: inserts, updates and deletes on any collections, with a cursor of their
// results. Each run of like operations goes to DataService::write() in turn.
Document run_bulk_write(Server& server, Context& context, const Arguments& args);

}  // namespace ostraca
