#include "shard/repair.h"

#include <cstdio>
#include <optional>
#include <span>

#include "proto/error.h"
#include "server/log.h"
#include "server/process/damage.h"
#include "shard/replication/folder.h"

namespace ostraca::shard {
namespace {

using replication::Prospects;

constexpr const char* kBothFolders[] = {kStoreFolder, kReplicationFolder};
constexpr const char* kReasonFile = "/reason";

struct Repair {
  disk::Damaged part;
  std::span<const char* const> folders;  // To set aside.
  bool Prospects::* is_possible;
  const char* plan;
  const char* remedy;  // If it is not possible.
};

constexpr Repair kRepairs[] = {
    {disk::Damaged::kStore, std::span(kBothFolders).first(1), &Prospects::can_copy_state,
     "keeps its log and its vote, and will get the data from the others",
     "No other member can replace this one's data, so its files are left as they are. Restore a "
     "backup. If it starts again, it serves what is intact until it next meets the damage"},
    {disk::Damaged::kReplication, kBothFolders, &Prospects::can_rejoin,
     "will join its set again under a new identity",
     "No majority of other voters is known, so the files are left as they are. If another member "
     "has the data, start this one on an empty folder and force a reconfiguration there. Otherwise "
     "restore a backup, or move the folder 'replication' away to start from the last flush, "
     "without the writes since"},
};

// A repair ends by moving the note in, so one that a crash interrupted gets the same folder again.
std::string next_refuge(const std::string& data_folder) {
  for (int number = 1;; ++number) {
    std::string path = fmt::format("{}/damaged-{}", data_folder, number);
    if (!path_exists(path + kReasonFile)) return path;
    log::warning("{} holds damaged files; delete it once this member is healthy", path);
  }
}

void move_into(const std::string& refuge, const std::string& path, const std::string& name) {
  if (!path_exists(path)) return;
  if (std::rename(path.c_str(), (refuge + name).c_str()) != 0) fail_with_errno("set aside", path);
  sync_path(refuge);
  sync_path(refuge + "/..");
}

void carry_out(const Repair& repair, const std::string& data_folder, bool is_lone) {
  const std::string note = disk::damage_note_path(data_folder, repair.part);
  const std::optional<std::string> reason = read_file(note);
  if (!reason) return;
  const std::string refuge = next_refuge(data_folder);
  const Prospects prospects = replication::assess(data_folder + "/" + kReplicationFolder);
  const bool is_under_way = path_exists(refuge + "/" + kReplicationFolder);
  // Whatever its log says, a lone member would go on to serve an empty folder.
  if (is_lone || !(prospects.*repair.is_possible || is_under_way)) {
    replication::remove_file(note);
    sync_path(data_folder);
    fail(ErrorCode::kChecksumMismatch, "{}. {}", *reason, repair.remedy);
  }
  create_folder(refuge);
  for (const std::string name : repair.folders) {
    move_into(refuge, fmt::format("{}/{}", data_folder, name), "/" + name);
  }
  move_into(refuge, note, kReasonFile);
  log::warning("Repairing: {}. The files are set aside in {}; this member {}", *reason, refuge,
               repair.plan);
}

}  // namespace

DataFolder open_and_repair(const Options& options) {
  DataFolder folder(options.db_path);
  for (const Repair& repair : kRepairs) {
    carry_out(repair, folder.path(), options.replica_set.empty());
  }
  disk::watch_for_damage(folder.path());
  return folder;
}

}  // namespace ostraca::shard
