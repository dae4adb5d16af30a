#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "proto/key.h"
#include "server/query/environment.h"
#include "server/query/field_path.h"
#include "server/query/source.h"

namespace ostraca::query {

// An order of documents, such as {a: 1, "b.c": -1}. Immutable; it refers to the spec's bytes.
class SortPattern {
 public:
  // Throws MongoDB's errors for $sort, which include that for an empty spec.
  SortPattern(DocumentView spec, const Collator* collator);

  DocumentView spec() const { return spec_; }
  MetadataSet metadata() const { return metadata_; }  // What it reads with $meta.
  std::size_t size() const { return paths_.size(); }
  std::span<const FieldPath> paths() const { return paths_; }
  Direction direction(std::size_t field) const {
    return (descending_ >> field & 1) != 0 ? Direction::kDescending : Direction::kAscending;
  }

  // Appends bytes that ascend in this order: the fields' proto/key.h encodings, each in its
  // direction, with null for a missing one. Of an array's keys, the least is taken.
  void append_key(std::string& key, DocumentView document) const;
  void add_needed_fields(NeededFields& needed) const;

 private:
  DocumentView spec_;
  const Collator* collator_;
  std::vector<FieldPath> paths_;
  std::uint32_t descending_ = 0;  // A bit for each field.
  MetadataSet metadata_ = 0;
};

// Whether a command's sort is {$natural: 1} or -1, which is a hint rather than a SortPattern.
// Throws Error(BadValue) if it has more, or the command has another hint.
bool is_natural_order(DocumentView sort, Value hint);

// A blocking, stable sort, whose rows carry their sort keys. With a limit it holds only that many.
// Past the environment's memory budget it spills, as a Sorter does.
// Of each document it may keep only what is `needed`. A null pattern is a random order.
// The environment must outlive it.
std::unique_ptr<Source> make_sort_source(std::unique_ptr<Source> input,
                                         std::shared_ptr<const SortPattern> pattern,
                                         std::optional<std::int64_t> limit,
                                         const Environment& environment,
                                         NeededFields needed = NeededFields::everything());

}  // namespace ostraca::query
