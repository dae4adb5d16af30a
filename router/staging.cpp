#include "router/staging.h"

#include "server/commands/staging.h"

namespace ostraca::router {
namespace {

Document run_stage_output(RoutingCache& cache, Context& context, const Arguments& args) {
  using Step = StagingRequest::Step;
  const auto [target, uuid, step, time_series] = StagingRequest::decode(args);
  // The temporary collection can be reached even if the target has been sharded meanwhile.
  const bool needs_target = step == Step::kBegin || step == Step::kCommit;
  const Namespace name = needs_target ? target : staging_name(target.database(), uuid);
  for (Routing routing(cache, name,
                       step == Step::kBegin ? IfNoDatabase::kCreate : IfNoDatabase::kReturnNull);
       routing.table() != nullptr; routing.refresh()) {
    if (routing.table()->uuid()) fail_sharded_target(name);
    const RemoteReply reply =
        Errand::write(context, args.all(), Retry::kAlways).ask(routing.table()->any_owner());
    if (!is_stale(reply)) return relay(context, reply);
  }
  fail(ErrorCode::kNamespaceNotFound, "The database of {} was dropped during $out", target.full());
}

constexpr Command<RoutingCache> kCommands[] = {staging_command(run_stage_output)};

}  // namespace

void add_staging_command(CommandTable& table, RoutingCache& cache) { table.add(kCommands, cache); }

}  // namespace ostraca::router
