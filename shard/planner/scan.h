#pragma once

#include <memory>
#include <optional>

#include "server/query/memory_account.h"
#include "shard/planner/index_bounds.h"
#include "shard/planner/plan.h"

namespace ostraca::shard {

// What the stages of one running plan share.
struct ScanContext {
  const Snapshot& snapshot;
  const Collection& collection;
  // Decides how much of long arrays is fetched. Set it before the stages are made, which add to it.
  query::NeededFields needed = query::NeededFields::everything();
  query::MemoryAccount* memory = nullptr;
  query::Examined examined;
  bool missed_cache = false;
  std::uint64_t indexes_read = 0;     // A bit for each of the collection's indexes.
  std::int64_t fetches_to_spare = 0;  // Nothing will look at the next so many documents.
};

struct IndexEntry {
  const Index* index = nullptr;  // Null if the record came from none.
  std::string_view key;          // May be empty if the document has only one.
};

// A stage of a running plan. It works in short steps, so that whoever drives it decides which
// thread does the work, and can race it against another plan.
class Scan {
 public:
  virtual ~Scan() = default;
  Scan(const Scan&) = delete;
  Scan& operator=(const Scan&) = delete;

  // Takes one step, unless done(), and says whether that found a record.
  bool advance() {
    if (!step()) return false;
    ++returned_;
    return true;
  }
  // It may become true with the step that finds the last record.
  bool done() const { return done_; }
  // Lasts until the next step. Until a stage has fetched it, the document is empty.
  const Record& record() const { return record_; }
  // The entry that led to it.
  virtual IndexEntry entry() const { return input_ ? input_->entry() : IndexEntry(); }
  // A cursor keeps the write buffers and files of its time from being freed. A stage that can find
  // its place again closes its own and its inputs', which ends the life of its record.
  virtual void close_cursors() {}

  // Adds the fields of this stage's node in the plan tree.
  void explain(Builder& out, query::Verbosity verbosity) const;

 protected:
  // A stage without a name is left out of the plan tree.
  explicit Scan(std::string_view name, std::unique_ptr<Scan> input = nullptr)
      : input_(std::move(input)), name_(name) {}

  virtual bool step() = 0;
  virtual void describe(Builder& /*out*/, query::Verbosity /*verbosity*/) const {}
  // Steps the input, and takes over its record and its end.
  bool pull() {
    const bool found = input_->advance();
    done_ = input_->done();
    record_ = input_->record();
    return found;
  }

  std::unique_ptr<Scan> input_;
  Record record_;
  bool done_ = false;

 private:
  std::string_view name_;
  std::int64_t returned_ = 0;
};

// Nothing is read before the first step. The context must outlive the stage.
std::unique_ptr<Scan> scan_by_id(ScanContext& context, Value id, query::Filter filter);
std::unique_ptr<Scan> scan_collection(ScanContext& context, Direction direction,
                                      query::Filter filter);
// What an index scan's records have for a document.
enum class KeyUse : std::uint8_t {
  kLocate,  // Nothing.
  kCount,   // Nothing, and no stage will fetch it.
  kDecode,  // The access's decoded fields, or if a key has lost one, the whole document.
};
// Each record once. Only with kDecode may there be a `filter`.
std::unique_ptr<Scan> scan_index(ScanContext& context, IndexAccess access, KeyUse use,
                                 query::Filter filter);
// Within bounds of the caller's own making. The records have no documents.
std::unique_ptr<Scan> scan_index(ScanContext& context, IndexAccess access, IndexBounds bounds,
                                 Direction direction);
// Each record once. With an `order`, the inputs have it, and documents that show it.
std::unique_ptr<Scan> unite(std::vector<std::unique_ptr<Scan>> inputs,
                            const query::SortPattern* order);
std::unique_ptr<Scan> fetch(ScanContext& context, std::unique_ptr<Scan> input,
                            query::Filter filter);
// The first `limit` records in that order, without their documents.
std::unique_ptr<Scan> sort_records(std::unique_ptr<Scan> input, const query::SortPattern& sort,
                                   std::optional<std::int64_t> limit);

// The first in that order, with its document.
std::unique_ptr<Scan> least_record(std::unique_ptr<Scan> input, const query::SortPattern& sort);

// For the stages' describe().
std::string_view direction_name(Direction direction);
void describe_filter(Builder& out, const query::Filter& filter);
void describe_count(Builder& out, query::Verbosity verbosity, std::string_view name,
                    std::int64_t count);

// The plan's stages. If `needs_documents` is false and no filter needs them, none are fetched.
std::unique_ptr<Scan> start_plan(ScanContext& context, Plan plan, const Ownership& ownership,
                                 bool needs_documents);

}  // namespace ostraca::shard
