#pragma once

#include <sys/types.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "deploy/layout.h"
#include "server/process/files.h"

// The processes of a cluster. Each holds a record lock in its node's folder for as long as it
// lives, and the kernel names the holder. Unlike a pid file, that cannot come to mean a stranger.
namespace ostraca::deploy {

// Keeps other `up` and `down` commands out of the folder until closed. Throws if one is running.
Descriptor lock_cluster(const std::string& folder);

std::optional<pid_t> running_pid(const Node& node);

// Starts the node's program, which lies beside this one, detached from the terminal and with its
// output in the node's log. Returns once running_pid() would find it.
void launch(const Node& node, std::vector<std::string> arguments);

// The last line of the node's log, which says why it ended.
std::string last_words(const Node& node);

// Stops those of the nodes that run, waits for them, and returns how many there were.
std::size_t stop(std::span<const Node> nodes);

}  // namespace ostraca::deploy
