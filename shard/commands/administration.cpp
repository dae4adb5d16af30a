#include "shard/commands/administration.h"

#include "server/monitoring/monitoring.h"
#include "server/server.h"
#include "server/version.h"
#include "shard/commands/settings.h"
#include "shard/commands/statistics.h"
#include "shard/replication/replica.h"
#include "shard/transaction/ledger.h"
#include "shard/transaction/sequencer.h"
#include "shard/transaction/transaction_table.h"

namespace ostraca::shard {
namespace {

constexpr std::chrono::milliseconds kDefaultLockPatience{90'000};
constexpr std::chrono::milliseconds kLeastLockPatience{1000};

class MemberAdministration final : public Administration {
 public:
  MemberAdministration(Engine& engine, Settings& settings) : engine_(engine), settings_(settings) {}

  Document kill_operation(Context& context, const Arguments& args) override {
    return kill_local_operation(context.server, args);
  }

  // Whatever has been applied is in the log, on disk.
  Document fsync(Context&, const Arguments& args) override {
    Sequencer& sequencer = engine_.sequencer();
    if (args.flag("lock")) return lock(args);
    if (const replication::Term term = sequencer.term(); term != 0)
      sequencer.wait_for_stamped(term);
    return {{"numFiles", 1}};
  }

  Document fsync_unlock(Context&, const Arguments&) override {
    const std::optional<std::int64_t> left = engine_.sequencer().resume_writes();
    if (!left) fail(ErrorCode::kIllegalOperation, "fsyncUnlock called when not locked");
    return {{"info", "fsyncUnlock completed"}, {"lockCount", *left}};
  }

  Document get_default_concerns(Context&, const Arguments& args) override {
    return settings_.get_default_concerns(args);
  }
  Document set_default_concerns(Context& context, const Arguments& args) override {
    engine_.replica().check_write_concern(context.write_concern.members);
    return settings_.set_default_concerns(args);
  }
  Document set_write_block(Context&, const Arguments& args) override {
    return settings_.set_write_block(args);
  }
  Document data_size(Context& context, const Arguments& args) override {
    return shard::data_size(engine_, context, args);
  }

 private:
  Document lock(const Arguments& args) {
    Sequencer& sequencer = engine_.sequencer();
    if (sequencer.term() == 0) unsupported("fsync with lock on a secondary");
    // Even with nothing to wait for, taking the lock is a round of replication.
    const std::chrono::milliseconds patience(
        std::max<std::int64_t>(args.optional_integer("fsyncLockAcquisitionTimeoutMillis")
                                   .value_or(kDefaultLockPatience.count()),
                               kLeastLockPatience.count()));
    const std::int64_t count = sequencer.pause_writes();
    try {
      const net::TimeLimit limit(net::Clock::now() + patience, ErrorCode::kLockTimeout);
      sequencer.wait(sequencer.stamp_no_op());
      // Their decisions cannot be held back, since reads wait for those.
      for (const Ledger::Entry& prepared : engine_.ledger().list(Ledger::Stage::kPrepared)) {
        prepared->wait();
      }
      sequencer.wait_for_stamped(sequencer.require_term());
    } catch (const Error&) {
      sequencer.resume_writes();
      throw;
    }
    return {{"info", "now locked against writes, use db.fsyncUnlock() to unlock"},
            {"lockCount", count},
            {"seeAlso", "docs/monitoring.md"}};
  }

  Engine& engine_;
  Settings& settings_;
};

Document run_install_settings(Settings& settings, Context&, const Arguments& args) {
  settings.install(args);
  return {};
}

constexpr Command<Settings> kCommands[] = {
    {.name = kInstallSettings,
     .help = "Takes over the cluster's default concerns and its block on writes.",
     .privilege = {Action::kInternal, Scope::kCluster},
     .access = Access::kWrite,
     .run = run_install_settings},
};

Document describe_transactions(const TransactionTable::Census& census) {
  const auto idle = static_cast<std::int64_t>(census.idle.size());
  const std::int64_t open = census.active + idle;
  return {{"currentActive", census.active},
          {"currentInactive", idle},
          {"currentOpen", open},
          {"totalStarted", census.started},
          {"totalCommitted", census.committed},
          {"totalPrepared", census.prepared},
          {"totalAborted", census.started - census.committed - census.prepared - open}};
}

Document describe_storage_engine() {
  return {{"name", kStorageEngine},
          {"supportsCommittedReads", true},
          {"supportsSnapshotReadConcern", true},
          {"readOnly", false},
          {"persistent", true}};
}

}  // namespace

std::unique_ptr<Administration> add_administration(Server& server, Engine& engine,
                                                   Settings& settings) {
  auto administration = std::make_unique<MemberAdministration>(engine, settings);
  add_administration_commands(server.commands(), *administration);
  server.commands().add(kCommands, settings);

  Monitoring& monitoring = server.monitoring();
  monitoring.idle_transactions = [&engine] { return engine.transactions().census().idle; };
  monitoring.sections.push_back({"catalogStats", [&engine] { return catalog_stats(engine); }});
  monitoring.sections.push_back({"storageEngine", describe_storage_engine});
  monitoring.sections.push_back({"transactions", [&engine] {
                                   return describe_transactions(engine.transactions().census());
                                 }});
  return administration;
}

}  // namespace ostraca::shard
