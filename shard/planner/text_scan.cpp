// $text reads the entries of each of its terms. Scores are summed from those, so when the best few
// are asked for, only they are fetched.
#include <algorithm>
#include <unordered_map>

#include "proto/error.h"
#include "server/query/match/conjunction.h"
#include "server/query/match/searches.h"
#include "server/query/metadata.h"
#include "server/query/pipeline/sort_pattern.h"
#include "server/query/text/search.h"
#include "shard/catalog/text_index.h"
#include "shard/planner/access_path.h"
#include "shard/planner/entry_walk.h"
#include "shard/planner/search_plans.h"

namespace ostraca::shard {
namespace {

using query::Filter;
using query::IntervalSet;
using query::Meta;
using query::Test;

struct TextAccess {
  const Index* index = nullptr;
  Filter filter;    // The whole, with its $text bound.
  Filter residual;  // What the entries leave to check.
  std::vector<IntervalSet> bounds;
  std::vector<Plan> others;  // For the other branches of each $or around the $text.
  bool gives_scores = false;
  bool best_first = false;

  const query::text::Search& search() const {
    return query::text_of(*query::find_search(filter, Test::kText));
  }
};

class TextScan final : public Scan {
 public:
  TextScan(ScanContext& context, TextAccess access)
      : Scan("TEXT_MATCH"),
        access_(std::move(access)),
        score_field_(term_field_of(*access_.index) + 1),
        reader_(context, access_.residual),
        claim_(context.memory) {
    if (std::ranges::none_of(access_.bounds, &IntervalSet::empty)) {
      walk_.emplace(context, *access_.index, access_.bounds);
    }
    for (const Plan& plan : access_.others) others_.push_back(start_plan(context, plan, {}, false));
  }

 private:
  struct Candidate {
    double score;  // Zero if only another branch found it.
    RecordId id;
  };

  // Its node and its bucket among the scores, and its place in the ranking.
  static constexpr std::size_t kBytesPerCandidate = 2 * sizeof(Candidate) + 3 * sizeof(void*);

  bool step() override {
    if (walk_ && !walk_->done()) {
      return walk_->step() && note({walk_->scalar_at(score_field_).to_double(), walk_->id()});
    }
    if (!others_.empty()) {
      Scan& other = *others_.back();
      if (!other.done()) return other.advance() && note({0, other.record().id});
      others_.pop_back();
      return false;
    }
    if (access_.gives_scores && !scores_.empty()) rank();
    done_ = ranked_.empty();
    if (done_) return false;
    std::ranges::pop_heap(ranked_, Later{access_.best_first});
    const Candidate next = ranked_.back();
    ranked_.pop_back();
    return offer(next);
  }

  // Unless scores are wanted, a document is given as soon as one of its terms is met.
  bool note(Candidate candidate) {
    const auto [known, is_new] = scores_.try_emplace(candidate.id, 0);
    known->second += candidate.score;
    claim_.hold("$text", scores_.size() * kBytesPerCandidate);
    return is_new && !access_.gives_scores && offer(candidate);
  }

  struct Later {
    bool by_score;

    bool operator()(const Candidate& left, const Candidate& right) const {
      return by_score && left.score != right.score ? left.score < right.score : left.id > right.id;
    }
  };

  void rank() {
    for (const auto& [id, score] : scores_) ranked_.push_back({score, id});
    scores_ = {};
    std::ranges::make_heap(ranked_, Later{access_.best_first});
  }

  bool offer(Candidate candidate) {
    const std::optional<DocumentView> document = reader_.read(candidate.id);
    if (!document || !access_.residual.matches(*document)) return false;
    record_ = {candidate.id, *document};
    if (access_.gives_scores && candidate.score > 0) {
      record_.document =
          reader_.annotate(*document, Document{{name_of(Meta::kTextScore), candidate.score}});
    }
    return true;
  }

