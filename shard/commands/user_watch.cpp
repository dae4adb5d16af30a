#include "shard/commands/user_watch.h"

#include <algorithm>
#include <utility>

#include "server/auth/access_control.h"
#include "server/auth/management.h"
#include "server/auth/store.h"
#include "server/auth/user_news.h"
#include "server/server.h"
#include "server/topology.h"
#include "shard/transaction/engine.h"

namespace ostraca::shard {
namespace {

// A router that waits on a primary which has been cut off finds out after this long.
constexpr std::chrono::seconds kLongestWait{5};

class UserWatch final : public KeyObserver {
 public:
  UserWatch(auth::AccessControl& access_control, Engine& engine)
      : access_control_(access_control), engine_(engine) {
    engine.add_observer(*this);
  }
  ~UserWatch() override { engine_.remove_observer(*this); }
  UserWatch(const UserWatch&) = delete;
  UserWatch& operator=(const UserWatch&) = delete;

 private:
  void note(const Change& change) override {
    const TableId table = table_of(change.key);
    if (table == TableId::kCollections) {
      changed_ = changed_ || change.key.substr(kTablePrefixSize).starts_with("admin.");
    } else if (std::ranges::find(tables_, table) != tables_.end()) {
      changed_ = true;
    }
  }

  void published() override {
    if (std::exchange(changed_, false)) replaced();
  }

  void replaced() override {
    tables_.clear();
    for (const auth::Kind kind : {auth::Kind::kUser, auth::Kind::kRole}) {
      const CatalogEntry entry = engine_.catalog().find(auth::collection_of(kind));
      // Every change to a document changes its record.
      if (entry.collection) tables_.push_back(entry.collection->table);
    }
    access_control_.forget_users();
  }

  auth::AccessControl& access_control_;
  Engine& engine_;
  std::vector<TableId> tables_;
  bool changed_ = true;
};

Document run_await_change(Server& server, Context&, const Arguments& args) {
  auth::AccessControl& access_control = server.access_control();
  const auto version = [&server](auth::Generation generation) {
    return Document{{"process", server.topology().process_id()},
                    {"generation", static_cast<std::int64_t>(generation)}};
  };
  const auth::Generation now = access_control.generation();
  if (args.subject().identical(version(now))) {
    access_control.await_change(now, net::Clock::now() + kLongestWait);
  }
  return {{"version", version(access_control.generation())}};
}

constexpr Command<Server> kConfigServerCommands[] = {
    {.name = auth::kAwaitUserChange,
     .help = "Answers once a user or a role has changed.",
     .privilege = {Action::kInternal, Scope::kCluster},
     .run = run_await_change},
};

}  // namespace

std::unique_ptr<KeyObserver> serve_users(Server& server, Engine& engine) {
  auth::add_management_commands(server);
  if (server.options().program == Program::kConfigServer) {
    server.commands().add(kConfigServerCommands, server);
  }
  if (!server.options().access_control) return nullptr;
  return std::make_unique<UserWatch>(server.access_control(), engine);
}

}  // namespace ostraca::shard
