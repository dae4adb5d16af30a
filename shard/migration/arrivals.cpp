#include "shard/migration/arrivals.h"

namespace ostraca::shard {

Arrivals::Arrival::Arrival(Arrivals& arrivals, const Namespace& ns) : arrivals_(arrivals) {
  const std::lock_guard lock(arrivals_.mutex_);
  progress_ = arrivals_.under_way_.insert(arrivals_.under_way_.end(), {ns});
}

Arrivals::Arrival::~Arrival() {
  const std::lock_guard lock(arrivals_.mutex_);
  arrivals_.under_way_.erase(progress_);
  ++(complete_ ? arrivals_.received_ : arrivals_.failed_);
}

void Arrivals::Arrival::add(const PullRange::Reply& batch) {
  std::int64_t bytes = 0;
  for (const DocumentView document : batch.documents) bytes += std::ssize(document.bytes());
  complete_ = batch.end == PullRange::End::kTransfer;
  const std::lock_guard lock(arrivals_.mutex_);
  progress_->documents += std::ssize(batch.documents);
  progress_->bytes += bytes;
  progress_->cloned = progress_->cloned || batch.end != PullRange::End::kNothing;
  arrivals_.documents_ += std::ssize(batch.documents);
  arrivals_.bytes_ += bytes;
}

std::vector<Document> Arrivals::report() const {
  const std::lock_guard lock(mutex_);
  std::vector<Document> rows;
  for (const Progress& progress : under_way_) {
    rows.push_back({{"desc", "MigrationRecipient"},
                    {"op", "command"},
                    {"ns", progress.ns.full()},
                    {"recipientState", progress.cloned ? "applying" : "cloning"},
                    {"documentsCopied", progress.documents},
                    {"bytesCopied", progress.bytes}});
  }
  return rows;
}

Document Arrivals::statistics() const {
  const std::lock_guard lock(mutex_);
  return {{"rangesArriving", static_cast<std::int64_t>(under_way_.size())},
          {"rangesReceived", received_},
          {"rangesFailed", failed_},
          {"countDocsClonedOnRecipient", documents_},
          {"countBytesClonedOnRecipient", bytes_}};
}

}  // namespace ostraca::shard
