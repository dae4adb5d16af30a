#include "shard/bucket/series.h"

#include "server/net/task.h"
#include "shard/storage/snapshot.h"

namespace ostraca::shard {
namespace {

// No meta field has a dot in its name.
constexpr std::string_view kFloorField = ".floor";
constexpr std::string_view kEditionField = ".edition";

constexpr char kSealedPart = 0;
constexpr char kFreshPart = 1;
constexpr char kNames = '\xFF';
constexpr std::uint64_t kAllOnes = ~std::uint64_t{0};
constexpr std::uint64_t kSignBit = std::uint64_t{1} << 63;
constexpr std::size_t kWord = sizeof(std::uint64_t);
constexpr std::size_t kPartOffset = kTablePrefixSize + kWord;
constexpr std::size_t kFreshKeySize = kPartOffset + 1 + 2 * kWord;
constexpr std::size_t kSealedKeySize = kPartOffset + 1 + 4 * kWord;

void append_word(std::string& key, std::uint64_t word) {
  key.resize(key.size() + kWord);
  store(key.data() + key.size() - kWord, big_endian(word));
}

std::uint64_t word_at(std::string_view key, std::size_t offset) {
  return big_endian(load<std::uint64_t>(key.data() + offset));
}

std::uint64_t ordered(std::int64_t time) { return static_cast<std::uint64_t>(time) ^ kSignBit; }

std::string start_key(TableId table, SeriesId series, char part,
                      std::initializer_list<std::uint64_t> words) {
  std::string key = table_prefix(table);
  key.reserve(kSealedKeySize);
  append_word(key, static_cast<std::uint64_t>(series));
  key.push_back(part);
  for (const std::uint64_t word : words) append_word(key, word);
  return key;
}

// What RecordId puts after a key.
std::uint64_t end_word(std::size_t size_before) {
  return kSignBit | (size_before - kTablePrefixSize);
}

std::string end_key(std::string key) {
  append_word(key, end_word(key.size()));
  return key;
}

std::uint64_t number_in(DocumentView head, std::string_view field) {
  return static_cast<std::uint64_t>(head[field].as_long());
}

Value unless_zero(std::uint64_t number) {
  return number == 0 ? Value() : Value(static_cast<std::int64_t>(number));
}

}  // namespace

Series Series::read(const TimeSeries& definition, const RecordId& id, DocumentView head) {
  return {SeriesId{static_cast<std::uint64_t>(id)}, definition.meta_of(head),
          number_in(head, kFloorField), number_in(head, kEditionField)};
}

std::optional<Series> Series::find(const Snapshot& snapshot, const TimeSeries& definition,
                                   SeriesId id, std::string& bytes) {
  if (!snapshot.get(head_key(definition, id), bytes)) return std::nullopt;
  return of_record(definition, id, bytes);
}

// A head is always a whole document.
Series Series::of_record(const TimeSeries& definition, SeriesId id, std::string_view value) {
  return read(definition, Series{id}.record(), DocumentView(value.data() + sizeof(RecordFormat)));
}

std::string Series::to_record(const TimeSeries& definition) const {
  return std::string(1, static_cast<char>(RecordFormat::kWholeDocument))
      .append(head(definition).bytes());
}

void for_each_series(const Snapshot& snapshot, const TimeSeries& definition,
                     FunctionRef<void(const Series&)> visit) {
  const TableId table = definition.directory.table;
  for (const auto head = snapshot.scan(table_prefix(table), table_end(table)); head->valid();
       head->next()) {
    net::cooperate();
    visit(Series::of_record(definition, SeriesId{trailing_word(head->key())}, head->value()));
  }
}

Document Series::head(const TimeSeries& definition) const {
  return {{definition.meta_field, meta},
          {kFloorField, unless_zero(floor)},
          {kEditionField, unless_zero(edition)}};
}

void identify_meta(Value meta, std::string& out) {
  out.resize(1 + (meta.is_missing() ? 0 : meta.encoded_size()));
  out[0] = static_cast<char>(meta.type());
  if (!meta.is_missing()) meta.write(out.data() + 1);
}

std::string name_key(TableId table, std::string_view identified_meta) {
  return end_key(buckets_end(table).append(identified_meta));
}

std::string head_key(const TimeSeries& definition, SeriesId series) {
  return record_key(definition.directory.table, Series{series}.record());
}

std::string sealed_key(TableId table, SeriesId series, TimeRange times, std::uint64_t number) {
  return end_key(
      start_key(table, series, kSealedPart, {ordered(times.last), ordered(times.first), number}));
}

std::string tail_key(TableId table, SeriesId series) {
  return end_key(start_key(table, series, kSealedPart, {kAllOnes, kAllOnes, kAllOnes}));
}

std::string fresh_key(TableId table, SeriesId series, std::uint64_t number) {
  return end_key(start_key(table, series, kFreshPart, {number}));
}

std::string sealed_bound(TableId table, SeriesId series, std::int64_t time) {
  return start_key(table, series, kSealedPart, {ordered(time)});
}

std::string series_end(TableId table, SeriesId series) {
  return start_key(table, series, kFreshPart + 1, {});
}

std::string buckets_end(TableId table) { return table_prefix(table) + kNames; }

std::optional<BucketKey> BucketKey::parse(std::string_view key) {
  const bool is_fresh = key.size() == kFreshKeySize;
  if (!is_fresh && key.size() != kSealedKeySize) return std::nullopt;
  if (key[kTablePrefixSize] == kNames ||
      key[kPartOffset] != (is_fresh ? kFreshPart : kSealedPart) ||
      trailing_word(key) != end_word(key.size() - kWord)) {
    return std::nullopt;
  }
  BucketKey parsed{.series = SeriesId{word_at(key, kTablePrefixSize)},
                   .kind = Kind::kFresh,
                   .number = word_at(key, key.size() - 2 * kWord)};
  if (is_fresh) return parsed;
  parsed.kind = parsed.number == kAllOnes ? Kind::kTail : Kind::kSealed;
  parsed.last_time = static_cast<std::int64_t>(word_at(key, kPartOffset + 1) ^ kSignBit);
  return parsed;
}

}  // namespace ostraca::shard
