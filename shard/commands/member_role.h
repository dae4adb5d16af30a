#pragma once

#include "shard/commands/data_service.h"

namespace ostraca::shard {

class Settings;

// What being a member of a replica set asks of every command: the right role and the lease before
// it, and commit and the write concern after it.
class MemberRole final : public Node {
 public:
  // `lone` is true without --replSet.
  MemberRole(Engine& engine, Settings& settings, bool lone);

  DataService& data() override { return data_; }
  Description describe(bool remote_handshake) override;
  void admit(Context& context, Access access) override;
  void conclude(Context& context, Access access) override;
  ClusterTime operation_time() override;

 private:
  void admit_read(Context& context);

  Engine& engine_;
  Settings& settings_;
  bool lone_;
  LocalData data_;
};

}  // namespace ostraca::shard
