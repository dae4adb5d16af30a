// The part of Modification that finds a matching document and locks it.
#include <algorithm>

#include "server/monitoring/plan_summary.h"
#include "server/query/collation.h"
#include "server/query/match/searches.h"
#include "server/query/metadata.h"
#include "shard/catalog/text_index.h"
#include "shard/commands/modification.h"
#include "shard/commands/routing.h"
#include "shard/index/documents.h"

namespace ostraca::shard {
namespace {

void collect_equalities(DocumentView written, const query::Filter& filter, const Collator* collator,
                        std::vector<std::string>& equalities) {
  for (const auto& [path, condition] : written) {
    if (path == "$and") {
      for (const Element& branch : condition.as_document()) {
        collect_equalities(branch.value.as_document(), filter, collator, equalities);
      }
    } else if (const Value value = filter.equality(path); !value.is_missing()) {
      equalities.push_back(encode_key(path) + encode_key(value, collator));
    }
  }
}

void note_id_search(Context& context, bool found) {
  const std::int64_t examined = found ? 1 : 0;
  note_plan(context, {examined, examined}, [](Builder& out) {
    out.add("stage", "EXPRESS_IXSCAN").add("keyPattern", Document{{"_id", 1}});
  });
}

}  // namespace

std::optional<std::string> Modification::probe() {
  std::optional<std::string> sort_key;
  writer_.run([&] {
    sort_key.reset();
    Target target(writer_);
    if (!lock_first_match(command_.open(), target)) return;
    sort_key.emplace();
    // Not in sort_, by which the step would search if it were redone.
    std::optional<query::SortPattern> order = sort_;
    if (!order && query::find_search(filter_, query::Test::kNear) != nullptr) {
      order.emplace(query::nearest_first(), nullptr);
    }
    if (!order) return;
    order->append_key(*sort_key, query::with_search_metadata(filter_, target.searched));
  });
  return sort_key;
}

RecordStream Modification::search(const CatalogEntry& entry, const Ownership& ownership,
                                  decltype(find_records)* find) {
  filter_ = with_text_bound(filter_, *entry.collection);  // For the check under the lock.
  return find(writer_.snapshot(), entry.collection,
              {.filter = filter_,
               .sort = sort_ ? &*sort_ : nullptr,
               .hint = hint_,
               .ownership = ownership,
               .limit = statement_.multi ? std::nullopt : std::optional<std::int64_t>(1),
               .collator = environment_.collator,
               .omits_long_arrays = true});
}

bool Modification::lock_first_match(const CatalogEntry& entry, Target& target) {
  if (!entry.collection) {
    entry.refuse_view();
    return false;
  }
  const Ownership ownership = ownership_for(command_.context, entry);
  const Index& id_index = entry.collection->id_index();
  if (entry.collection->series ||
      (environment_.collator != id_index.collator && query::may_hold_text(id_))) {
    forget_id();
  }
  if (!id_.is_missing()) {
    id_index.count_use();
    const std::optional<RecordId> id = find_record_id(writer_, *entry.collection, id_);
    note_id_search(command_.context, id.has_value());
    if (!id) return false;
    return lock_and_check(*entry.collection, ownership, {*id}, target);
  }
  // A candidate may change before it is locked; the next search then sees that change.
  while (true) {
    RecordStream candidates = search(entry, ownership, find_records);
    const std::span<const Record> first = candidates.next(1);
    note_search(candidates);
    if (first.empty()) return false;
    // A new one each time, or it would lack the buckets that have come since the last search.
    if (entry.collection->series) target.series = &target.own_series.emplace(writer_, entry);
    if (!lock_and_check(*entry.collection, ownership, first.front(), target)) {
      // Or an index has become multikey, and plans from this entry would find it again and again.
      const ClusterTime changed_at = writer_.engine().catalog().find(name_).changed_at;
      if (changed_at != entry.changed_at) writer_.retry_after_catalog_change(name_);
      continue;
    }
    if (!sort_ || sorts_as(target, first.front().document)) return true;
  }
}

bool Modification::lock_and_check(const Collection& collection, const Ownership& ownership,
                                  const Record& candidate, Target& target) {
  target.id = candidate.id;
  if (target.series != nullptr) {
    const std::optional<DocumentView> measurement = target.series->find(candidate.document);
    if (!measurement) return false;
    target.searched = *measurement;
  } else {
    if (!target.record.lock(collection, target.id)) return false;
    target.searched = target.record.is_segmented() ? read_searched(target.record, ownership)
                                                   : target.record.whole();
  }
  if (!ownership.contains(target.searched)) return false;
  target.position = query::kNoPosition;
  if (update_ && update_->needs_position())
    return filter_.matches(target.searched, target.position);
  return filter_.matches(target.searched);
}

std::string Modification::upsert_lock() const {
  std::vector<std::string> equalities;
  collect_equalities(statement_.filter, filter_, environment_.collator, equalities);
  std::ranges::sort(equalities);
  std::string lock = name_.full();
  for (const std::string& equality : equalities) lock += equality;
  return lock;
}

void Modification::note_search(const RecordStream& search) const {
  note_plan(command_.context, search.examined(), [&](Builder& out) { search.explain(out); });
}

}  // namespace ostraca::shard
