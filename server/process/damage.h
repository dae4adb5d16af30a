#pragma once

#include <string>
#include <string_view>

// What a node does on finding that its files are not as it wrote them. Nothing in memory is
// trusted from then on: it leaves a note in the data folder and restarts, and the repair is part
// of starting.
namespace ostraca::disk {

enum class Damaged {
  kStore,
  kReplication,  // The log or the vote.
  kUnconfirmed,  // Something that every start checks anyway. It needs no note.
};

// Whether a read that failed with this errno tells of the data: a bad sector, or a file system's
// own checksum. Any other, as for want of memory or from a file server, leaves the files worth
// keeping.
bool is_damage(int read_error);
bool names_damage(std::string_view message);  // The same, by the errno's text within it.

// Any thread. `reason` names the file. Before watch_for_damage() it throws Error(ChecksumMismatch).
[[noreturn]] void report_damage(Damaged part, std::string_view reason);

// For a process under run_server().
void watch_for_damage(const std::string& data_folder);
// The note holds the reason.
std::string damage_note_path(const std::string& data_folder, Damaged part);

}  // namespace ostraca::disk
