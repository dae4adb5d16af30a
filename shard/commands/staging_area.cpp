#include "shard/commands/staging_area.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "server/server.h"
#include "shard/commands/routing.h"
#include "shard/index/series_rules.h"
#include "shard/migration/inspection.h"

namespace ostraca::shard {
namespace {

using Step = StagingRequest::Step;

constexpr ErrorCode kTargetIsNoTimeSeries{7268700};
constexpr ErrorCode kTargetHasOtherOptions{7406103};

constexpr std::chrono::seconds kSweepPeriod = kStagingLease / 3;

bool is_temporary(const Collection& collection) {
  return collection.name == staging_name(collection.name.database(), collection.uuid);
}

// The first follows from the options.
std::vector<Document> secondary_indexes(const Collection& collection) {
  return definition_of(collection).indexes;
}

bool have_same_definition(const Collection& left, const Collection& right) {
  return left.options.bytes() == right.options.bytes() &&
         std::ranges::equal(secondary_indexes(left), secondary_indexes(right), {}, &Document::bytes,
                            &Document::bytes);
}

const CatalogEntry& open_target(Writer& writer, const Context& context, const Namespace& target) {
  const CatalogEntry& entry = open_routed(writer, context, target);
  entry.refuse_view();
  if (entry.tracked()) fail_sharded_target(target);
  if (entry.collection && entry.collection->is_capped()) {
    fail(ErrorCode{17152}, "$out cannot replace {}, which is capped", target.full());
  }
  return entry;
}

void require_time_series(const CatalogEntry& entry, const StagingRequest& request) {
  if (request.time_series.empty() || (!entry.collection && !entry.view)) return;
  if (!entry.collection || !entry.collection->series) {
    fail(kTargetIsNoTimeSeries, "{} is not a time-series collection", request.target.full());
  }
  if (!entry.collection->options["timeseries"].identical(request.time_series)) {
    fail(kTargetHasOtherOptions, "{} has other timeseries options", request.target.full());
  }
}

// With the options and indexes of the model, if there is one.
Collection new_temporary(Writer& writer, const StagingRequest& request, const Namespace& name,
                         const Collection* model) {
  if (model == nullptr) {
    const Document options = series_collection_options(request.time_series);
    return new_user_collection(writer, name, options, request.uuid);
  }
  Collection temporary = writer.new_collection(name, model->options, request.uuid);
  for (const Document& spec : secondary_indexes(*model)) {
    temporary.indexes.emplace_back(spec, writer.new_table());
  }
  return temporary;
}

void begin(Writer& writer, const Context& context, const StagingRequest& request,
           const Namespace& name) {
  require_time_series(open_routed(writer, context, request.target), request);
  const auto model = open_target(writer, context, request.target).collection;
  if (writer.open(name).collection) return;
  Collection temporary = new_temporary(writer, request, name, model.get());
  writer.set_new_rollups(temporary, writer.rollup_specs(request.target));
  writer.set_collection(std::move(temporary));
}

void commit(Writer& writer, const Context& context, const StagingRequest& request,
            const Namespace& name) {
  const auto replaced = open_target(writer, context, request.target).collection;
  if (replaced && replaced->uuid == request.uuid) return;
  const CatalogEntry& entry = writer.open(name);
  if (!entry.collection || !is_temporary(*entry.collection) || entry.tracked()) {
    fail(ErrorCode::kNamespaceNotFound, "The temporary collection of $out has been dropped");
  }
  if (replaced && !have_same_definition(*replaced, *entry.collection)) {
    fail(ErrorCode::kCommandFailed, "The options or indexes of {} changed during $out",
         request.target.full());
  }
  writer.rename_collection(name, request.target);
}

void drop(Writer& writer, const Namespace& name) {
  const CatalogEntry& entry = writer.open(name);
  if (!entry.collection || !is_temporary(*entry.collection) || entry.tracked()) return;
  writer.drop_collection(name);
}

Document run_stage_output(StagingArea& area, Context& context, const Arguments& args) {
  area.run(context, StagingRequest::decode(args));
  return {};
}

constexpr Command<StagingArea> kCommands[] = {staging_command(run_stage_output)};

}  // namespace

StagingArea::StagingArea(Server& server, Engine& engine) : engine_(engine) {
  server.commands().add(kCommands, *this);
  engine.add_primary_duty(server.background_loop(), [this] { drop_abandoned(); });
}

void StagingArea::run(Context& context, const StagingRequest& request) {
  const Namespace name = staging_name(request.target.database(), request.uuid);
  if (request.step == Step::kBegin || request.step == Step::kRenew) renew(name);
  if (request.step == Step::kRenew) return;
  Writer writer(engine_, context.last_write);
  writer.run([&] {
    if (request.step == Step::kAbandon) {
      open_routed(writer, context, name);
      return drop(writer, name);
    }
    (request.step == Step::kBegin ? begin : commit)(writer, context, request, name);
  });
  if (request.step != Step::kBegin) release(name);
}

void StagingArea::renew(const Namespace& name) {
  const std::lock_guard lock(mutex_);
  leases_[name] = net::Clock::now() + kStagingLease;
}

void StagingArea::release(const Namespace& name) {
  const std::lock_guard lock(mutex_);
  leases_.erase(name);
}

void StagingArea::drop_abandoned() {
  // What an earlier primary left has no lease here, and gets one that has run out.
  for (const CatalogEntry& entry : engine_.catalog().list()) {
    if (!is_temporary(*entry.collection)) continue;
    const std::lock_guard lock(mutex_);
    leases_.try_emplace(entry.collection->name);
  }
  for (;; net::sleep_for(kSweepPeriod)) {
    std::unique_lock lock(mutex_);
    const std::map<Namespace, net::Deadline> leases = leases_;
    lock.unlock();
    for (const auto& [name, end] : leases) {
      if (end > net::Clock::now()) continue;
      try {
        Stamp last_write;
        Writer writer(engine_, last_write);
        writer.run([&] { drop(writer, name); });
        release(name);
      } catch (const Error& error) {
        // Writes are refused during a step-down, which may yet fail.
        if (error.code() != ErrorCode::kNotWritablePrimary) throw;
      }
    }
  }
}

}  // namespace ostraca::shard
