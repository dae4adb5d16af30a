#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "proto/error.h"
#include "server/query/environment.h"
#include "server/query/source.h"

namespace ostraca::query {

class Stage;
struct Output;
using StagePtr = std::shared_ptr<const Stage>;
using Stages = std::vector<StagePtr>;

// Where a first stage gets its documents.
enum class Origin : std::uint8_t { kInput, kEachShard, kMerger };

// How a stage that must see every document is divided. Either half may be null.
struct Halves {
  StagePtr shard;
  StagePtr merger;
  bool sorted = false;
};

// What a stage is opened with.
struct Opening {
  std::unique_ptr<Source> input;
  const Environment& environment;
  const NeededFields& needed;  // Of its output. Lasts only for the call.
};

// One parsed step of a pipeline. Immutable, and shared by the pipeline's parts and its Sources.
class Stage : public std::enable_shared_from_this<Stage> {
 public:
  virtual ~Stage() = default;

  // The Source must call its input's next() at most once for each call of its own, and only when
  // it has finished with the rows before. $facet relies on that to feed several from one input.
  virtual std::unique_ptr<Source> open(Opening opening) const = 0;
  // Turns what is needed of the output into what is needed of the input.
  virtual void trace_needs(NeededFields& /*needed*/) const {}
  // Empty if the stage can run on each shard by itself.
  virtual std::optional<Halves> halves() const { return std::nullopt; }
  // How the threads of a parallel scan share a stage that has halves: the first half runs on each
  // range of records, and the second on their rows, range after range. Empty if they do not.
  virtual std::optional<Halves> parallel_halves(const Environment&) const { return std::nullopt; }
  virtual Origin origin() const { return Origin::kInput; }
  // Whether a filter on this field may run before the stage instead of after it.
  virtual bool preserves(std::string_view /*dotted_path*/) const { return false; }
  // Whether it makes one row of each row, so that a skip or limit may run before it.
  virtual bool is_one_to_one() const { return false; }
  // Paths such that a row changes nothing if an earlier one had the same values at all of them.
  // `sorted` says whether the rows come in an order that the query asked for.
  virtual std::vector<std::string_view> ignores_repeats_of(bool /*sorted*/) const { return {}; }
  virtual void add_namespaces(std::vector<Namespace>& /*others*/) const {}
  // Adds the field "$name".
  virtual void explain(Builder& out) const { out.add(name_, spec_); }

 protected:
  Stage(std::string_view name, Value spec) : name_(name), spec_(spec) {}

  Halves only_on_merger() const { return {.merger = shared_from_this()}; }

 private:
  std::string_view name_;
  Value spec_;
};

// For a Source to keep its stage alive.
template <class Derived>
std::shared_ptr<const Derived> share(const Derived* stage) {
  return {stage->shared_from_this(), stage};
}

// One stage as written, to be parsed onto the end of `out`.
struct StageSpec {
  std::string_view name;
  Value value;
  const Environment& environment;
  Stages& out;
  std::size_t later_stages = 0;  // In the same array.
  bool is_first = true;          // As written: one that does nothing leaves no trace in `out`.

  DocumentView document(int code_if_not) const;
};

enum class StageContext : std::uint8_t { kPipeline, kFacet, kUpdate };

Stages parse_stages(DocumentView array, const Environment& environment, StageContext context);
// Reorders and combines stages without changing their result.
void optimize(Stages& stages, const Environment& environment);
void trace_needs(std::span<const StagePtr> stages, NeededFields& needed);
std::unique_ptr<Source> open_stages(std::span<const StagePtr> stages, Opening opening);
// A copy for a pipeline that lies inside a stage. Throws if they nest too deeply.
Environment nested_environment(const Environment& outer, Namespace ns);
Environment nested_environment(const StageSpec& holder, Namespace ns);

void parse_add_fields(const StageSpec& spec);
void parse_bucket(const StageSpec& spec);
void parse_bucket_auto(const StageSpec& spec);
void parse_count(const StageSpec& spec);
void parse_densify(const StageSpec& spec);
void parse_documents(const StageSpec& spec);
void parse_facet(const StageSpec& spec);
void parse_fill(const StageSpec& spec);
void parse_graph_lookup(const StageSpec& spec);
void parse_group(const StageSpec& spec);
void parse_index_stats(const StageSpec& spec);
void parse_limit(const StageSpec& spec);
void parse_lookup(const StageSpec& spec);
void parse_match(const StageSpec& spec);
void parse_merge(const StageSpec& spec);
void parse_out(const StageSpec& spec);
void parse_project(const StageSpec& spec);
void parse_redact(const StageSpec& spec);
void parse_replace_root(const StageSpec& spec);
void parse_replace_with(const StageSpec& spec);
void parse_sample(const StageSpec& spec);
void parse_set_window_fields(const StageSpec& spec);
void parse_skip(const StageSpec& spec);
void parse_sort(const StageSpec& spec);
void parse_sort_by_count(const StageSpec& spec);
void parse_union_with(const StageSpec& spec);
void parse_unset(const StageSpec& spec);
void parse_unwind(const StageSpec& spec);

// Whether an expression is written as more than a constant, as a key to group by has to be.
bool is_path_or_operator(Value spec);

// Throws the error if it is opened, for what is wrong only if the pipeline is run as it stands.
StagePtr make_failing_stage(std::string_view name, Value spec, const Error& error);
StagePtr make_node_source_stage(const StageSpec& spec, Origin origin);
const Output* output_of(const Stages& stages);  // Null unless the last is $out or $merge.
StagePtr make_distinct_stage(std::string_view key);

}  // namespace ostraca::query
