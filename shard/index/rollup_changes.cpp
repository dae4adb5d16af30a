#include "shard/index/rollup_changes.h"

#include <algorithm>
#include <set>

#include "server/net/task.h"
#include "server/query/pipeline/group_table.h"
#include "server/query/pipeline/materialization.h"

namespace ostraca::shard {
namespace {

// What a row and each of its sums take in a write set, beyond the key and the spelling.
constexpr std::size_t kRowBytes = 40;
constexpr std::size_t kSumBytes = 40;

Value or_null(Value value) { return value.is_missing() ? Value::null() : value; }

}  // namespace

struct RollupChanges::Subject {
  const query::Materialization& plan;
  TableId table;
  RecordId id;
  Passage passage;
  std::size_t byte_limit;
  std::uint32_t position = 0;  // Of the row among those of the document.
};

void RollupChanges::stage(const Collection& collection, const Rollup& rollup, const RecordId& id,
                          DocumentView document, Passage passage) {
  const bool has_id = !collection.series;  // A measurement has none that stays with it.
  if (passage == Passage::kIsNew && (!has_id || id.is_key())) passage = Passage::kEnters;
  const std::size_t rows_before = staged_.size();
  const std::size_t bytes_before = staged_bytes_;
  Subject subject{*rollup.plan, rollup.table, has_id ? id : RecordId(), passage,
                  bytes_before + kMaxContributionBytes};
  try {
    return subject.plan.for_each_row(document, [&](DocumentView row) { stage_row(subject, row); });
  } catch (const Error&) {
    // Any other error comes again whenever the document is met.
    net::check_interrupt();
  }
  staged_.resize(rows_before);
  staged_bytes_ = bytes_before;
  push_mark(rollup.table, RollupSection::kUncounted,
            passage == Passage::kLeaves ? passage : Passage::kEnters);
}

void RollupChanges::stage_row(Subject& subject, DocumentView row) {
  if (scratch_.used_bytes() != 0) scratch_.clear();
  stage_group(subject, row);
  for (std::size_t order = 0; staged_bytes_ <= subject.byte_limit; ++order) {
    if (order == subject.plan.orders().size()) {
      if (++subject.position > 1) net::cooperate();
      return;
    }
    stage_entry(subject, order, row);
  }
  fail(ErrorCode::kBSONObjectTooLarge, "The document adds too much to a materialized view");
}

void RollupChanges::stage_group(const Subject& subject, DocumentView row) {
  const query::GroupSpec& spec = subject.plan.group();
  parts_.clear();
  for (const auto& part : spec.key) parts_.push_back(part.value.evaluate(row, scratch_));
  if (parts_.size() == 1) parts_.front() = or_null(parts_.front());
  group_.clear();
  for (const Value part : parts_) {
    append_key(group_, part, Direction::kAscending, subject.plan.collator());
  }
  const Value id = spec.id_of(parts_, id_);
  // A bad n fails the plain view, whichever groups are asked for.
  for (const auto& output : spec.outputs) output.n_for(id, scratch_);

  const bool has_array = std::ranges::any_of(parts_, &Value::is_array);
  spelling_.clear();
  append_spelling(spelling_, id);
  key_.clear();
  start_key(key_, subject.table, has_array ? RollupSection::kArrayGroups : RollupSection::kGroups);
  end_group_key(key_ += group_, spelling_);

  const bool leaves = subject.passage == Passage::kLeaves;
  Staged& staged = push({}, leaves ? Passage::kLeaves : Passage::kEnters);
  filterable_group_ = staged.group = has_array ? std::string_view() : group_of_tally(staged.key);
  if (!leaves) staged.record = static_cast<std::uint64_t>(subject.id);
  staged.first_term = terms_.size();
  staged.terms = subject.plan.sums().size();
  staged_bytes_ += staged.terms * kSumBytes;
  for (const std::size_t output : subject.plan.sums()) {
    const Value term = spec.outputs[output].input.evaluate(row, scratch_);
    terms_.push_back(term.is_number() ? staged_arena_.copy(term) : Value());
  }
}

void RollupChanges::stage_entry(const Subject& subject, std::size_t order, DocumentView row) {
  const auto& output = subject.plan.group().outputs[subject.plan.orders()[order]];
  const Value value = or_null(output.input.evaluate(row, scratch_));
  if (!output.order && value.is_nullish()) return;
  spelling_.clear();
  append_spelling(spelling_, value);
  key_.clear();
  start_entry_key(key_, subject.table, order, group_);
  if (output.order) {
    output.order->append_key(key_, row);
  } else {
    append_key(key_, value, Direction::kAscending, subject.plan.collator());
  }
  // Ties then fall in the order in which a scan meets them.
  append_record_id(key_, subject.id);
  if (subject.plan.unwinds()) append_position(key_, subject.position);
  end_entry_key(key_, spelling_);
  push(filterable_group_, subject.passage);
}

RollupChanges::Staged& RollupChanges::push(std::string_view group, Passage passage) {
  staged_bytes_ += key_.size() + spelling_.size() + kRowBytes;
  return staged_.emplace_back(
      Staged{staged_arena_.copy_bytes(key_), staged_arena_.copy_bytes(spelling_), group, passage});
}

void RollupChanges::push_mark(TableId table, RollupSection section, Passage passage) {
  key_.clear();
  spelling_.clear();
  start_key(key_, table, section);
  push({}, passage);
}

void RollupChanges::spoil() {
  std::set<TableId> tables;
  for (const Staged& staged : staged_) tables.insert(table_of(staged.key));
  discard();
  for (const TableId table : tables) push_mark(table, RollupSection::kSpoiled, Passage::kEnters);
}

void RollupChanges::commit() {
  for (const Staged& staged : staged_) commit(staged);
  discard();
}

void RollupChanges::commit_only(FunctionRef<bool(std::string_view)> wanted) {
  std::erase_if(staged_, [wanted](const Staged& staged) {
    return !staged.group.empty() && !wanted(staged.group);
  });
  commit();
}

void RollupChanges::commit(const Staged& staged) {
  const auto [at, is_first] = keys_.insert(staged.key);
  if (is_first) {
    Change& change = changes_.emplace_back();
    change.is_new = staged.passage == Passage::kIsNew;
    change.tally.spelling = staged.spelling;
    change.tally.totals.resize(staged.terms);
    committed_bytes_ +=
        staged.key.size() + staged.spelling.size() + kRowBytes + staged.terms * kSumBytes;
  }
  Tally& tally = changes_[at].tally;
  const bool leaves = staged.passage == Passage::kLeaves;
  tally.count += leaves ? -1 : 1;
  tally.first_record = std::min(tally.first_record, staged.record);
  for (std::size_t column = 0; column < staged.terms; ++column) {
    const Value term = terms_[staged.first_term + column];
    if (term.is_missing()) continue;
    Tally::Total& total = tally.totals[column];
    total.terms += leaves ? -1 : 1;
    leaves ? total.sum.remove(term) : total.sum.add(term);
  }
}

void RollupChanges::add_encoded(std::string_view key, std::string_view tally) {
  const auto [at, is_first] = keys_.insert(key);
  if (is_first) {
    changes_.emplace_back();
    committed_bytes_ += key.size() + tally.size();
  }
  changes_[at].tally.add_encoded(tally);
}

void RollupChanges::discard() {
  staged_.clear();
  terms_.clear();
  if (staged_arena_.used_bytes() != 0) staged_arena_.clear();
  staged_bytes_ = 0;
}

}  // namespace ostraca::shard
