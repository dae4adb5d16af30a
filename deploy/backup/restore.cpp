#include <algorithm>
#include <filesystem>

#include "deploy/access.h"
#include "deploy/backup/jobs.h"
#include "deploy/backup/rebuild.h"
#include "deploy/client/flags.h"
#include "deploy/processes.h"
#include "deploy/subcommands.h"
#include "deploy/talk.h"
#include "deploy/tls.h"
#include "deploy/up.h"
#include "proto/error.h"

namespace ostraca::deploy {
namespace {

// All others describe a cluster to create.
constexpr std::string_view kFlagsBesideTo[] = {"to", "jobs"};

// Whatever went wrong, the operator must learn what is left.
void rebuild_or_explain(Client& target, Backup& backup, std::size_t workers,
                        std::string_view place) {
  try {
    rebuild(target, backup, workers);
  } catch (const std::exception& failure) {
    fail(ErrorCode::kOperationFailed,
         "{}. {} now holds a part of the backup; empty it before another restore", failure.what(),
         place);
  }
}

Backup verify(const Arguments& arguments) {
  const std::size_t workers = count_jobs(arguments);
  Backup backup;
  run_in_fiber([&] { backup = Backup::verify(arguments.operand(0), workers); });
  return backup;
}

void refuse_local_flags(const Arguments& arguments) {
  for (const auto& [name, value] : arguments.flags()) {
    if (std::ranges::count(kFlagsBesideTo, name) != 0) continue;
    if (std::ranges::count(kClientFlags, name, &Flag::name) != 0) continue;
    if (std::ranges::count(kClientTlsFlags, name, &Flag::name) != 0) continue;
    fail(ErrorCode::kInvalidOptions, "--{} is for a new cluster, so it cannot go with --to", name);
  }
}

void restore_into(const Uri& uri, const Arguments& arguments) {
  // A wrong URI or password should not have to wait until every byte has been verified.
  run_in_fiber([&] {
    Client target(uri);
    require_fresh(target);
  });
  Backup backup = verify(arguments);
  run_in_fiber([&] {
    Client target(uri);
    require_fresh(target);
    rebuild_or_explain(target, backup, count_jobs(arguments), uri.to_string());
  });
  fmt::print("The backup is restored into {}\n", uri.to_string());
}

void restore_here(Arguments arguments) {
  if (!arguments.has("auth")) refuse_first_user_flags(arguments, "--auth or --to");
  if (arguments.has("tls"))
    fail(ErrorCode::kInvalidOptions, "a new cluster takes --tlsMode, not --tls");
  require_vacant(arguments.folder());
  Backup backup = verify(arguments);
  const std::size_t shards = std::max<std::size_t>(1, backup.contents.rows("shards").size());
  arguments.set_default("shards", std::to_string(shards));
  const Layout layout = start_cluster(arguments);
  const std::string mark = layout.restore_mark();
  try {
    replace_file(mark, arguments.operand(0) + "\n");
    run_in_fiber([&] {
      Client target(owner_uri(layout));
      rebuild_or_explain(target, backup, count_jobs(arguments), layout.folder);
    });
  } catch (const std::exception&) {
    stop(layout.nodes());
    throw;
  }
  std::filesystem::remove(mark);
  sync_path(layout.folder);
  announce(layout, FirstUser(arguments).ensure(layout));
}

}  // namespace

int run_verify(const Arguments& arguments) {
  verify(arguments);
  fmt::print("The backup is whole.\n");
  return 0;
}

int run_restore(const Arguments& arguments) {
  if (const std::optional<std::string> target = arguments.text("to")) {
    refuse_local_flags(arguments);
    restore_into(complete_uri(*target, arguments), arguments);
  } else {
    restore_here(arguments);
  }
  return 0;
}

}  // namespace ostraca::deploy
