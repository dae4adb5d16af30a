#include "shard/bucket/codec/object_ids.h"

#include <algorithm>
#include <numeric>

#include "shard/bucket/codec/distinct.h"
#include "shard/bucket/codec/integers.h"

namespace ostraca::shard::codec {
namespace {

constexpr std::size_t kSecondsBytes = 4;
constexpr unsigned kCounterBits = 24;

// The process and the counter.
std::uint64_t tail_of(Value id) {
  return big_endian(load<std::uint64_t>(id.bytes().data() + kSecondsBytes));
}

// Where the counters of each process start.
void find_starts(std::span<const std::int64_t> makers, std::span<std::uint16_t> starts) {
  std::ranges::fill(starts, 0);
  if (starts.size() == 1) return;
  for (const std::int64_t maker : makers) ++starts[maker];
  std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), std::uint16_t{0});
}

}  // namespace

void put_object_ids(std::span<const Value> ids, Buffer& out) {
  Scratch<std::int64_t> numbers;
  const std::span column(numbers.data(), ids.size());
  std::ranges::transform(ids, column.begin(), [](Value id) {
    return big_endian(load<std::uint32_t>(id.bytes().data()));
  });
  put_integers(column, out);

  Distinct<std::int64_t> processes(ids.size());
  Scratch<std::int64_t> makers;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    const auto process = static_cast<std::int64_t>(tail_of(ids[i]) >> kCounterBits);
    makers[i] = static_cast<std::int64_t>(processes.number(process));
  }
  put_varint(out, processes.size());
  put_integers({&processes[0], processes.size()}, out);
  if (processes.size() > 1) put_integers({makers.data(), ids.size()}, out);

  Scratch<std::uint16_t> next;
  find_starts({makers.data(), ids.size()}, {next.data(), processes.size()});
  for (std::size_t i = 0; i < ids.size(); ++i) {
    column[next[makers[i]]++] = static_cast<std::int64_t>(tail_of(ids[i]) % (1 << kCounterBits));
  }
  put_integers(column, out);
}

void get_object_ids(Reader& in, std::span<Value> ids, Arena& arena) {
  Scratch<std::int64_t> seconds;
  get_integers(in, {seconds.data(), ids.size()});

  Scratch<std::int64_t> processes;
  const std::size_t process_count = in.get_count(1, ids.size());
  get_integers(in, {processes.data(), process_count});
  Scratch<std::int64_t> makers;
  if (process_count > 1) {
    get_indexes(in, process_count, {makers.data(), ids.size()});
  } else {
    std::fill_n(makers.begin(), ids.size(), 0);
  }

  Scratch<std::int64_t> counters;
  get_integers(in, {counters.data(), ids.size()});
  Scratch<std::uint16_t> next;
  find_starts({makers.data(), ids.size()}, {next.data(), process_count});
  char* at = arena.allocate(ids.size() * sizeof(ObjectId));
  for (std::size_t i = 0; i < ids.size(); ++i, at += sizeof(ObjectId)) {
    const std::uint64_t tail = static_cast<std::uint64_t>(processes[makers[i]]) << kCounterBits |
                               static_cast<std::uint64_t>(counters[next[makers[i]]++]);
    store(at, big_endian(static_cast<std::uint32_t>(seconds[i])));
    store(at + kSecondsBytes, big_endian(tail));
    ids[i] = Value(Type::kObjectId, {at, sizeof(ObjectId)});
  }
}

}  // namespace ostraca::shard::codec
