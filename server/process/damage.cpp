#include "server/process/damage.h"

#include <cstdlib>
#include <mutex>

#include "proto/error.h"
#include "server/log.h"
#include "server/process/exit_codes.h"
#include "server/process/files.h"
#include "server/process/restart.h"

namespace ostraca::disk {
namespace {

std::mutex mutex;  // The first to report keeps it, and so holds up any others.
std::string watched_folder;

}  // namespace

void report_damage(Damaged part, std::string_view reason) {
  const std::lock_guard lock(mutex);
  if (watched_folder.empty()) fail(ErrorCode::kChecksumMismatch, "{}", reason);
  log::error("Found damage: {}", reason);
  try {
    if (part != Damaged::kUnconfirmed) replace_file(damage_note_path(watched_folder, part), reason);
  } catch (const Error& error) {
    log::error("Exiting, since a repair needs a disk that works: {}", error.what());
    std::_Exit(kExitAbrupt);
  }
  restart::demand();
}

void watch_for_damage(const std::string& data_folder) {
  const std::lock_guard lock(mutex);
  watched_folder = data_folder;
}

std::string damage_note_path(const std::string& data_folder, Damaged part) {
  return data_folder + (part == Damaged::kStore ? "/store.damaged" : "/replication.damaged");
}

}  // namespace ostraca::disk
