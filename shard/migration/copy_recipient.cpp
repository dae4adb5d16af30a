#include "shard/migration/copy_recipient.h"

#include <algorithm>
#include <deque>

#include "proto/fields.h"
#include "server/fail_points.h"
#include "server/net/sync.h"
#include "shard/migration/copier.h"
#include "shard/migration/switchover.h"

namespace ostraca::shard {
namespace {

using Step = CopyCollection::Step;

// An abort takes effect between two steps.
constexpr std::chrono::milliseconds kCloneStepLength{500};

// It replaces any that an earlier attempt left.
void create_copy(Engine& engine, const CopyCollection& request) {
  const Namespace& name = request.share.ns;
  const Definition& definition = request.definition;
  Stamp last_write;
  Writer writer(engine, last_write);
  writer.run([&] {
    require_still_copying(writer.open(name), name, request.fence);
    Collection copy = writer.new_collection(name, definition.options, definition.uuid);
    copy.name = name_of_copy(name);
    writer.set_new_rollups(copy, definition.rollups);
    for (const Document& spec : definition.indexes)
      copy.indexes.emplace_back(spec, writer.new_table());
    writer.copy_collection(std::move(copy));
  });
  engine.wait(last_write);  // A copy that has no donor gets no later write to wait for.
}

// What one step pulls from one donor.
class Stream {
 public:
  Stream(Engine& engine, cluster::ReplicaSetClient& donor, const CopyCollection& request)
      : engine_(engine),
        donor_(donor),
        request_(request),
        copy_(name_of_copy(request.share.ns)),
        writer_(engine, last_write_) {}

  // Gives the number of the donor's documents.
  std::int64_t open() {
    ask(PullCopy::Step::kOpen);
    return Fields(receive(), PullCopy::kName).integer(PullCopy::kDocuments);
  }

  void ask(PullCopy::Step step, std::optional<ClusterTime> time = {}) {
    pull_ = PullCopy{request_.share, request_.fence, step, time}.encode();
    pending_.emplace(donor_,
                     cluster::RemoteRequest{.body = pull_, .retry = cluster::Retry::kIfNotRun});
  }

  // Applies the round's deletes, and keeps the batch in which they end.
  void erase() {
    for (take_batch();; take_batch()) {
      paste(&Paster::erase);
      changes_ += std::ssize(batch_.deleted_ids);
      const bool only_deletes =
          !batch_.deleted_ids.empty() && batch_.documents.empty() && batch_.outcomes.empty();
      if (round_over() || !only_deletes) return;
      ask(PullCopy::Step::kBatch);
    }
  }

  // Applies the rest, up to the first batch that ends after the deadline.
  void insert(net::Deadline deadline) {
    for (;; take_batch()) {
      const bool goes_on = !round_over() && net::Clock::now() < deadline;
      if (goes_on) ask(PullCopy::Step::kBatch);
      const Stamp previous_batch = last_write_;
      paste(&Paster::insert);
      changes_ += std::ssize(batch_.documents);
      // Staying one batch ahead of the applier leaves room in the log for other writers.
      engine_.wait(goes_on ? previous_batch : last_write_);
      if (!goes_on) return;
    }
  }

  bool round_over() const { return batch_.end != PullRange::End::kNothing; }
  std::int64_t changes() const { return changes_; }

 private:
  Document receive() {
    cluster::RemoteReply reply = pending_->wait();
    reply.require_ok();
    return std::move(reply.body);
  }

  void take_batch() {
    reply_ = receive();
    batch_ = PullRange::Reply::decode(reply_);
    fail_points::at_migration_phase("copying");
  }

  void paste(void (Paster::*part)(const PullRange::Reply&) const) {
    const auto open_copy = [this]() -> const Collection& {
      require_still_copying(writer_.open(request_.share.ns), request_.share.ns, request_.fence);
      return writer_.open(copy_).require_collection(copy_);
    };
    const auto any = [](DocumentView) { return true; };
    const Paster paster{writer_, open_copy, any};
    net::run_blocking([&] { (paster.*part)(batch_); });
  }

  Engine& engine_;
  cluster::ReplicaSetClient& donor_;
  const CopyCollection& request_;
  const Namespace copy_;
  Stamp last_write_;
  Writer writer_;

