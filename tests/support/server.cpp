#include "tests/support/server.h"

#include <sys/stat.h>

#include <algorithm>

#include <csignal>
#include <cstdlib>

namespace ostraca::test {
namespace {

const Flags& program_for(const Programs& programs, Role role) {
  if (role == Role::kRouter) return programs.router;
  return role == Role::kShard ? programs.shard : programs.configsvr;
}

}  // namespace

Programs Programs::under_test() {
  const char* folder = std::getenv("OSTRACA_TEST_MONGODB");
  return folder == nullptr ? ostraca() : mongodb(folder);
}

Programs Programs::ostraca() {
  return {.shard = {program_path("ostraca-shard")},
          .configsvr = {program_path("ostraca-configsvr")},
          .router = {program_path("ostraca-router")}};
}

Programs Programs::mongodb(const std::string& folder) {
  // By default a signalled shutdown first idles for 15 seconds.
  const Flags mongod{folder + "/mongod", "--nounixsocket", "--setParameter",
                     "shutdownTimeoutMillisForSignaledShutdown=0"};
  Programs programs{.shard = mongod,
                    .configsvr = mongod,
                    .router = {folder + "/mongos", "--nounixsocket", "--setParameter",
                               "mongosShutdownTimeoutMillisForSignaledShutdown=0"},
                    .is_mongodb = true};
  programs.configsvr.emplace_back("--configsvr");
  return programs;
}

Server::Server(const Programs& programs, Role role, const Flags& flags)
    : is_mongodb_(programs.is_mongodb),
      client_login_(programs.client_login),
      client_options_(programs.client_options),
      command_(program_for(programs, role)) {
  command_.insert(command_.end(), {"--port", std::to_string(port())});
  if (role != Role::kRouter) {
    mkdir(data_folder().c_str(), 0700);
    command_.insert(command_.end(), {"--dbpath", data_folder()});
  }
  command_.insert(command_.end(), flags.begin(), flags.end());
  if (programs.flags_of_next) {
    for (std::string& flag : programs.flags_of_next()) command_.push_back(std::move(flag));
  }
  launch();
}

Server::~Server() {
  // MongoDB's shutdown is slow, and is not what is being tested.
  if (is_mongodb_) kill();
}

std::string Server::address() const { return fmt::format("127.0.0.1:{}", port()); }

std::string Server::uri() const {
  return fmt::format("mongodb://{}/{}{}", client_login_ + address(),
                     client_options_.empty() ? "" : "?", client_options_);
}

void Server::launch() {
  INVARIANT(!running());
  process_.emplace(command_, folder_.path() + "/log");
}

void Server::wait_until_listening() {
  poll_until(address() + " to answer", [this] {
    return !process().running() || client().admin(Document{{"ping", 1}}).has("ok");
  });
  if (!process().running()) fail(ErrorCode::kOperationFailed, "{} did not start", command_[0]);
}

void Server::start() {
  launch();
  wait_until_listening();
  if (is_mongodb_ || std::ranges::count(command_, "--replSet") != 0) return;
  // A lone member listens while it replays its log.
  poll_until(address() + " to take writes", [this] {
    return !running() || client().admin(Document{{"hello", 1}})["isWritablePrimary"].truthy();
  });
}

void Server::stop() { process_.reset(); }

void Server::kill() {
  if (process_) process_->kill();
  process_.reset();
}

void Server::restart() {
  stop();
  start();
}

void Server::freeze() { process().signal(SIGSTOP); }

void Server::thaw() { process().signal(SIGCONT); }

void Server::show_log() const {
  if (process_) process_->show_log();
}

}  // namespace ostraca::test
