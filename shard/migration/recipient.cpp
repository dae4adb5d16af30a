#include "shard/migration/recipient.h"

#include <map>

#include "server/cluster/replica_set_client.h"
#include "server/fail_points.h"
#include "shard/index/documents.h"
#include "shard/migration/copier.h"
#include "shard/migration/placements.h"

namespace ostraca::shard {
namespace {

// The documents whose _id is that of one owned here. Most often it is the same document, which has
// been given a shard key of this shard's since the donor's snapshot; a later round then deletes it.
class Duplicates {
 public:
  // False if there are too many for that to be the reason.
  bool add(const Collection& collection, DocumentView document) {
    bytes_ += document.byte_size();
    by_id_.insert_or_assign(id_key(collection, document["_id"]), Document(document));
    return bytes_ <= kMaxBytes;
  }

  void erase(const Collection& collection, Value id) {
    if (by_id_.empty()) return;
    if (const auto found = by_id_.extract(id_key(collection, id)))
      bytes_ -= found.mapped().byte_size();
  }

  std::vector<DocumentView> documents() const {
    std::vector<DocumentView> all;
    for (const auto& [id, document] : by_id_) all.push_back(document);
    return all;
  }

 private:
  static constexpr std::size_t kMaxBytes = std::size_t{32} << 20;

  std::map<std::string, Document> by_id_;
  std::size_t bytes_ = 0;
};

class Recipient {
 public:
  Recipient(Engine& engine, Stamp& last_write, const ReceiveRange& request)
      : engine_(engine),
        last_write_(last_write),
        request_(request),
        name_(request.ns),
        key_(request.key),
        writer_(engine, last_write),
        donor_("the donor", cluster::ConnectionString::parse(request.donor), engine.clock(),
               *net::Loop::current()) {}

  void begin() {
    const Lull lull(engine_, name_);
    writer_.run([&] {
      const CatalogEntry& entry = writer_.open(name_);
      require_below_fence(entry, name_, request_.fence);
      Placement placement = entry.placement ? *entry.placement : Placement();
      // An earlier primary of this shard got the same request; its transfer cannot be taken up.
      if (placement.has_orphans) {
        fail(ErrorCode::kInterruptedDueToReplStateChange,
             "the recipient changed its primary during the move");
      }
      adopt_collection(writer_, name_, request_.definition);
      // Above any earlier drop, whose message may yet come again, and still below the fence.
      if (!placement.key) placement.version = ClusterTime::from_bits(request_.fence.bits() - 1);
      placement.key = key_;
      placement.has_orphans = true;
      placement.receiving = true;
      writer_.set_placement(name_, std::move(placement));
      collection_ = entry.collection;
    });
  }

  // Each reply carries the donor's clock, so this shard's ends up above the time of the freeze.
  void transfer(Arrivals::Arrival& arrival) {
    ask();
    while (true) {
      const cluster::RemoteReply reply = pending_->wait();
      reply.require_ok();
      const auto batch = PullRange::Reply::decode(reply.body);
      const Stamp previous_batch = last_write_;
      if (batch.end == PullRange::End::kNothing) ask();
      net::run_blocking([&] { apply(batch); });
      arrival.add(batch);
      fail_points::at_migration_phase("copying");
      if (batch.end == PullRange::End::kNothing) {
        // Staying one batch ahead of the applier leaves room in the log for other writers.
        engine_.wait(previous_batch);
        continue;
      }
      // The next round may be the frozen one, which should find no backlog here.
      engine_.wait(last_write_);
      if (batch.end == PullRange::End::kTransfer) return;
      ask();
    }
  }

 private:
  void ask() {
    pull_ = PullRange{name_, request_.fence, request_.range, batches_asked_++}.encode();
    pending_.emplace(donor_,
                     cluster::RemoteRequest{.body = pull_, .retry = cluster::Retry::kIfNotRun});
  }

  void apply(const PullRange::Reply& batch) {
    const auto opener = [this]() -> const Collection& { return open(); };
    // An _id is unique only within a shard, so it could be that of a document owned here.
    const auto in_range = [this](DocumentView document) {
      return request_.range.contains(key_.key_of(document));
    };
    Paster paster{writer_, opener, in_range, [this](DocumentView document) {
                    return duplicates_.add(*collection_, document);
                  }};
    paster.erase(batch);
    for (const Value id : batch.deleted_ids) duplicates_.erase(*collection_, id);
    paster.insert(batch);
    if (batch.end != PullRange::End::kTransfer) return;
    // The donor still has these, so they must go in now, or the move fails.
    paster.set_aside = nullptr;
    paster.insert({.documents = duplicates_.documents()});
  }

  const Collection& open() {
    const CatalogEntry& entry = writer_.open(name_);
    require_below_fence(entry, name_, request_.fence);
    if (!entry.collection) fail(ErrorCode::kNamespaceNotFound, "{} was dropped", name_.full());
    return *entry.collection;
  }

  Engine& engine_;
  Stamp& last_write_;
  const ReceiveRange& request_;
  const Namespace& name_;
  const cluster::ShardKey key_;
  Writer writer_;
  std::shared_ptr<const Collection> collection_;  // As it was at the start.
  Duplicates duplicates_;

  cluster::ReplicaSetClient donor_;
  std::int64_t batches_asked_ = 0;
  Document pull_;
  std::optional<cluster::RemoteCommand> pending_;
};

}  // namespace

void receive_range(Engine& engine, OrphanCleaner& cleaner, Arrivals& arrivals, Stamp& last_write,
                   const ReceiveRange& request) {
  Arrivals::Arrival arrival(arrivals, request.ns);
  Recipient recipient(engine, last_write, request);
  // Not only those in the range: any orphan could hold the _id of a document that is coming.
  cleaner.clean(request.ns, last_write);
  recipient.begin();
  recipient.transfer(arrival);
  fail_points::at_migration_phase("frozen");
}

}  // namespace ostraca::shard