  Document pull_;
  std::optional<cluster::RemoteCommand> pending_;
  Document reply_;
  PullRange::Reply batch_;  // Refers to the reply.
  std::int64_t changes_ = 0;
};

}  // namespace

// All donors give the state of one time, and all their deletes come before any insert. Otherwise a
// document that has gone from one donor to another would be taken for a duplicate, or be lost.
CopyCollection::Reply CopyRecipient::serve(const CopyCollection& request) {
  std::deque<Stream> streams;
  for (const cluster::ShardEntry& donor : request.donors)
    streams.emplace_back(engine_, donors_.add(donor), request);
  const auto on_each = [&streams](FunctionRef<void(Stream&)> work) {
    net::run_concurrently(streams.size(), [&](std::size_t i) { work(streams[i]); });
  };

  if (request.step == Step::kBegin) {
    create_copy(engine_, request);
    std::int64_t documents = 0;
    on_each([&documents](Stream& stream) { documents += stream.open(); });
    note(request, [&](Progress& progress) { progress.expected = documents / request.recipients; });
  }
  // Each reply has carried its donor's clock, so this is later than all that they have told.
  std::optional<ClusterTime> time;
  if (streams.size() > 1) time = engine_.clock().tick();
  for (Stream& stream : streams) {
    stream.ask(request.step == Step::kClone ? PullCopy::Step::kBatch : PullCopy::Step::kRound,
               time);
  }
  const bool cloning = request.step != Step::kCatchUp;
  const net::Deadline deadline = cloning ? net::Clock::now() + kCloneStepLength : net::kNever;
  on_each([](Stream& stream) { stream.erase(); });
  on_each([deadline](Stream& stream) { stream.insert(deadline); });

  CopyCollection::Reply reply{.cloned = std::ranges::all_of(streams, &Stream::round_over)};
  for (const Stream& stream : streams) reply.changes += stream.changes();
  note(request, [&](Progress& progress) {
    progress.cloned = reply.cloned;
    progress.applied = cloning ? 0 : progress.applied + reply.changes;
  });
  return reply;
}

void CopyRecipient::note(const CopyCollection& request, FunctionRef<void(Progress&)> change) {
  if (request.donors.empty()) return;
  const Namespace& name = request.share.ns;
  const std::lock_guard lock(mutex_);
  require_still_copying(engine_.catalog().find(name), name, request.fence);
  const Progress first{request.definition.uuid, request.command, net::Clock::now()};
  change(progress_.try_emplace(name, first).first->second);
}

void CopyRecipient::discard(const DiscardCopies& request) {
  const std::lock_guard lock(mutex_);
  std::erase_if(progress_, [&request](const auto& listed) { return request.covers(listed.first); });
}

std::vector<Document> CopyRecipient::report() {
  const std::lock_guard lock(mutex_);
  std::vector<Document> rows;
  for (const auto& [name, progress] : progress_) {
    const auto copy = engine_.catalog().find(name_of_copy(name)).collection;
    if (!copy) continue;
    const std::int64_t copied = copy->totals->documents;
    const std::int64_t seconds = (net::Clock::now() - progress.began) / std::chrono::seconds(1);
    const std::int64_t left =
        progress.cloned ? 0 : std::max<std::int64_t>(progress.expected - copied, 0);
    rows.push_back(
        {{"desc", fmt::format("ReshardingRecipientService {}", progress.uuid.to_string())},
         {"op", "command"},
         {"ns", name.full()},
         {"originatingCommand", progress.command},
         {"recipientState", progress.cloned ? "applying" : "cloning"},
         {"totalOperationTimeElapsedSecs", seconds},
         {"remainingOperationTimeEstimatedSecs",
          seconds * left / std::max<std::int64_t>(copied, 1)},
         {"approxDocumentsToCopy", progress.expected},
         {"documentsCopied", copied},
         {"bytesCopied", copy->totals->bytes.load()},
         {"oplogEntriesApplied", progress.applied}});
  }
  return rows;
}

void CopyRecipient::run() {
  try {
    net::Event().wait();
  } catch (const Error&) {
    const std::lock_guard lock(mutex_);
    progress_.clear();
    throw;
  }
}

}  // namespace ostraca::shard
