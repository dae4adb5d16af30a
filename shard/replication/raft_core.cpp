#include "shard/replication/raft_core.h"

#include <algorithm>
#include <string>

#include "proto/invariant.h"

// raft.h is not valid C++: it defines types inside its static assertions.
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wkeyword-macro"
#define static_assert(...)
extern "C" {
#include <raft.h>
}
#undef static_assert
#pragma clang diagnostic pop

namespace ostraca::replication {
namespace {

// libraft takes its entry 1 to be a committed configuration. Shifting the indexes lets even an
// empty log start from a snapshot, about which it assumes nothing.
constexpr raft_index kShift = 1;
// Its clock stands still, later than any timeout that starts at zero.
constexpr raft_time kNow = 1'000'000;
// The format in which a vote's reply tells a pre-vote from a vote.
constexpr unsigned char kMessageVersion = 2;

raft_id to_raft(ServerId id) { return static_cast<raft_id>(id); }

void add_server(raft_configuration& configuration, ServerId id, bool voter) {
  // Addresses need only differ. Guard 9: there are no spares, whose timer never expires.
  const std::string address = std::to_string(to_raft(id));
  const int role = voter ? RAFT_VOTER : RAFT_STANDBY;
  INVARIANT(raft_configuration_add(&configuration, to_raft(id), address.c_str(), role) == 0);
}

// Guard 1: a member that missed its own promotion must still vote, so libraft always sees this
// one as a voter. Only real voters are ever told to campaign.
raft_configuration make_configuration(std::span<const Server> servers, ServerId self) {
  raft_configuration configuration;
  raft_configuration_init(&configuration);
  for (const Server& server : servers) {
    add_server(configuration, server.id, server.voter || server.id == self);
  }
  if (std::ranges::count(servers, self, &Server::id) == 0) add_server(configuration, self, true);
  return configuration;
}

raft_entry make_entry(Term term, void* batch) {
  return {.term = term, .type = RAFT_COMMAND, .batch = batch};
}

}  // namespace

struct RaftCore::Impl {
  Impl(ServerId id, std::vector<Message>& messages) : self(id), outbox(messages) {}

  raft_update step(raft_event event);
  void collect(const raft_message& message);
  void submit(raft_entry entry);
  void ensure_first_entry(const raft_update& update);
  Index append(const Message& message, raft_message& in);

