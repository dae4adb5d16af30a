#include "server/query/expression/frame.h"
#include "server/query/expression/names.h"
#include "server/query/memory_budget.h"
#include "server/query/metadata.h"
#include "server/query/pipeline/metadata_stages.h"
#include "server/query/pipeline/stage_source.h"

namespace ostraca::query {
namespace {

// Passes on rows that are handed to it, and says when its reader has come back for more.
class Feed final : public Source {
 public:
  Feed() : Source("FEED") {}

  void offer(std::span<const Row> rows) {
    rows_ = rows;
    hungry_ = false;
  }
  void close() {
    closed_ = true;
    hungry_ = false;
  }
  bool hungry() const { return hungry_; }

 private:
  bool fill(Batch& batch) override {
    hungry_ = rows_.empty() && !closed_;
    const auto taken = rows_.first(std::min(rows_.size(), batch.wanted));
    batch.rows.assign(taken.begin(), taken.end());
    rows_ = rows_.subspan(taken.size());
    return !closed_;
  }

  std::span<const Row> rows_;
  bool hungry_ = true;
  bool closed_ = false;
};

struct Facet {
  std::string_view name;
  Stages stages;
};

class FacetSource final : public BlockingSource {
 public:
  FacetSource(std::shared_ptr<const Stage> owner, std::span<const Facet> facets,
              const Environment& nested, Opening& opening)
      : BlockingSource("FACET", opening),
        owner_(std::move(owner)),
        memory_("$facet", nested.memory_budget_bytes, nested.memory, ErrorCode{4031700}) {
    const NeededFields everything = NeededFields::everything();
    for (const Facet& facet : facets) {
      auto feed = std::make_unique<Feed>();
      Branch& branch = branches_.emplace_back(Branch{facet.name, feed.get()});
      branch.source = open_stages(facet.stages, {std::move(feed), nested, everything});
    }
  }

 private:
  struct Branch {
    std::string_view name;
    Feed* feed;  // At the bottom of `source`.
    std::unique_ptr<Source> source;
    Builder results;
    bool running = true;
  };

  void drive(Branch& branch) {
    while (branch.running && !branch.feed->hungry()) {
      branch.running = branch.source->next(batch_);
      for (const Row& row : batch_.rows) {
        memory_.charge(row.document.byte_size());
        add_without_metadata(row.document, branch.results.push_document());
        branch.results.close();
      }
    }
  }

  void absorb(std::span<const Row> rows) override {
    for (Branch& branch : branches_) {
      branch.feed->offer(rows);
      drive(branch);
    }
  }

  bool emit(Batch& batch) override {
    Builder result;
    for (Branch& branch : branches_) {
      branch.feed->close();
      drive(branch);
      result.add(branch.name, branch.results.finish_array());
    }
    emit_row(result, batch);
    require_bounded_nesting(batch.rows.back().document);
    return false;
  }

  std::shared_ptr<const Stage> owner_;
  MemoryBudget memory_;
  std::vector<Branch> branches_;
  Batch batch_;
};

class FacetStage final : public Stage {
 public:
  explicit FacetStage(const StageSpec& spec)
      : Stage(spec.name, spec.value), nested_(nested_environment(spec, spec.environment.ns)) {
    for (const auto& [name, stages] : spec.document(40169)) {
      require_field_name(name);
      if (!stages.is_array()) fail(ErrorCode{40170}, "The facet '{}' must be an array", name);
      for (const Element& stage : stages.as_document()) {
        if (!stage.value.is_document()) fail(ErrorCode{40171}, "A facet's stages must be objects");
      }
      facets_.push_back({name, parse_stages(stages.as_document(), nested_, StageContext::kFacet)});
      optimize(facets_.back().stages, nested_);
      if (may_read_metadata(stages.as_document())) carry_metadata(facets_.back().stages);
    }
    if (facets_.empty()) fail(ErrorCode{40169}, "$facet needs at least one facet");
  }

  std::unique_ptr<Source> open(Opening opening) const override {
    return std::make_unique<FacetSource>(shared_from_this(), facets_, nested_, opening);
  }
  std::optional<Halves> halves() const override { return only_on_merger(); }

  void trace_needs(NeededFields& needed) const override {
    needed = {};
    for (const Facet& facet : facets_) {
      NeededFields part = NeededFields::everything();
      query::trace_needs(facet.stages, part);
      needed.add(part);
    }
  }

  void add_namespaces(std::vector<Namespace>& others) const override {
    for (const Facet& facet : facets_) {
      for (const StagePtr& stage : facet.stages) stage->add_namespaces(others);
    }
  }

 private:
  Environment nested_;
  std::vector<Facet> facets_;
};

}  // namespace

void parse_facet(const StageSpec& spec) { spec.out.push_back(std::make_shared<FacetStage>(spec)); }

}  // namespace ostraca::query
