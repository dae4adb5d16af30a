#pragma once

#include <memory>
#include <optional>

#include "shard/planner/index_bounds.h"
#include "shard/planner/plan.h"

namespace ostraca::shard {

// What the stages of one running plan share.
struct ScanContext {
  const Snapshot& snapshot;
  const Collection& collection;
  query::Examined examined;
  bool missed_cache = false;
  std::uint64_t indexes_read = 0;  // A bit for each of the collection's indexes.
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

  // Adds the fields of this stage's node in the plan tree.
  void explain(Builder& out, query::Verbosity verbosity) const;

 protected:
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
// Each record once, without its document.
std::unique_ptr<Scan> scan_index(ScanContext& context, IndexAccess access, IndexBounds bounds,
                                 Direction direction);
std::unique_ptr<Scan> fetch(ScanContext& context, std::unique_ptr<Scan> input,
                            query::Filter filter);
// The first `limit` records in that order, without their documents.
std::unique_ptr<Scan> sort_records(std::unique_ptr<Scan> input, const query::SortPattern& sort,
                                   std::optional<std::int64_t> limit);

// The plan's stages. If `needs_documents` is false and no filter needs them, none are fetched.
std::unique_ptr<Scan> start_plan(ScanContext& context, Plan plan, const Ownership& ownership,
                                 bool needs_documents);

}  // namespace ostraca::shard
