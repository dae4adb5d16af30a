#pragma once

#include <memory>
#include <string_view>

#include "proto/arena.h"
#include "server/query/environment.h"
#include "server/query/needed_fields.h"

namespace ostraca::query {

class Filter;

// Reshapes one document at a time. Immutable, and usable from several threads. It refers to the
// bytes it was parsed from, but not to the Environment.
class Projection {
 public:
  // The projection of find or findAndModify, with $slice, $elemMatch and "field.$". The last needs
  // the query's filter, which is null if there is none. An empty spec keeps everything.
  static Projection for_find(DocumentView spec, std::shared_ptr<const Filter> filter,
                             const Environment& environment);
  static Projection for_project(DocumentView spec, const Environment& environment);
  static Projection for_add_fields(DocumentView spec, const Environment& environment);

  Projection(Projection&&) noexcept;
  Projection& operator=(Projection&&) noexcept;
  ~Projection();

  // Adds the fields of the result to `out`. It may clear the arena, which must not hold the input.
  void apply(DocumentView document, Builder& out, Arena& scratch) const;

  // Turns what is needed of the result into what is needed of the input.
  void trace_needs(NeededFields& needed) const;
  // Whether this field, with all that is below it, comes out as it went in.
  bool preserves(std::string_view dotted_path) const;
  // Whether it only keeps and drops fields, and so never fails.
  bool only_selects() const;
  bool is_positional() const;

  struct Tree;

 private:
  explicit Projection(std::unique_ptr<const Tree> tree);

  std::unique_ptr<const Tree> tree_;
};

}  // namespace ostraca::query
