#include "server/query/join/join_table.h"

#include <algorithm>
#include <limits>

#include "server/query/pipeline/subquery.h"

namespace ostraca::query {
namespace {

// Keeps the filter that asks for a batch of keys far below the size of a command.
constexpr std::size_t kMaxKeyBytesPerQuery = std::size_t{1} << 20;
constexpr std::size_t kAnyNumber = std::numeric_limits<std::size_t>::max();
constexpr std::size_t kBytesPerKey = KeyTable::kBytesPerKey + 80;  // With its list of matches.
constexpr std::size_t kBytesPerDocument = 2 * sizeof(DocumentView);
constexpr std::size_t kBytesPerMatch = 2 * sizeof(std::uint32_t);

}  // namespace

void KeyFilter::add(Value key) {
  const bool is_plain = key.type() != Type::kRegex && key.type() != Type::kUndefined &&
                        !(key.is_document() && key.as_document().front().name.starts_with('$'));
  (is_plain ? listed_ : apart_).push(key);
}

void KeyFilter::push_stage(std::string_view field, Builder& stages) {
  const Document listed{{field, Document{{"$in", Value::array(listed_.finish_view())}}}};
  stages.push_document();
  if (apart_.empty()) {
    stages.add("$match", listed);
  } else {
    stages.open_document("$match").open_array("$or").push(listed);
    for (const auto& [position, key] : apart_.finish_view()) {
      const Document test = key.type() == Type::kUndefined ? Document{{"$type", "undefined"}}
                                                           : Document{{"$eq", key}};
      stages.push(Document{{field, test}});
    }
    stages.close().close();
  }
  stages.close();
  listed_.reset();
  apart_.reset();
}

Namespace joined_namespace(const Environment& environment, std::string_view collection) {
  const bool cannot_exist = collection != kNoCollection && collection.find('$') != collection.npos;
  return {environment.ns.database(), cannot_exist ? "$cmd.absent" : collection};
}

JoinTable::JoinTable(JoinSide side)
    : side_(std::move(side)),
      whole_(side_.field ? Whole::kNotWanted : Whole::kWanted),
      claim_(side_.environment->memory),
      keys_(side_.environment->collator) {}

void JoinTable::clear() {
  keys_ = ValueTable(side_.environment->collator);
  wanted_ = {};
  fetched_keys_ = 0;
  matches_.clear();
  documents_.clear();
  arena_.clear();
  overhead_bytes_ = 0;
  claim_.release();
  need_ = Need::kOptional;
}

std::size_t JoinTable::cover(std::span<const Row> rows,
                             FunctionRef<bool(std::span<const Row>)> load) {
  while (whole_ != Whole::kLoaded) {
    clear();
    if (whole_ == Whole::kWanted) {
      Builder stages;
      whole_ = Whole::kLoaded;
      if (!read(stages, kAnyNumber)) whole_ = Whole::kTooLarge;
      continue;
    }
    if (!side_.field) return 0;
    const std::size_t count = std::min(rows.size(), rows_per_fetch_);
    if (count == 1) need_ = Need::kVital;
    if (load(rows.first(count))) {
      const bool has_room = used_bytes() < side_.environment->memory_budget_bytes / 4;
      if (has_room) rows_per_fetch_ = std::min(Batch::kMaxRows, rows_per_fetch_ + count / 4 + 1);
      return count;
    }
    if (whole_ == Whole::kWanted) continue;
    rows_per_fetch_ = std::max<std::size_t>(count / 2, 1);
    if (count == 1) return 0;
  }
  return rows.size();
}

void JoinTable::want(Value key) {
  if (whole_ == Whole::kLoaded) return;
  const auto [number, is_new] = keys_.insert(key);
  if (!is_new) return;
  overhead_bytes_ += kBytesPerKey + keys_.key(number).size();
  wanted_.add(key);
}

bool JoinTable::wants_many() const { return wanted_.byte_size() > kMaxKeyBytesPerQuery; }

bool JoinTable::fetch() {
  if (wanted_.empty()) return true;
  if (whole_ == Whole::kWanted) return false;
  matches_.resize(keys_.size());
  Builder stages;
  wanted_.push_stage(side_.field->dotted(), stages);
  const std::optional<std::size_t> per_row = side_.documents_per_row;
  const bool fits = read(stages, per_row ? *per_row * rows_per_fetch_ : kAnyNumber);
  fetched_keys_ = keys_.size();
  return fits;
}

bool JoinTable::read(Builder& stages, std::size_t max_documents) {
  for (const Element& stage : side_.stages) stages.push(stage.value);
  const Subquery query(*side_.environment, stages.finish());
  const std::unique_ptr<Source> source = query.open();
  RowReader reader(*source);
  bool fits = true;
  for (const Row* row = nullptr; fits && (row = reader.peek()) != nullptr; reader.pop()) {
    side_.environment->cooperate();
    add(row->document);
    fits = used_bytes() <= side_.environment->memory_budget_bytes && size() <= max_documents &&
           claim_.try_hold(used_bytes(), need_);
  }
  const Examined examined = source->examined();
  const bool scanned = examined.keys == 0 && examined.documents > 0;
  if (scanned && whole_ == Whole::kNotWanted) whole_ = Whole::kWanted;
  return fits;
}

void JoinTable::add(DocumentView document) {
  const auto number = static_cast<std::uint32_t>(documents_.size());
  documents_.push_back(arena_.copy_document(document));
  overhead_bytes_ += kBytesPerDocument;
  if (!side_.field) return;
  const auto is_present = [](Value value, int) { return !value.is_missing(); };
  side_.field->any_value(document, LeafArray::kElementsThenWhole, [&](Value value, int) {
    // A field that only some of an array's elements lack exists, and is null in those.
    if (value.is_missing() && !side_.missing_is_null &&
        !side_.field->any_value(document, LeafArray::kElementsThenWhole, is_present)) {
      return false;
    }
    if (value.is_missing()) value = Value::null();
    const std::optional<std::size_t> key =
        whole_ == Whole::kLoaded ? keys_.insert(value).number : keys_.find(value);
    if (!key || *key < fetched_keys_) return false;
    if (*key == matches_.size()) {
      matches_.emplace_back();
      overhead_bytes_ += kBytesPerKey + keys_.key(*key).size();
    }
    std::vector<std::uint32_t>& numbers = matches_[*key];
    if (numbers.empty() || numbers.back() != number) numbers.push_back(number);
    overhead_bytes_ += kBytesPerMatch;
    return false;
  });
}

std::span<const std::uint32_t> JoinTable::matches(Value key) {
  const std::optional<std::size_t> number = keys_.find(key);
  return number ? matches_[*number] : std::span<const std::uint32_t>();
}

}  // namespace ostraca::query