  ServerId self;
  std::vector<Message>& outbox;
  raft state{};
  std::vector<raft_entry> entries;
};

raft_update RaftCore::Impl::step(raft_event event) {
  event.time = kNow;
  raft_update update{};
  INVARIANT(raft_step(&state, &event, &update) == 0);
  for (unsigned i = 0; i < update.messages.n; ++i) collect(update.messages.batch[i]);
  return update;
}

void RaftCore::Impl::collect(const raft_message& message) {
  const ServerId peer{message.server_id};
  if (message.type == RAFT_APPEND_ENTRIES_RESULT) {
    const raft_append_entries_result& result = message.append_entries_result;
    INVARIANT(result.rejected == 0);
    outbox.push_back({.kind = MessageKind::kAppendReply,
                      .peer = peer,
                      .term = result.term,
                      .index = result.last_log_index - kShift,
                      .granted = true});
  } else if (message.type == RAFT_REQUEST_VOTE) {
    const raft_request_vote& request = message.request_vote;
    outbox.push_back({.kind = MessageKind::kVote,
                      .peer = peer,
                      .term = request.term,
                      .index = request.last_log_index - kShift,
                      .index_term = request.last_log_term,
                      .pre_vote = request.pre_vote,
                      .transfer = request.disrupt_leader});
  } else if (message.type == RAFT_REQUEST_VOTE_RESULT) {
    const raft_request_vote_result& result = message.request_vote_result;
    // Guard 10: libraft answers a pre-vote in the asker's term, so a candidate with the best log
    // but an old term would never learn why it is refused.
    outbox.push_back({.kind = MessageKind::kVoteReply,
                      .peer = peer,
                      .term = result.vote_granted ? result.term : state.current_term,
                      .granted = result.vote_granted,
                      .pre_vote = result.pre_vote});
  }
}

void RaftCore::Impl::submit(raft_entry entry) {
  step({.type = RAFT_SUBMIT, .submit = {.entries = &entry, .n = 1}});
}

// A new leader appends an entry only if it has uncommitted ones, but we always need one.
void RaftCore::Impl::ensure_first_entry(const raft_update& update) {
  if (state.state != RAFT_LEADER || (update.flags & (RAFT_UPDATE_STATE)) == 0) return;
  if ((update.flags & (RAFT_UPDATE_ENTRIES)) != 0) {
    raft_free(update.entries.batch->batch);
  } else {
    submit(make_entry(state.current_term, this));
  }
}

// Guard 2: a follower misplaces a configuration entry that does not come first in its message, and
// can roll back past a committed one. So it is shown plain entries, and set_servers() does the
// rest.
Index RaftCore::Impl::append(const Message& message, raft_message& in) {
  void* batch = message.entries.empty() ? nullptr : raft_malloc(1);
  entries.clear();
  for (const Entry& entry : message.entries) entries.push_back(make_entry(entry.term, batch));
  in.type = RAFT_APPEND_ENTRIES;
  in.append_entries = {.term = message.term,
                       .prev_log_index = message.index + kShift,
                       .prev_log_term = message.index_term,
                       .leader_commit = message.commit + kShift,
                       .entries = entries.data(),
                       .n_entries = static_cast<unsigned>(entries.size())};
  const raft_update update = step({.type = RAFT_RECEIVE, .receive = {&in}});
  // The batch is ours again only if some entry was new.
  if ((update.flags & (RAFT_UPDATE_ENTRIES)) == 0) return 0;
  raft_free(batch);
  return update.entries.index - kShift;
}

RaftCore::RaftCore(ServerId self, Vote vote, const LogOutline& log, Index committed, Index stored,
                   std::vector<Message>& outbox)
    : impl_(std::make_unique<Impl>(self, outbox)) {
  raft& state = impl_->state;
  INVARIANT(raft_init(&state, nullptr, nullptr, to_raft(self), "") == 0);
  state.tracer = nullptr;
  raft_set_pre_vote(&state, true);

  std::vector<raft_entry> entries;
  for (Index index = committed + 1; index <= log.last(); ++index) {
    entries.push_back(make_entry(log.term_at(index), this));
  }
  // With no configuration yet, a sole voter does not elect itself in its old term.
  raft_snapshot_metadata snapshot{
      .index = committed + kShift, .term = log.term_at(committed), .configuration_index = kShift};
  impl_->step({.type = RAFT_START,
               .start = {.term = vote.term,
                         .voted_for = to_raft(vote.candidate),
                         .metadata = &snapshot,
                         .start_index = snapshot.index + 1,
                         .entries = entries.data(),
                         .n_entries = static_cast<unsigned>(entries.size())}});
  state.last_stored = stored + kShift;
  set_servers(log.membership() ? log.membership()->servers : std::span<const Server>());
}

RaftCore::~RaftCore() { raft_close(&impl_->state, nullptr); }

Role RaftCore::role() const {
  const raft& state = impl_->state;
  if (state.state == RAFT_LEADER) return Role::kLeader;
  if (state.state == RAFT_FOLLOWER) return Role::kFollower;
  return state.candidate_state.in_pre_vote ? Role::kPreCandidate : Role::kCandidate;
}

Vote RaftCore::vote() const {
  return {impl_->state.current_term, ServerId{impl_->state.voted_for}};
}

Index RaftCore::commit() const { return impl_->state.commit_index - kShift; }

Index RaftCore::receive(const Message& message) {
  raft_message in{.server_id = to_raft(message.peer), .server_address = ""};
  switch (message.kind) {
    case MessageKind::kAppend: return impl_->append(message, in);
    case MessageKind::kAppendReply:
      in.type = RAFT_APPEND_ENTRIES_RESULT;
      in.append_entries_result = {.term = message.term, .last_log_index = message.index + kShift};
      break;
    case MessageKind::kVote:
      // Guard 1: libraft may never forget a dead leader, so the caller decides who is heard.
      in.type = RAFT_REQUEST_VOTE;
      in.request_vote = {.term = message.term,
                         .candidate_id = in.server_id,
                         .last_log_index = message.index + kShift,
                         .last_log_term = message.index_term,
                         .disrupt_leader = true,
                         .pre_vote = message.pre_vote};
      break;
    case MessageKind::kVoteReply:
      in.type = RAFT_REQUEST_VOTE_RESULT;
      in.request_vote_result = {.version = kMessageVersion,
                                .term = message.term,
                                .vote_granted = message.granted,
                                .pre_vote = message.pre_vote};
      break;
    case MessageKind::kTakeOver:
      in.type = RAFT_TIMEOUT_NOW;
      in.timeout_now = {.term = message.term,
                        .last_log_index = message.index + kShift,
                        .last_log_term = message.index_term};
      break;
  }
  impl_->ensure_first_entry(impl_->step({.type = RAFT_RECEIVE, .receive = {&in}}));
  return 0;
}

void RaftCore::campaign() {
  raft& state = impl_->state;
  const std::span servers(state.configuration.servers, state.configuration.n);
  if (std::ranges::count(servers, int{RAFT_VOTER}, &raft_server::role) == 1) {
    // Guard 6: a sole voter would lead in its old term, and could then give a standby two
    // different entries with one index and term.
    ++state.current_term;
    state.voted_for = state.id;
  }
  if (state.state == RAFT_CANDIDATE) {
    // Guard 11: a transfer's right to override leases must not outlast its one election.
    state.candidate_state.in_pre_vote = true;
    state.candidate_state.disrupt_leader = false;
  }
  state.election_timer_start = 0;
  impl_->ensure_first_entry(impl_->step({.type = RAFT_TIMEOUT}));
}

void RaftCore::submit() { impl_->submit(make_entry(impl_->state.current_term, this)); }

void RaftCore::submit_change(std::span<const Server> servers) {
  const raft_configuration configuration = make_configuration(servers, impl_->self);
  raft_entry entry = make_entry(impl_->state.current_term, this);
  entry.type = RAFT_CHANGE;
  INVARIANT(raft_configuration_encode(&configuration, &entry.buf) == 0);
  impl_->submit(entry);
  raft_free(entry.buf.base);
  // Called committed at once, so that libraft has nothing to roll back to. This consumes it.
  impl_->step({.type = RAFT_CONFIGURATION,
               .configuration = {.index = raft_last_index(&impl_->state), .conf = configuration}});
}

void RaftCore::set_servers(std::span<const Server> servers) {
  INVARIANT(role() == Role::kFollower);
  raft_configuration_close(&impl_->state.configuration);
  impl_->state.configuration = make_configuration(servers, impl_->self);
}

void RaftCore::stored(Index index) {
  impl_->step({.type = RAFT_PERSISTED_ENTRIES, .persisted_entries = {index + kShift}});
}

// libraft counts the entries since its snapshot in 32 bits.
void RaftCore::forget_through(Index index) {
  if (index + kShift <= impl_->state.trail.snapshot.index || index > commit()) return;
  impl_->step({.type = RAFT_SNAPSHOT, .snapshot = {.metadata = {.index = index + kShift}}});
}

}  // namespace ostraca::replication
