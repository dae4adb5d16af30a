#pragma once

#include <memory>

#include "server/server.h"

namespace ostraca::shard {

class Engine;
class Settings;

// A member of a replica set: all of ostraca-shard, and what ostraca-configsvr adds to.
class Member {
 public:
  // Opens the data folder. Until start(), commands and primary duties may be added.
  explicit Member(const Options& options);
  ~Member();  // Calls stop().

  void start();
  // Hands over leadership, ends the commands and the duties, and closes the store.
  void stop();

  Server& server();
  Engine& engine();
  Settings& settings();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace ostraca::shard
