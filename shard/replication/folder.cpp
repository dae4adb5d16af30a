#include "shard/replication/folder.h"

#include <algorithm>

#include "proto/error.h"
#include "server/process/damage.h"
#include "server/process/disk_space.h"

namespace ostraca::replication {
namespace {

constexpr std::string_view kOutgoingPrefix = "outgoing-";

ServerId make_server_id() { return ServerId{random_bits() >> 1U | 1U}; }

void save_checked(const std::string& path, Buffer bytes) {
  bytes.put(checksum(bytes.view()));
  disk::insist([&] { replace_file(path, bytes.view()); });
}

std::optional<std::string> load_checked(const std::string& path) {
  std::optional<std::string> bytes = read_file(path);
  if (!bytes) return std::nullopt;
  const std::size_t size = bytes->size() - sizeof(std::uint64_t);
  if (bytes->size() < sizeof(std::uint64_t) ||
      load<std::uint64_t>(bytes->data() + size) != checksum({bytes->data(), size})) {
    fail(ErrorCode::kChecksumMismatch, "{} is damaged", path);
  }
  bytes->resize(size);
  return bytes;
}

// An identity whose log is gone would vote as if it had never acknowledged anything.
std::string prepare_log_path(const std::string& directory) {
  create_folder(directory);
  std::string path = directory + "/log";
  const auto is_segment = [](const std::string& name) { return name.ends_with(".log"); };
  const bool has_log = path_exists(path) && std::ranges::any_of(list_folder(path), is_segment);
  if (!has_log && path_exists(directory + "/identity")) {
    fail(ErrorCode::kChecksumMismatch, "the replication log in {} is missing", path);
  }
  return path;
}

// A member that does not know who it was may have been any voter.
Prospects prospects_in(const MembershipPtr& membership, ServerId self) {
  if (!membership) return {};
  const auto is_other_candidate = [&](const Server& server) {
    return server.voter && server.id != self && membership->priority(server.id) > 0;
  };
  const std::size_t voters = membership->voter_count();
  const std::size_t others = voters - (self == kNobody || membership->is_voter(self) ? 1 : 0);
  const bool has_successor =
      !membership->lone && std::ranges::any_of(membership->servers, is_other_candidate);
  return {.can_copy_state = has_successor && others > 0,
          .can_rejoin = has_successor && 2 * others > voters};
}

}  // namespace

Prospects assess(const std::string& directory) {
  ServerId self = kNobody;
  find_damage([&] {
    const std::optional<std::string> identity = load_checked(directory + "/identity");
    if (identity) self = ByteReader(*identity).get<ServerId>();
  });
  return prospects_in(Log::salvage_membership(directory + "/log"), self);
}

Folder::Folder(std::string directory, std::string home, std::uint64_t max_segment_bytes,
               Index durable_index)
    : directory_(std::move(directory)),
      home_(std::move(home)),
      durable_index_(durable_index),
      log_(prepare_log_path(directory_), max_segment_bytes, {.index = durable_index}) {
  recover_installation();
  for (const std::string& name : list_folder(directory_)) {
    if (name.starts_with(kOutgoingPrefix)) remove_folder(fmt::format("{}/{}", directory_, name));
  }
  remove_folder(incoming_path());
  load_identity();
  check_log_reaches_state();
}

void Folder::check_log_reaches_state() {
  const LogOutline& outline = log_.outline();
  if (outline.base() <= durable_index_ && durable_index_ <= outline.last()) return;
  lacks_state_ = durable_index_ == 0 && prospects_in(outline.membership(), self_).can_copy_state;
  if (lacks_state_) return;
  disk::report_damage(
      durable_index_ < outline.base() ? disk::Damaged::kStore : disk::Damaged::kReplication,
      fmt::format("the data is as of entry {}, but the log in {} runs from after {} to {}; the two "
                  "come from different copies of the folder, or files are missing",
                  durable_index_, directory_, outline.base(), outline.last()));
}

void Folder::recover_installation() {
  const std::optional<std::string> intent = load_checked(intent_path());
  if (!intent) return;
  const LogBase base = LogBase::decode(*intent);
  // The old state may by chance have the same index, but then the checkpoint is still there.
  const bool was_moved = !path_exists(incoming_path()) || base.index > log_.outline().last();
  if (durable_index_ == base.index && was_moved) log_.reset(base);
  remove_file(intent_path());
  sync_path(directory_);
}

void Folder::install(const LogBase& base, StateMachine& machine) {
  save_checked(intent_path(), base.encode());
  install_state(base, machine);
  log_.reset(base);
  // Left behind, the intent would drop the entries that follow.
  remove_file(intent_path());
  sync_path(directory_);
}

void Folder::install_state(const LogBase& base, StateMachine& machine) {
  machine.install_checkpoint(incoming_path());
  INVARIANT(machine.durable_index() == base.index);
  remove_folder(incoming_path());
  sync_path(directory_);
}

void Folder::load_identity() {
  const std::optional<std::string> bytes = load_checked(identity_path());
  if (bytes) {
    ByteReader in(*bytes);
    self_ = in.get<ServerId>();
    vote_ = in.get<Vote>();
    has_moved_ = in.rest() != home_;
    // It may have been renamed by a process that was killed before it synced the folder.
    sync_path(directory_);
  } else {
    self_ = make_server_id();
  }
  const Term last_term = log_.outline().last_term();
  if (vote_.term < last_term) vote_ = {.term = last_term};
  if (!bytes) save_identity();
}

void Folder::save_identity() {
  Buffer bytes;
  bytes.put(self_);
  bytes.put(vote_);
  bytes.append(home_);
  save_checked(identity_path(), std::move(bytes));
}

void Folder::save_vote(Vote vote) {
  if (vote == vote_) return;
  vote_ = vote;
  save_identity();
}

void Folder::settle_in(bool is_copy) {
  if (is_copy) self_ = make_server_id();
  save_identity();
  has_moved_ = false;
}

Consensus::Recovered Folder::recovered() const {
  const LogOutline& outline = log_.outline();
  const Index noted = std::min(log_.recovered_commit(), outline.last());
  const Index applied = lacks_state_ ? outline.base() : durable_index_;
  return {.self = self_,
          .vote = vote_,
          .log = outline,
          .commit = std::max(noted, applied),
          .applied = applied,
          .lacks_state = lacks_state_};
}

std::string Folder::outgoing_path(std::uint64_t number) const {
  return fmt::format("{}/{}{}", directory_, kOutgoingPrefix, number);
}

}  // namespace ostraca::replication
