#include "server/query/spilled_runs.h"

#include <algorithm>
#include <utility>

#include "proto/error.h"
#include "server/query/machine.h"
#include "server/query/memory_account.h"

namespace ostraca::query {
namespace {

constexpr std::size_t kBlocksPerBudget = 256;
constexpr std::size_t kMinBlockBytes = std::size_t{16} << 10;
constexpr std::size_t kMaxBlockBytes = std::size_t{512} << 10;

using BlockSize = std::uint32_t;

class RunReader final : public Source {
 public:
  RunReader(std::shared_ptr<SpillFile> file, std::uint64_t offset, std::size_t block_bytes,
            MemoryAccount* account)
      : Source("SPILLED"),
        file_(std::move(file)),
        offset_(offset),
        next_bytes_(block_bytes),
        claim_(account) {}

 private:
  bool fill(Batch& batch) override {
    if (rows_.done()) read_block();
    while (!rows_.done() && !batch.full()) {
      const std::string_view key = rows_.get_sized();
      const DocumentView document(rows_.rest().data());
      rows_.take(document.byte_size());
      batch.rows.push_back({document, key});
    }
    return !rows_.done() || next_bytes_ != 0;
  }

  void read_block() {
    const std::size_t size = next_bytes_ + sizeof(BlockSize);
    // A merge must go on even with no room left, and is then only a few blocks wide.
    claim_.try_hold(size, Need::kVital);
    block_.clear();
    file_->read(offset_, {block_.extend(size), size});
    offset_ += size;
    rows_ = ByteReader(block_.view().substr(0, next_bytes_));
    next_bytes_ = load<BlockSize>(block_.data() + next_bytes_);
  }

  std::shared_ptr<SpillFile> file_;
  std::uint64_t offset_;
  std::size_t next_bytes_;
  MemoryClaim claim_;
  Buffer block_;
  ByteReader rows_{{}};
};

}  // namespace

SpilledRuns::SpilledRuns(std::string_view owner, const Environment& environment)
    : owner_(owner), environment_(&environment) {}

void SpilledRuns::add(const Row& row) {
  const std::size_t budget = environment_->memory_budget_bytes;
  if (file_ == nullptr) {
    if (!environment_->allows_disk) {
      fail(ErrorCode::kQueryExceededMemoryLimitNoDiskUseAllowed,
           "{} exceeded its memory limit of {} bytes; pass allowDiskUse: true to let it spill",
           owner_, budget);
    }
    file_ = environment_->machine->create_spill_file();
  }
  filling_.put_sized(row.sort_key);
  filling_.append(row.document.bytes());
  if (filling_.size() >= std::clamp(budget / kBlocksPerBudget, kMinBlockBytes, kMaxBlockBytes)) {
    close_block();
  }
}

void SpilledRuns::close_block() {
  environment_->cooperate();
  if (complete_.empty()) {
    runs_.push_back({written_bytes_, filling_.size()});
  } else {
    write_block(static_cast<BlockSize>(filling_.size()));
  }
  largest_block_bytes_ = std::max(largest_block_bytes_, filling_.size());
  complete_.swap(filling_);
}

void SpilledRuns::write_block(std::uint32_t next_block_bytes) {
  complete_.put(next_block_bytes);
  file_->append(complete_.view());
  written_bytes_ += complete_.size();
  complete_.clear();
}

void SpilledRuns::end_run() {
  if (!filling_.empty()) close_block();
  if (!complete_.empty()) write_block(0);
}

std::size_t SpilledRuns::fan_in() const {
  constexpr std::size_t kLeast = 4;
  std::size_t room = environment_->memory_budget_bytes;
  if (const MemoryAccount* account = environment_->memory) {
    room = std::min(room, account->room(Need::kOptional));
  }
  return std::max(kLeast, room / 2 / (largest_block_bytes_ + 1));
}

std::unique_ptr<Source> SpilledRuns::open(std::size_t first_run, std::size_t count) const {
  std::vector<std::unique_ptr<Source>> readers;
  for (std::size_t run = first_run; run < std::min(first_run + count, runs_.size()); ++run) {
    readers.push_back(std::make_unique<RunReader>(
        file_, runs_[run].offset, runs_[run].first_block_bytes, environment_->memory));
  }
  return merge_sorted(std::move(readers));
}

std::unique_ptr<Source> SpilledRuns::merge() {
  end_run();
  for (std::size_t width = fan_in(); runs_.size() > width; width = fan_in()) {
    SpilledRuns longer(owner_, *environment_);
    for (std::size_t first = 0; first < runs_.size(); first += width) {
      for_each_row(*open(first, width), [&](const Row& row) { longer.add(row); });
      longer.end_run();
    }
    *this = std::move(longer);
  }
  std::unique_ptr<Source> rows = open(0, runs_.size());
  *this = SpilledRuns(owner_, *environment_);
  return rows;
}

}  // namespace ostraca::query