  void describe(Builder& out, query::Verbosity) const override {
    const Index& index = *access_.index;
    out.open_document("indexPrefix");
    for (std::size_t field = 0; field + 1 < score_field_; ++field) {
      const IntervalSet& values = access_.bounds[field];
      if (!values.empty()) out.add(index.paths[field].dotted(), values.intervals()[0].low().value);
    }
    out.close().add("indexName", index.name).add("parsedTextQuery", access_.search().describe());
    out.add("textIndexVersion", index.spec["textIndexVersion"]);
    describe_reading(out, index, query::without_search(access_.residual, Test::kText));
  }

  TextAccess access_;
  std::size_t score_field_;
  CandidateReader reader_;
  query::MemoryClaim claim_;
  std::optional<EntryWalk> walk_;
  std::vector<std::unique_ptr<Scan>> others_;
  std::unordered_map<RecordId, double> scores_;
  std::vector<Candidate> ranked_;  // A heap.
};

bool has_text(const Filter& filter) { return query::find_search(filter, Test::kText) != nullptr; }

// Descends to the $text. Plans the branches that it leaves aside, and returns what else holds of a
// document that is found through the $text.
Filter plan_other_branches(const Collection& collection, const RecordSearch& search,
                           const Filter& filter, std::vector<Plan>& others) {
  std::vector<Filter> beside;
  for (const Filter& conjunct : filter.conjuncts()) {
    if (!has_text(conjunct)) {
      beside.push_back(conjunct);
      continue;
    }
    for (const Filter& branch : conjunct.alternatives()) {
      if (has_text(branch)) {
        beside.push_back(plan_other_branches(collection, search, branch, others));
        continue;
      }
      const RecordSearch part{.filter = branch, .collator = search.collator};
      others.push_back(std::move(candidate_plans(collection, part, nullptr).front()));
      if (others.back().kind == Plan::Kind::kCollection) {
        fail(ErrorCode::kNoQueryExecutionPlans, "Every branch of an $or with $text needs an index");
      }
    }
  }
  return query::conjunction(beside);
}

std::vector<IntervalSet> text_bounds(const TextAccess& access, const Filter& beside) {
  const Index& index = *access.index;
  const std::size_t term_field = term_field_of(index);
  const auto has_equality = [&](const query::FieldPath& path) {
    return !beside.equality(path.dotted()).is_missing();
  };
  if (!is_usable(index, beside) ||
      !std::ranges::all_of(std::span(index.paths).first(term_field), has_equality)) {
    fail(ErrorCode::kNoQueryExecutionPlans,
         "$text needs an equality on each field before the text in its index, and for a partial "
         "index, that index's filter");
  }
  std::vector<query::Interval> terms;
  for (const std::string& term : access.search().indexed_terms()) {
    terms.push_back(query::Interval::point(term));
  }
  // Bounds on later fields would cost a seek for each score.
  std::vector<IntervalSet> bounds = plain_bounds(index, beside);
  bounds.resize(term_field);
  bounds.emplace_back(std::move(terms));
  return bounds;
}

}  // namespace

std::optional<Plan> text_plan(const Collection& collection, const RecordSearch& search) {
  if (!has_text(search.filter)) return std::nullopt;
  if (has_hint(search.hint)) fail(ErrorCode::kBadValue, "$text takes no hint or $natural order");
  TextAccess access{.index = &text_index_of(collection),
                    .filter = with_text_bound(search.filter, collection)};
  access.bounds =
      text_bounds(access, plan_other_branches(collection, search, access.filter, access.others));
  const bool is_decided = access.search().is_decided_by_index();
  access.residual = is_decided ? query::without_search(access.filter, Test::kText) : access.filter;
  const bool sorts_by_score =
      search.sort != nullptr && has(search.sort->metadata(), Meta::kTextScore);
  access.gives_scores = sorts_by_score || has(search.metadata, Meta::kTextScore);
  // A write wants its documents bare, which they are after a sort.
  access.best_first = sorts_by_score && search.sort->size() == 1 && search.metadata != 0;
  return Plan{
      .kind = Plan::Kind::kCustom,
      .start =
          [access](ScanContext& context) { return std::make_unique<TextScan>(context, access); },
      .sorted = search.sort == nullptr || access.best_first};
}

}  // namespace ostraca::shard
