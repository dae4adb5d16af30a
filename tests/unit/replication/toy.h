#pragma once

#include <atomic>
#include <mutex>

#include "server/net/sync.h"
#include "shard/replication/member.h"

namespace ostraca::replication {

class ScratchFolder {
 public:
  ScratchFolder();
  ~ScratchFolder();
  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

// Its state is all the payloads so far, joined. What is not flushed is lost when it is destroyed.
class ToyMachine : public StateMachine {
 public:
  explicit ToyMachine(std::string directory);

  std::string contents() const;
  Term term() const { return term_; }  // 0 unless it is leading.
  int installs() const { return installs_; }

  Index durable_index() const override { return durable_; }
  ClusterTime applied_time() const override { return {}; }
  void apply(std::span<const CommittedEntry> entries) override;
  void start_flush() override;
  void start_leading(Term term) override;
  void stop_leading() override;
  Index create_checkpoint(const std::string& directory) override;
  void install_checkpoint(const std::string& directory) override;

 private:
  void load();
  void save(const std::string& path) const;

  std::string path_;
  mutable std::mutex mutex_;
  std::string contents_;
  Index applied_ = 0;
  std::atomic<Index> durable_ = 0;
  std::atomic<Term> term_ = 0;
  std::atomic<int> installs_ = 0;
};

// A replica behind just enough of a server, on a loopback port that it keeps across restarts.
class ToyNode {
 public:
  explicit ToyNode(std::string set_name = "set", std::uint64_t retention_bytes = 1U << 20U);
  ~ToyNode();

  void start();
  void stop();

  std::string host() const { return address.to_string(); }
  Member& member() { return replica->impl().member; }
  bool is(MemberState state) const { return replica && replica->state() == state; }
  // Runs `work` in a fiber, as a command would be, and rethrows its Error.
  void run(FunctionRef<void()> work);
  // Proposes, and waits until it is applied here.
  void write(std::string_view bytes);

  ScratchFolder folder;
  std::string set_name;
  std::uint64_t retention_bytes;
  net::Address address{"127.0.0.1", 0};
  std::unique_ptr<ToyMachine> machine;
  std::unique_ptr<Replica> replica;

 private:
  void serve(net::Socket& socket);
  Document answer(DocumentView command, std::function<void(net::Socket)>& next_owner);

  std::unique_ptr<net::Listener> listener_;
  std::unique_ptr<net::TaskGroup> tasks_;
};

// Polls for up to ten seconds.
bool eventually(FunctionRef<bool()> condition);

}  // namespace ostraca::replication
