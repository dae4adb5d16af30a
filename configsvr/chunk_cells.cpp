#include "configsvr/chunk_cells.h"

#include <algorithm>
#include <map>
#include <vector>

#include "proto/json.h"

namespace ostraca::configsvr {
namespace {

struct Cell {
  std::int64_t start = 0;
  const ChunkEntry* first = nullptr;
  const ChunkEntry* last = nullptr;
  std::map<std::string_view, std::int64_t> chunks;  // By shard.
};

struct Census {
  std::vector<Cell> cells;
  std::map<std::string_view, std::int64_t> chunks;  // By shard.
  std::int64_t jumbo = 0;
};

Census take_census(const ChunkList& chunks, std::int64_t first, std::int64_t end) {
  const std::int64_t cell_count = std::min(end - first, kMaxCells);
  Census census{.cells = std::vector<Cell>(static_cast<std::size_t>(cell_count))};
  std::int64_t next_position = 0;
  for (const auto& [key, chunk] : chunks) {
    net::cooperate();
    const std::int64_t position = next_position++;
    ++census.chunks[chunk.shard];
    if (chunk.jumbo) ++census.jumbo;
    if (position < first || position >= end) continue;
    const std::int64_t place = (position - first) * cell_count / (end - first);
    Cell& cell = census.cells[static_cast<std::size_t>(place)];
    if (cell.first == nullptr) cell = {position, &chunk};
    cell.last = &chunk;
    ++cell.chunks[chunk.shard];
  }
  return census;
}

}  // namespace

void add_chunk_cells(Builder& out, const ChunkList& chunks, std::int64_t first, std::int64_t end,
                     bool with_bounds) {
  const std::int64_t count = std::ssize(chunks);
  end = std::min(end, count);
  if (first < 0 || first >= end) {
    first = 0;
    end = count;
  }
  const Census census = take_census(chunks, first, end);
  out.add("chunks", count).add("jumbo", census.jumbo);

  std::map<std::string_view, int> owner_numbers;
  out.open_array("owners");
  for (const auto& [shard, owned] : census.chunks) {
    owner_numbers.emplace(shard, owner_numbers.size());
    out.push(Document{{"shard", shard}, {"chunks", owned}});
  }
  out.close().open_array("starts");
  for (const Cell& cell : census.cells) out.push(cell.start);
  out.push(end).close().open_array("cells");
  for (const Cell& cell : census.cells) {
    out.push_array();
    for (const auto& [shard, owned] : cell.chunks) out.push(owner_numbers[shard]).push(owned);
    out.close();
  }
  out.close();

  if (!with_bounds || census.cells.empty()) return;
  out.open_array("bounds");
  for (const Cell& cell : census.cells) out.push(describe(cell.first->min));
  out.push(describe(census.cells.back().last->max)).close();
}

}  // namespace ostraca::configsvr
