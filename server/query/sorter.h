#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/query/memory_account.h"
#include "server/query/spilled_runs.h"

namespace ostraca::query {

// A stable sort of rows by their sort keys, which spills past the environment's memory budget.
// The environment must outlive it and its result.
class Sorter {
 public:
  // `owner` is a literal that names the stage in errors. With a limit it gives only the first rows.
  Sorter(std::string_view owner, const Environment& environment,
         std::optional<std::int64_t> limit = std::nullopt);

  // False if a row with this key is known to lie beyond the limit, and need not be added.
  bool may_keep(std::string_view key) const { return cutoff_.empty() || key < cutoff_; }
  void add(const Row& row);  // Copies it. Throws as SpilledRuns::add() does.
  // Ends its use. Once it has spilled, rows beyond the limit may follow the others.
  std::unique_ptr<Source> finish();

  std::int64_t spills() const { return spills_; }

  struct Entry;

 private:
  std::size_t used_bytes() const;
  bool is_full();
  void drop_beyond_limit();
  void sort();
  void spill();

  std::string_view owner_;
  const Environment& environment_;
  MemoryClaim claim_;
  std::optional<std::int64_t> limit_;
  std::vector<Entry> entries_;
  Arena arena_;
  Arena spare_arena_;
  std::string cutoff_;
  std::uint32_t arrivals_ = 0;  // Since the entries were last in order.
  SpilledRuns runs_;
  std::int64_t spills_ = 0;
};

struct Sorter::Entry {
  std::uint64_t key_word;  // Decides most comparisons without a cache miss.
  const char* bytes;       // The key, and then the document.
  std::uint32_t key_size;
  std::uint32_t arrival;

  std::string_view key() const { return {bytes, key_size}; }
  Row row() const { return {DocumentView(bytes + key_size), key()}; }
  bool operator<(const Entry& other) const {
    if (key_word != other.key_word) return key_word < other.key_word;
    const int order = key().compare(other.key());
    return order != 0 ? order < 0 : arrival < other.arrival;
  }
};

}  // namespace ostraca::query
