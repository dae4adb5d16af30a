#include "shard/transaction/write_set.h"

#include <algorithm>

#include "server/query/stable_sort.h"

namespace ostraca::shard {
namespace {

constexpr std::size_t kHeaderBytes = sizeof(std::uint32_t) + 2 * sizeof(std::uint64_t);
constexpr std::size_t kItemHeaderBytes = sizeof(ItemKind) + 2 * sizeof(std::uint32_t);

// Adds up neighbours that are about one table, which usually leaves a single change.
void append_totals(Buffer& out, const std::vector<TotalsChange>& changes) {
  for (auto change = changes.begin(); change != changes.end();) {
    TotalsChange sum{.table = change->table};
    for (; change != changes.end() && change->table == sum.table; ++change) {
      sum.documents += change->documents;
      sum.bytes += change->bytes;
      sum.last_record = std::max(sum.last_record, change->last_record);
    }
    append_item(out, {ItemKind::kTotals, {}, bytes_of(sum)});
  }
}

}  // namespace

void append_item(Buffer& out, const Item& item, std::string_view more_value) {
  out.put(item.kind);
  out.put_sized(item.key);
  out.put(static_cast<std::uint32_t>(item.value.size() + more_value.size()));
  out.append(item.value);
  out.append(more_value);
}

Overlay changes_of_steps(std::span<const std::string_view> pieces) {
  Overlay changes;
  for (const std::string_view piece : pieces) {
    for (ByteReader steps(piece); !steps.done();) {
      for (ByteReader items(LoggedWriteSet::read(steps).items); !items.done();) {
        const Item item = Item::read(items);
        if (!item.is_change()) break;
        changes.push_back(item.change());
      }
    }
  }
  // Among equal keys the latest change comes first, and is kept.
  std::ranges::reverse(changes);
  query::stable_sort_by(changes, [](const Change& a, const Change& b) { return a.key <=> b.key; });
  changes.erase(std::ranges::unique(changes, {}, &Change::key).begin(), changes.end());
  return changes;
}

void SealedWriteSet::set_times(ClusterTime time, ClusterTime closed) {
  char* times = bytes.data() + sizeof(std::uint32_t);
  store(times, time.bits());
  store(times + sizeof(std::uint64_t), closed.bits());
}

LoggedWriteSet LoggedWriteSet::read(ByteReader& entry) {
  const auto size = entry.get<std::uint32_t>();
  const auto time = ClusterTime::from_bits(entry.get<std::uint64_t>());
  const auto closed = ClusterTime::from_bits(entry.get<std::uint64_t>());
  return {time, closed, entry.take(size - kHeaderBytes)};
}

void WriteSetBuilder::put(std::string_view key, std::string_view value, std::string_view more) {
  offsets_.push_back(static_cast<std::uint32_t>(bytes_.size()));
  append_item(bytes_, {ItemKind::kPut, key, value}, more);
}

void WriteSetBuilder::erase(std::string_view key) {
  offsets_.push_back(static_cast<std::uint32_t>(bytes_.size()));
  append_item(bytes_, {ItemKind::kErase, key, {}});
}

void WriteSetBuilder::roll_back(Savepoint to) {
  bytes_.truncate(to.bytes);
  offsets_.resize(to.changes);
  totals_.resize(to.totals);
  outcomes_.truncate(to.outcomes);
  events_.truncate(to.events);
}

SealedWriteSet WriteSetBuilder::seal() const {
  SealedWriteSet sealed;
  Overlay& changes = sealed.changes;
  changes.reserve(offsets_.size());
  for (const std::uint32_t offset : offsets_) {
    ByteReader reader(bytes_.view().substr(offset));
    changes.push_back(Item::read(reader).change());
  }
  // Among equal keys the later change, which lies at the higher address, sorts first and is kept.
  const auto before = [](const Change& left, const Change& right) {
    const int order = left.key.compare(right.key);
    return order != 0 ? order < 0 : left.key.data() > right.key.data();
  };
  if (!std::ranges::is_sorted(changes, before)) std::ranges::sort(changes, before);
  changes.erase(std::ranges::unique(changes, {}, &Change::key).begin(), changes.end());

  // The changes come to refer to `out`, so it must never have to grow.
  Buffer& out = sealed.bytes;
  out.reserve(kHeaderBytes + byte_size() +
              (totals_.size() + 3) * (kItemHeaderBytes + sizeof(TotalsChange)));
  out.extend(kHeaderBytes);
  for (Change& change : changes) {
    const std::size_t start = out.size();
    const ItemKind kind = change.value ? ItemKind::kPut : ItemKind::kErase;
    append_item(out, {kind, change.key, change.value.value_or("")});
    ByteReader reader(out.view().substr(start));
    change = Item::read(reader).change();
  }
  append_totals(out, totals_);
  if (!outcomes_.empty()) append_item(out, {ItemKind::kOutcomes, {}, outcomes_.view()});
  if (!events_.bytes().empty()) append_item(out, {ItemKind::kEvents, {}, events_.bytes()});
  if (ceiling_) append_item(out, {ItemKind::kCeiling, {}, bytes_of(ceiling_->bits())});
  out.append(others_.view());
  sealed.set_times({}, {});
  store(out.data(), static_cast<std::uint32_t>(out.size()));
  return sealed;
}

}  // namespace ostraca::shard
