#include "server/process/damage.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <mutex>
#include <system_error>

#include "proto/error.h"
#include "server/log.h"
#include "server/process/exit_codes.h"
#include "server/process/files.h"
#include "server/process/restart.h"

namespace ostraca::disk {
namespace {

constexpr int kDamageErrors[] = {EIO, EBADMSG, EUCLEAN};

std::mutex mutex;  // The first to report keeps it, and so holds up any others.
std::string watched_folder;

}  // namespace

bool is_damage(int read_error) { return std::ranges::count(kDamageErrors, read_error) != 0; }

bool names_damage(std::string_view message) {
  return std::ranges::any_of(kDamageErrors, [message](int error) {
    return message.find(std::generic_category().message(error)) != message.npos;
  });
}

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
