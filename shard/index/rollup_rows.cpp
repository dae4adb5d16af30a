#include "shard/index/rollup_rows.h"

#include <xxhash.h>

#include <algorithm>

#include "proto/key.h"

namespace ostraca::shard {
namespace {

constexpr std::size_t kHashBytes = sizeof(std::uint64_t);

template <class Unsigned>
void append_number(std::string& key, Unsigned number) {
  char bytes[sizeof number];
  store(bytes, big_endian(number));
  key.append(bytes, sizeof bytes);
}

void append_hash(std::string& key, std::string_view spelling) {
  append_number(key, std::uint64_t{XXH3_64bits(spelling.data(), spelling.size())});
}

std::string_view without_last(std::string_view key, std::size_t bytes) {
  return key.substr(0, key.size() - bytes);
}

}  // namespace

bool Tally::empty() const {
  const auto is_empty = [](const Total& total) { return total.terms == 0 && total.sum.empty(); };
  return count == 0 && std::ranges::all_of(totals, is_empty);
}

void Tally::encode(Buffer& out) const {
  out.put(count);
  out.put_sized(spelling);
  if (first_record == UINT64_MAX && totals.empty()) return;
  out.put(first_record);
  for (const Total& total : totals) {
    out.put(total.terms);
    total.sum.encode(out);
  }
}

void Tally::add_encoded(std::string_view encoded) {
  ByteReader reader(encoded);
  count += reader.get<std::int64_t>();
  spelling = reader.get_sized();
  if (reader.done()) return;
  first_record = std::min(first_record, reader.get<std::uint64_t>());
  for (std::size_t column = 0; !reader.done(); ++column) {
    if (column == totals.size()) totals.emplace_back();
    totals[column].terms += reader.get<std::int64_t>();
    totals[column].sum.add_encoded(reader);
  }
}

void append_spelling(std::string& out, Value value) {
  out += static_cast<char>(value.type());
  const std::size_t start = out.size();
  out.resize(start + value.encoded_size());
  value.write(out.data() + start);
}

Value read_spelling(std::string_view spelling) {
  const char* bytes = spelling.data() + sizeof(Type);
  return Value::read(static_cast<Type>(spelling.front()), bytes);
}

void start_key(std::string& key, TableId table, RollupSection section) {
  append_number(key, static_cast<std::uint32_t>(table));
  key += static_cast<char>(section);
}

void start_entry_key(std::string& key, TableId table, std::size_t order, std::string_view group) {
  start_key(key, table, RollupSection::kEntries);
  append_number(key, static_cast<std::uint32_t>(order));
  key += group;
}

void end_group_key(std::string& key, std::string_view spelling) {
  key += kBeforeAnyField;
  append_hash(key, spelling);
}

void append_position(std::string& key, std::uint32_t position) { append_number(key, position); }

void end_entry_key(std::string& key, std::string_view spelling) { append_hash(key, spelling); }

void append_slot(std::string& key, Slot slot) {
  append_number(key, static_cast<std::uint32_t>(slot));
}

std::string_view without_slot(std::string_view row_key) {
  return without_last(row_key, sizeof(Slot));
}

std::string_view group_of_tally(std::string_view tally_key) {
  return without_last(tally_key, sizeof kBeforeAnyField + kHashBytes)
      .substr(kTablePrefixSize + sizeof(RollupSection));
}

std::string_view through_sort_key(std::string_view entry_key, bool has_position) {
  return without_record_id(
      without_last(entry_key, kHashBytes + (has_position ? sizeof(std::uint32_t) : 0)));
}

}  // namespace ostraca::shard
