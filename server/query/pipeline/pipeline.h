#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "server/query/environment.h"
#include "server/query/source.h"

namespace ostraca::query {

class Stage;
struct ChangeStreamSpec;
struct Output;
struct SplitPipeline;

// What find, count and distinct ask for. Empty documents ask for nothing.
struct FindRequest {
  DocumentView filter;
  DocumentView sort;
  DocumentView projection;
  std::int64_t skip = 0;
  std::int64_t limit = 0;  // Zero is no limit.
  Value hint;
  DocumentView min;
  DocumentView max;
  bool return_key = false;
  bool show_record_id = false;
};

// A parsed and optimised query: a scan, unless the first stage makes its own documents, and then
// stages. Immutable. It and its Sources refer to the Environment and to the bytes it was parsed
// from; the Sources do not refer to the Pipeline object.
//
// One node:  pipeline.run(pipeline.scan() ? plan(*pipeline.scan()) : nullptr)
// A shard:   the same with pipeline.split().shard
// A router:  split.merger.run(split.sorted ? merge_sorted(streams) : concatenate(streams))
class Pipeline {
 public:
  // `stages` is an array. The environment's namespace has the collection "$cmd.aggregate" for
  // {aggregate: 1}; a first stage that does not suit the namespace is refused.
  static Pipeline parse(DocumentView stages, const Environment& environment, Value hint = {});
  static Pipeline for_find(const FindRequest& request, const Environment& environment);
  // Gives one row, {n: count}, or none for zero. The sort and the projection are not read.
  static Pipeline for_count(const FindRequest& request, const Environment& environment);
  // Gives a row {value: v} for each value, ascending. Only the filter and the hint are read.
  static Pipeline for_distinct(std::string_view key, const FindRequest& request,
                               const Environment& environment);

  const Environment& environment() const { return *environment_; }
  // The array given to parse(): what a router sends to the shards for Collections::open().
  DocumentView stages_as_written() const { return written_; }

  // Null if the first stage makes the documents, and in a merger part. Its filter targets shards.
  const ScanRequest* scan() const { return scan_ ? &*scan_ : nullptr; }
  // False if the documents start on the merger ($documents, $shardedDataDistribution): a router
  // then calls run(nullptr) and asks no shard. True with no scan() means every shard that has
  // the collection, or every shard if there is no collection.
  bool starts_on_shards() const;
  // Null unless it starts with $changeStream. The events are then the `input` of run().
  const ChangeStreamSpec* change_stream() const;
  // Null unless it ends with $out or $merge. run() then gives the rows that are to be written.
  const Output* output() const;
  // The other collections that it reads. If there are any, even a query that targets one shard
  // must be split, since those stages run on the merger.
  std::vector<Namespace> other_namespaces() const;

  // Depends only on the command, so a router and a shard agree. Requires starts_on_shards().
  SplitPipeline split() const;

  // `input` serves scan(), or is the shards' rows for a merger part, or else is null.
  std::unique_ptr<Source> run(std::unique_ptr<Source> input) const;

  // Whether anything follows the scan.
  bool has_stages() const { return !stages_.empty(); }
  std::span<const std::shared_ptr<const Stage>> stages() const { return stages_; }
  // For an input that has done the work of the scan and of that many stages.
  Pipeline without_first(std::size_t stages) const;
  // Pushes {$name: spec} for each of those stages onto the open array.
  void explain_stages(Builder& out) const;

 private:
  explicit Pipeline(const Environment& environment) : environment_(&environment) {}

  void start_scan(DocumentView filter, Value hint);
  void add_skip_and_limit(const FindRequest& request);
  void absorb_leading_stages();
  void settle_metadata(bool may_read);
  void trace_needs();

  const Environment* environment_;
  DocumentView written_;
  std::optional<ScanRequest> scan_;
  std::vector<std::shared_ptr<const Stage>> stages_;
};

struct SplitPipeline {
  Pipeline shard;
  Pipeline merger;
  bool sorted = false;  // The shards' rows carry sort keys, and must be merged by them.
};

inline constexpr std::string_view kNoCollection = "$cmd.aggregate";

}  // namespace ostraca::query
