#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "proto/arena.h"
#include "proto/function_ref.h"
#include "proto/namespace.h"
#include "server/query/needed_fields.h"

namespace ostraca::query {

class Filter;
class SortPattern;

struct Row {
  DocumentView document;
  std::string_view sort_key;  // From SortPattern::append_key(); empty unless it was asked for.
};

struct Batch {
  static constexpr std::size_t kMaxRows = 1024;
  static constexpr std::size_t kTargetBytes = std::size_t{256} << 10;

  std::vector<Row> rows;
  Arena arena;                    // For the bytes of rows that have no other home.
  std::size_t wanted = kMaxRows;  // Set by the caller, at least 1: the most rows to deliver.

  bool full() const { return rows.size() >= wanted || arena.used_bytes() >= kTargetBytes; }
  void add_copy(DocumentView document, std::string_view sort_key = {}) {
    rows.push_back({arena.copy_document(document), arena.copy_bytes(sort_key)});
  }
};

enum class Verbosity : std::uint8_t { kQueryPlanner, kExecutionStats, kAllPlansExecution };

struct Examined {
  std::int64_t keys = 0;
  std::int64_t documents = 0;
};

// A running stream of documents. One fiber at a time uses it; after it throws, only destroy it.
class Source {
 public:
  virtual ~Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  // Replaces the batch's rows with the next ones, and says whether more may follow: false comes
  // *with* the last rows whenever that is known, and true may come with none. Rows lie in the
  // batch's arena or in this Source, and last until its next call or its destruction.
  bool next(Batch& batch) {
    batch.rows.clear();
    if (batch.arena.used_bytes() != 0) batch.arena.clear();
    if (more_) more_ = fill(batch);
    returned_ += static_cast<std::int64_t>(batch.rows.size());
    return more_;
  }

  // Adds the fields of one node of a plan tree: "stage", "nReturned" if the verbosity asks for
  // statistics, what describe() adds, and "inputStage".
  virtual void explain(Builder& out, Verbosity verbosity) const;
  // The totals of this Source and all below it.
  virtual Examined examined() const;
  // Whether the rows are made from index keys, with no document fetched.
  virtual bool is_covered() const { return input_ && input_->is_covered(); }
  std::int64_t returned() const { return returned_; }

 protected:
  // `name` is a literal such as "COLLSCAN".
  explicit Source(std::string_view name, std::unique_ptr<Source> input = nullptr)
      : name_(name), input_(std::move(input)) {}

  // Adds rows to an empty batch, at most until it is full(). Not called again after false.
  virtual bool fill(Batch& batch) = 0;
  virtual void describe(Builder& /*out*/, Verbosity /*verbosity*/) const {}
  Source& input() const { return *input_; }

 private:
  std::string_view name_;
  std::unique_ptr<Source> input_;
  std::int64_t returned_ = 0;
  bool more_ = true;
};

// Reads a Source row by row.
class RowReader {
 public:
  explicit RowReader(Source& source) : source_(&source) {}

  // The next row, or null at the end. When no row is buffered() it asks the source for up to
  // `wanted` more, which ends the life of the earlier ones.
  const Row* peek(std::size_t wanted = Batch::kMaxRows) {
    if (!buffered()) refill(wanted);
    return buffered() ? &batch_.rows[position_] : nullptr;
  }
  void pop() { ++position_; }
  bool buffered() const { return position_ < batch_.rows.size(); }
  // Whether the end is known to have come, without asking the source.
  bool exhausted() const { return !more_ && !buffered(); }

 private:
  void refill(std::size_t wanted);

  Source* source_;
  Batch batch_;
  std::size_t position_ = 0;
  bool more_ = true;
};

// Drains a source. A row lasts only for its visit.
void for_each_row(Source& source, FunctionRef<void(const Row&)> visit);

std::unique_ptr<Source> make_documents_source(std::vector<Document> documents);
// The rows of every input, in no promised order.
std::unique_ptr<Source> concatenate(std::vector<std::unique_ptr<Source>> inputs);
// Merges inputs that each ascend by sort key. Of equal keys, the earlier input's comes first.
std::unique_ptr<Source> merge_sorted(std::vector<std::unique_ptr<Source>> inputs);

// The leading part of a pipeline, which a shard's planner serves entirely: the first `limit`
// documents that match, in the order of `sort`. See make_sort_source() for when no index has it.
struct ScanRequest {
  const Namespace* ns = nullptr;
  std::shared_ptr<const Filter> filter;     // Null matches everything.
  std::shared_ptr<const SortPattern> sort;  // Null allows any order.
  std::optional<std::int64_t> limit;        // Positive. It includes rows that are skipped later.
  // What later stages read; the fields of the filter and the sort are not included. If that is
  // nothing, rows may hold empty documents.
  NeededFields needed;
  Value hint;        // As the command gave it, or missing. A sort by $natural arrives here too.
  DocumentView min;  // Bounds on the keys of the hinted index; empty for none.
  DocumentView max;
  // Of the documents that have equal values at all these paths, only the first need be delivered.
  std::vector<std::string_view> distinct_paths;
  bool wants_sort_keys = false;  // Rows must carry the keys of `sort`.
  MetadataSet metadata = 0;      // What documents must carry, as metadata.h describes.
};

}  // namespace ostraca::query
