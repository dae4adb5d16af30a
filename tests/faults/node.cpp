#include "tests/faults/node.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>

namespace ostraca::test {
namespace {

namespace fs = std::filesystem;

Control* create_control(const std::string& path, int node, int relay_port) {
  write_file(path, std::string(sizeof(Control), '\0'));
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  void* mapped = mmap(nullptr, sizeof(Control), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (mapped == MAP_FAILED) fail(ErrorCode::kFileNotOpen, "cannot map {}", path);
  return new (mapped)
      Control{static_cast<std::uint8_t>(node), static_cast<std::uint16_t>(relay_port)};
}

Programs preloaded(const std::string& program, Role role, const std::string& control_path,
                   const SimulatedDisk& disk) {
  Flags command{"/usr/bin/env", fmt::format("{}={}", kControlVariable, control_path),
                "LD_PRELOAD=" + program_path("fault-preload.so")};
  if (role != Role::kRouter) {
    command.back() += " " + SimulatedDisk::library();
    for (std::string& word : disk.environment()) command.push_back(std::move(word));
  }
  command.push_back(program_path(program));
  return {.shard = command, .configsvr = command, .router = command};
}

}  // namespace

Node::Node(std::string name, int number, const std::string& program, Role role, const Flags& flags,
           Network& network)
    : name_(std::move(name)),
      control_(create_control(folder_.path() + "/control", number, network.port())),
      server_(preloaded(program, role, folder_.path() + "/control", disk_), role, flags) {
  network.add_node(number, server_.port());
}

Node::~Node() {
  server_.kill();
  munmap(control_, sizeof(Control));
}

std::optional<Document> Node::ask(DocumentView command) {
  if (!responsive()) return std::nullopt;
  try {
    return Client::direct(address(), "connectTimeoutMS=1000&socketTimeoutMS=1500").admin(command);
  } catch (const Error&) {
    return std::nullopt;
  }
}

void Node::require_no_crash() {
  if (!meant_to_run_ || server_.running()) return;
  const int status = server_.process().wait();
  meant_to_run_ = false;
  if (has_failing_disk_) return;
  fail(ErrorCode::kInternalError, "{} ended by itself, with status {}", name_, status);
}

void Node::kill() {
  require_no_crash();
  meant_to_run_ = false;
  server_.kill();
}

void Node::stop() {
  // Until it listens, a signal ends it without a clean shutdown.
  if (has_failing_disk_ || !ask(Document{{"ping", 1}})) return kill();
  mend_disk();
  meant_to_run_ = false;
  server_.stop();
}

void Node::freeze() {
  if (responsive()) server_.freeze();
}

void Node::wipe() {
  kill();
  fs::remove_all(server_.data_folder());
  fs::create_directory(server_.data_folder());
  disk_.settle();
}

void Node::lose_power(std::uint64_t seed) {
  kill();
  disk_.lose_power(seed);
}

void Node::fail_next_sync() {
  has_failing_disk_ = true;
  disk_.fail_next_sync();
}

void Node::mend_disk() {
  disk_.set_full(false);
  disk_.stall({});
  if (!has_failing_disk_) return;
  // It may be on its way out, or about to be.
  kill();
  disk_.cancel_fault();
  has_failing_disk_ = false;
}

void Node::set_clock_offset(std::chrono::seconds offset) {
  control_->clock_offset_seconds = offset.count();
}

void Node::revive() {
  mend_disk();
  require_no_crash();
  meant_to_run_ ? server_.thaw() : server_.launch();
  meant_to_run_ = true;
}

void Node::save_log(const std::string& folder) const {
  fs::copy_file(fs::path(server_.data_folder()).replace_filename("log"),
                fmt::format("{}/{}-{}.log", folder, name_, server_.port()),
                fs::copy_options::overwrite_existing);
}

}  // namespace ostraca::test
