#pragma once

#include "server/query/match/filter.h"
#include "server/query/pipeline/sort_pattern.h"
#include "server/query/pipeline/stage.h"

// The stages that choose and order rows: those that the optimiser moves, and a scan takes over.
namespace ostraca::query {

class MatchStage final : public Stage {
 public:
  explicit MatchStage(Filter filter) : Stage("$match", {}), filter_(std::move(filter)) {}

  const Filter& filter() const { return filter_; }
  std::unique_ptr<Source> open(Opening opening) const override;
  void trace_needs(NeededFields& needed) const override { filter_.add_needed_fields(needed); }
  void explain(Builder& out) const override { out.add("$match", filter_.to_document()); }

 private:
  Filter filter_;
};

class SkipStage final : public Stage {
 public:
  explicit SkipStage(std::int64_t count) : Stage("$skip", count), count_(count) {}

  std::int64_t count() const { return count_; }
  std::unique_ptr<Source> open(Opening opening) const override;
  std::optional<Halves> halves() const override { return only_on_merger(); }

 private:
  std::int64_t count_;
};

class LimitStage final : public Stage {
 public:
  explicit LimitStage(std::int64_t count) : Stage("$limit", count), count_(count) {}

  std::int64_t count() const { return count_; }
  std::unique_ptr<Source> open(Opening opening) const override;
  std::optional<Halves> halves() const override {
    return Halves{shared_from_this(), shared_from_this()};
  }

 private:
  std::int64_t count_;
};

// A null pattern is a random order, which with a limit is $sample.
class SortStage final : public Stage {
 public:
  SortStage(std::shared_ptr<const SortPattern> pattern, std::optional<std::int64_t> limit)
      : Stage("$sort", {}), pattern_(std::move(pattern)), limit_(limit) {}

  const std::shared_ptr<const SortPattern>& pattern() const { return pattern_; }
  std::optional<std::int64_t> limit() const { return limit_; }
  std::unique_ptr<Source> open(Opening opening) const override;
  void trace_needs(NeededFields& needed) const override;
  std::optional<Halves> halves() const override;
  std::optional<Halves> parallel_halves(const Environment& environment) const override;
  bool preserves(std::string_view) const override { return !limit_; }
  void explain(Builder& out) const override;

 private:
  std::shared_ptr<const SortPattern> pattern_;
  std::optional<std::int64_t> limit_;
};

template <class Derived>
const Derived* stage_as(const StagePtr& stage) {
  return dynamic_cast<const Derived*>(stage.get());
}

}  // namespace ostraca::query
