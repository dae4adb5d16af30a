#include "tests/faults/disk/cases/rack.h"

#include <algorithm>
#include <filesystem>

namespace ostraca::test {
namespace {

Programs on_disk(const SimulatedDisk& disk) {
  Programs programs = Programs::ostraca();
  Flags command = disk.environment();
  command.insert(command.begin(), {"/usr/bin/env", "LD_PRELOAD=" + SimulatedDisk::library()});
  command.insert(command.end(), {programs.shard[0], "--cacheSizeGB", "0.05", "--oplogSize", "1"});
  programs.shard = command;
  return programs;
}

}  // namespace

Machine::Machine(const Flags& flags)
    : disk(control_folder.path()), server(on_disk(disk), Role::kShard, flags) {}

bool Machine::says(std::string_view hello_flag) const {
  try {
    return server.client().admin(Document{{"hello", 1}})[hello_flag].truthy();
  } catch (const Error&) {
    return false;
  }
}

bool Machine::has_logged(std::string_view words) {
  return server.process().log().find(words) != std::string::npos;
}

std::vector<std::string> Machine::files(std::string_view part) const {
  std::vector<std::string> paths;
  for (const auto& file : std::filesystem::recursive_directory_iterator(server.data_folder())) {
    const std::string path = file.path();
    if (path.find(part, server.data_folder().size()) != std::string::npos) paths.push_back(path);
  }
  std::ranges::sort(paths);
  return paths;
}

std::optional<int> Machine::await_start() {
  poll_until("a start", [this] { return !server.running() || is_serving(); });
  return server.running() ? std::nullopt : std::optional(server.process().wait());
}

int Machine::cut_power(std::uint64_t seed) {
  server.kill();
  return disk.lose_power(seed);
}

Rack::Rack(int size, int seed) : random_(seed) {
  Builder config;
  config.add("_id", "rs").open_array("members");
  for (int id = 0; id < size; ++id) {
    const Machine& added = machines_.emplace_back(size > 1 ? Flags{"--replSet", "rs"} : Flags{});
    config.push(Document{{"_id", id}, {"host", added.server.address()}});
  }
  for (Machine& machine : machines_) machine.server.wait_until_listening();
  if (size > 1) {
    machines_[0].server.client().admin(Document{{"replSetInitiate", config.close().finish()}});
  }
  start_all();
}

Machine& Rack::primary() {
  auto found = machines_.end();
  poll_until("a primary", [&] {
    found = std::ranges::find_if(machines_, &Machine::is_primary);
    return found != machines_.end();
  });
  return *found;
}

Machine& Rack::secondary() {
  const Machine& leader = primary();
  while (true) {
    if (Machine& machine = any(); &machine != &leader) return machine;
  }
}

void Rack::start_all() {
  for (Machine& machine : machines_) {
    if (!machine.server.running()) machine.server.launch();
  }
  for (Machine& machine : machines_) machine.server.wait_until_listening();
  primary();
  poll_until("all to serve",
             [this] { return std::ranges::all_of(machines_, &Machine::is_serving); });
}

}  // namespace ostraca::test
