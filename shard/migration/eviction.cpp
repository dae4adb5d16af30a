#include "shard/migration/eviction.h"

#include <chrono>
#include <string>
#include <vector>

#include "shard/transaction/engine.h"
#include "shard/transaction/multi_write_gate.h"
#include "shard/transaction/transaction_table.h"

namespace ostraca::shard {
namespace {

constexpr std::chrono::milliseconds kPatience{500};

[[noreturn]] void keep_evicting(Engine& engine, FunctionRef<std::vector<Namespace>()> list_names) {
  while (true) {
    net::sleep_for(kPatience);
    for (const Namespace& name : list_names()) {
      engine.transactions().abort_writers(name, "the cluster has changed a collection it writes");
    }
  }
}

}  // namespace

Eviction::Eviction(Engine& engine, const Namespace& name) {
  task_.spawn(*net::Loop::current(),
              [&engine, name] { keep_evicting(engine, [&] { return std::vector{name}; }); });
}

Eviction::Eviction(Engine& engine, std::string_view database) {
  task_.spawn(*net::Loop::current(), [&engine, name = std::string(database)] {
    keep_evicting(engine, [&] { return engine.transaction_gate().names_in_use(name); });
  });
}

}  // namespace ostraca::shard
