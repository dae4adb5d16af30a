#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "server/query/environment.h"
#include "server/query/field_path.h"
#include "server/query/key_table.h"
#include "server/query/memory_account.h"
#include "server/query/source.h"

namespace ostraca::query {

// Builds the $match for the documents whose field equals any of some values.
class KeyFilter {
 public:
  void add(Value key);
  bool empty() const { return listed_.empty() && apart_.empty(); }
  std::size_t byte_size() const { return listed_.byte_size() + apart_.byte_size(); }
  void push_stage(std::string_view field, Builder& stages);  // Leaves it empty.

 private:
  Builder listed_;
  Builder apart_;  // Those that $in would refuse, or not take as plain values.
};

// A join may name a collection that cannot exist, and then finds nothing.
Namespace joined_namespace(const Environment& environment, std::string_view collection);

// The other collection of a join.
struct JoinSide {
  const Environment* environment = nullptr;  // From nested_environment().
  std::optional<FieldPath> field;            // Without one, the table is whole or of no use.
  bool missing_is_null = true;
  Document stages;  // What its documents pass through first. They leave the field as it is.
  // Past this many documents for each row, a batch is not worth fetching.
  std::optional<std::size_t> documents_per_row;
};

// Foreign documents by their keys, within the memory budget. It asks for a batch of keys at a time.
// If that turns out to scan the collection, it reads the whole once instead: a hash join.
class JoinTable {
 public:
  explicit JoinTable(JoinSide side);

  // Makes the table hold all that some of the first rows need, and says how many: none if not even
  // one's documents fit. `load` calls want() and fetch() for its rows, and returns false if a fetch
  // did, or to be given fewer.
  std::size_t cover(std::span<const Row> rows, FunctionRef<bool(std::span<const Row>)> load);
  void want(Value key);
  bool wants_many() const;  // One query should not ask for more.
  [[nodiscard]] bool fetch();

  // Numbers of documents, ascending. A document that two fetches brought has two.
  std::span<const std::uint32_t> matches(Value key);
  std::size_t size() const { return documents_.size(); }
  DocumentView document(std::size_t number) const { return documents_[number]; }

 private:
  enum class Whole : std::uint8_t { kNotWanted, kWanted, kLoaded, kTooLarge };

  void clear();
  bool read(Builder& stages, std::size_t max_documents);
  void add(DocumentView document);
  std::size_t used_bytes() const { return arena_.used_bytes() + overhead_bytes_; }

  JoinSide side_;
  Whole whole_;
  MemoryClaim claim_;
  Need need_ = Need::kOptional;  // Vital while it loads for a single row.
  std::size_t rows_per_fetch_ = Batch::kMaxRows;

  ValueTable keys_;
  KeyFilter wanted_;
  std::size_t fetched_keys_ = 0;
  std::vector<std::vector<std::uint32_t>> matches_;  // For each key.
  std::vector<DocumentView> documents_;
  Arena arena_;
  std::size_t overhead_bytes_ = 0;
};

}  // namespace ostraca::query
