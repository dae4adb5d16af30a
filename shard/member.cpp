#include "shard/member.h"

#include "server/commands/analyze_shard_key.h"
#include "server/log.h"
#include "server/monitoring/monitoring.h"
#include "server/parameters.h"
#include "server/process/disk_space.h"
#include "server/topology.h"
#include "shard/bucket/sealer.h"
#include "shard/commands/administration.h"
#include "shard/commands/expiry.h"
#include "shard/commands/maintenance.h"
#include "shard/commands/member_role.h"
#include "shard/commands/settings.h"
#include "shard/commands/sharding.h"
#include "shard/commands/snapshots.h"
#include "shard/commands/staging_area.h"
#include "shard/commands/survey.h"
#include "shard/commands/transactions.h"
#include "shard/commands/user_watch.h"
#include "shard/index/build.h"
#include "shard/repair.h"
#include "shard/transaction/sequencer.h"
#include "shard/view/rollup_duties.h"

namespace ostraca::shard {
namespace {

// Drivers judge a secondary's staleness by its last write, so an idle primary logs its time.
constexpr std::chrono::seconds kIdleWritePeriod{10};

void keep_time_moving(Sequencer& sequencer) {
  for (ClusterTime seen = sequencer.applied_time();; net::sleep_for(kIdleWritePeriod)) {
    try {
      if (sequencer.applied_time() == seen) sequencer.wait(sequencer.stamp_no_op());
    } catch (const Error& error) {
      // Writes are refused during a step-down, which may yet fail.
      if (error.code() != ErrorCode::kNotWritablePrimary) throw;
    }
    seen = sequencer.applied_time();
  }
}

Document run_advance_time(Engine& engine, Context& context, const Arguments& args) {
  const ClusterTime time = args.time(args.name());
  engine.clock().observe(time);
  if (engine.sequencer().applied_time() < time) {
    context.last_write = engine.sequencer().stamp_no_op();
  }
  return {};
}

constexpr Command<Engine> kCommands[] = {
    {"_advanceTime",
     "Logs a time that a secondary is waiting for.",
     {Action::kInternal, Scope::kCluster},
     Access::kWrite,
     {},
     run_advance_time},
};

}  // namespace

struct Member::Impl {
  explicit Impl(const Options& options)
      : folder(open_and_repair(options)),
        server(options),
        disk_space(options.db_path, server.parameters().min_free_disk_megabytes),
        engine(folder.subfolder(kStoreFolder), options.memory_bytes, server.clock()),
        replica({.directory = folder.subfolder(kReplicationFolder),
                 .set_name = options.replica_set,
                 .configsvr = options.program == Program::kConfigServer,
                 .address = {options.bind_hosts.front(), options.port},
                 .log_retention_bytes = options.log_retention_bytes,
                 .max_apply_lag_bytes =
                     static_cast<std::uint64_t>(server.parameters().max_apply_lag_bytes),
                 .on_change = [this] { server.topology().announce_change(); }},
                engine.state_machine()),
        role(engine, settings, options.replica_set.empty()) {}

  DataFolder folder;
  Server server;
  disk::Watch disk_space;
  Engine engine;
  replication::Replica replica;
  Settings settings{server, engine};
  MemberRole role;
  std::unique_ptr<Administration> administration = add_administration(server, engine, settings);
  Sharding sharding{server, engine};
  TransactionCommands transactions{server, engine};
  StagingArea staging{server, engine};
  MemberSnapshots snapshots{server, engine};
  std::unique_ptr<KeyObserver> user_watch = serve_users(server, engine);
  bool stopped = false;
};

Member::Member(const Options& options) : impl_(std::make_unique<Impl>(options)) {
  engine().attach(impl_->replica);
  replication::add_commands(server().commands(), impl_->replica);
  server().commands().add(kCommands, engine());
  add_analyze_shard_key(server(), nullptr);
  add_maintenance_commands(server().commands(), engine());
  add_sharding_commands(server(), impl_->sharding);
  add_surveys(server(), engine());
  server().monitoring().sections.push_back(
      {"diskSpace", [this] { return impl_->disk_space.describe(); }});
  net::Loop& loop = server().background_loop();
  engine().add_primary_duty(loop, [this] { keep_time_moving(engine().sequencer()); });
  engine().add_primary_duty(loop, [this] { adopt_index_builds(engine()); });
  engine().add_primary_duty(loop, [this] { build_rollups(engine()); });
  engine().add_primary_duty(loop, [this] { tidy_rollups(engine()); });
  engine().add_primary_duty(loop, [this] { expire_documents(server(), engine()); });
  engine().add_primary_duty(loop, [this] { keep_series_sealed(engine()); });
}

Member::~Member() { stop(); }

void Member::start() {
  server().start(impl_->role);
  impl_->replica.start();
}

void Member::stop() {
  if (std::exchange(impl_->stopped, true)) return;
  impl_->replica.stop();
  server().stop();
  try {
    engine().close();
  } catch (const Error& error) {
    log::warning("The next start will replay the log, since the store was not flushed: {}",
                 error.what());
  }
}

Server& Member::server() { return impl_->server; }
Settings& Member::settings() { return impl_->settings; }
Engine& Member::engine() { return impl_->engine; }

}  // namespace ostraca::shard
