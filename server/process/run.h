#pragma once

#include <memory>

#include "proto/function_ref.h"
#include "server/process/options.h"

namespace ostraca {

// Owns a running server of any type; releasing it shuts the server down.
using RunningServer = std::shared_ptr<void>;

// The whole life of a server process; returns its exit code, which follows MongoDB's.
//
//   int main(int argc, char** argv) {
//     return run_server(Program::kShard, argc, argv,
//                       [](const Options& options) { return std::make_unique<Node>(options); });
//   }
//
// Call it before any thread exists. `start` runs on the main thread with the log open, and returns
// once the server is listening, or throws. The options outlive the server. The server is released
// on the main thread too, after SIGTERM, SIGINT or request_shutdown(); if that takes too long, the
// process ends without it.
int run_server(Program program, int argc, char* const* argv,
               FunctionRef<RunningServer(const Options&)> start);

// Does what SIGTERM does, and returns at once. Any thread.
void request_shutdown();

// Renames the log file, unless the options leave that to another program, and opens it anew.
// Throws Error.
void rotate_log(const Options& options);

}  // namespace ostraca
