#pragma once

#include <atomic>
#include <functional>
#include <list>

#include "server/commands/command.h"
#include "server/commands/context.h"
#include "server/net/sync.h"

namespace ostraca::shard {

class Engine;

// What the config servers send to each shard: {_installSettings: Settings::stored()}.
inline constexpr std::string_view kInstallSettings = "_installSettings";

// The default concerns and the block on clients' writes. They are documents of config.settings, so
// they are replicated as any data is; a primary reads them once in its term. Thread-safe.
class Settings {
 public:
  Settings(Server& server, Engine& engine) : server_(server), engine_(engine) {}

  // For a primary, before each write: gives it the default write concern, or refuses it.
  void apply(Context& context);

  // Each is a command, and returns its reply.
  Document get_default_concerns(const Arguments& args);
  Document set_default_concerns(const Arguments& args);
  Document set_write_block(const Arguments& args);
  void install(const Arguments& args);

  Array stored();
  // Called after a client's change, and may fail its command. Set before the server starts.
  std::function<void()> on_change;

 private:
  struct State {
    Document concerns;  // Each as it is stored, or empty.
    Document block;
    WriteConcern write_concern;
    bool blocks_writes = false;
  };

  Document read(std::string_view id);
  void write(DocumentView document);
  void change(std::string_view id, Builder& fields);
  void load();

  Server& server_;
  Engine& engine_;
  net::Mutex changing_;
  net::Mutex loading_;
  std::atomic<std::uint64_t> loaded_term_ = 0;
  std::atomic<const State*> state_ = nullptr;  // Null while there is nothing to apply.
  std::list<State> states_;                    // Running commands may refer to any of them.
};

}  // namespace ostraca::shard
