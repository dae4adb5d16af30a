#pragma once

#include <deque>
#include <string>
#include <vector>

#include "tests/support/server.h"

// Servers put together as an administrator would, with replSetInitiate and addShard.
// Each constructor returns when writes are possible.
namespace ostraca::test {

class Deployment {
 public:
  virtual ~Deployment() = default;

  // Ends in "/" or in an option; with_option() adds more.
  virtual std::string uri() const = 0;
  virtual std::vector<Server*> servers() = 0;

  Client client() const { return Client(uri()); }
  void kill_all();
  void start_all();  // Starts the servers that are not running, and waits until they answer.
  void show_logs();
};

// with_option(uri, "retryWrites=false")
std::string with_option(const std::string& uri, const std::string& option);

// One member alone: Ostraca's needs no set-up, and MongoDB's is made a replica set.
class Single : public Deployment {
 public:
  explicit Single(const Programs& programs = Programs::under_test());

  std::string uri() const override { return server_.uri(); }
  std::vector<Server*> servers() override { return {&server_}; }
  Server& server() { return server_; }

 private:
  Server server_;
};

class ReplicaSet : public Deployment {
 public:
  struct Options {
    std::string name = "rs";
    int members = 3;
    Role role = Role::kShard;
    Flags flags;
    bool initiate = true;  // If false, the constructor only launches the members.
  };

  explicit ReplicaSet(int members = 3) : ReplicaSet(Options{.members = members}) {}
  explicit ReplicaSet(Options options, Programs programs = Programs::under_test());

  std::string uri() const override;
  std::vector<Server*> servers() override;
  const std::string& name() const { return options_.name; }
  std::string connection_string() const;  // "name/host:port,host:port"
  Server& member(std::size_t index) { return members_.at(index); }

  Document default_config() const;
  void initiate(DocumentView config);  // Waits for the members to listen, not for an election.
  void wait_until_ready();  // There is a primary, and the other responsive members are secondaries.
  // These wait for a responsive member in that state.
  Server& primary() { return wait_for_member("isWritablePrimary"); }
  Server& secondary() { return wait_for_member("secondary"); }
  // Launches one more server, which the caller adds with replSetReconfig.
  Server& launch_member();

 private:
  std::string hosts() const;
  Server& wait_for_member(std::string_view hello_flag);

  Options options_;
  Programs programs_;
  std::deque<Server> members_;
};

// Shards are named shard0, shard1...
class Cluster : public Deployment {
 public:
  struct Shape {
    int shards = 2;
    int members = 1;  // Of each shard.
    int config_members = 1;
    int routers = 1;
  };

  Cluster() : Cluster(Shape{}) {}
  explicit Cluster(Shape shape, const Programs& programs = Programs::under_test());

  std::string uri() const override { return routers_.front().uri(); }  // The first router's.
  std::vector<Server*> servers() override;
  ReplicaSet& config() { return config_; }
  ReplicaSet& shard(std::size_t index) { return shards_.at(index); }
  Server& router(std::size_t index = 0) { return routers_.at(index); }

 private:
  ReplicaSet config_;
  std::deque<ReplicaSet> shards_;
  std::deque<Server> routers_;
};

bool is_router(Client& client);

}  // namespace ostraca::test
