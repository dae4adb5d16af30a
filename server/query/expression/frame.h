#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "proto/arena.h"
#include "server/query/environment.h"

namespace ostraca::query {

class Binding;

// Throws Error(Overflow) for a result that nests deeper than any message may. Code that recurses
// over values relies on this.
void require_bounded_nesting(DocumentView document);

using ElementPlaces = std::vector<std::uint32_t>;  // The offset of each element of an array.

// The state of one evaluation of an expression.
class Frame {
 public:
  Frame(DocumentView root, DocumentView current, Arena& arena, const Collator* collator,
        CooperateHook cooperate_hook, bool is_grouping = false);

  DocumentView root() const { return root_; }
  DocumentView current() const { return current_; }
  const Collator* collator() const { return collator_; }
  // MongoDB runs $group in another engine, which gives some errors other codes.
  bool is_grouping() const { return is_grouping_; }
  // The variable that lies `distance` bindings outside the innermost.
  Value variable(std::size_t distance) const;

  // For results of a small, fixed size; the others go through keep().
  Arena& arena() const { return *arena_; }
  // Copies a result into the arena. Throws Error(ExceededMemoryLimit) past kMaxEvaluationBytes.
  Value keep(Value value);
  Value keep_document(Builder& fields);
  Value keep_array(Builder& elements);
  Value keep_values(std::span<const Value> elements);  // As an array.
  // Throws likewise unless a result of that size would fit.
  void require_room(std::size_t bytes) const;

  // Counts a step of a loop, or work on that many bytes, and now and then lets the query be
  // interrupted.
  void tick() { spend(kBytesPerTick); }
  void spend(std::size_t bytes) {
    spent_bytes_ += bytes;
    if (spent_bytes_ >= kBytesPerCooperation) cooperate();
  }

  // BSON finds an element only by walking, which would make a loop over the indexes of an array
  // quadratic. Null unless the array is long and a loop is running. Lasts until the next call.
  const ElementPlaces* places_in(DocumentView array);

 private:
  friend class Binding;
  friend class Scratch;

  static constexpr std::size_t kBytesPerTick = 1024;
  static constexpr std::size_t kBytesPerCooperation = 256 * kBytesPerTick;

  struct IndexedArray {
    const char* data;
    ElementPlaces places;
  };

  void cooperate();

  DocumentView root_;
  DocumentView current_;
  Arena* arena_;
  std::size_t arena_limit_bytes_;
  const Collator* collator_;
  CooperateHook cooperate_hook_;
  const Binding* innermost_ = nullptr;
  std::size_t spent_bytes_ = 0;
  std::vector<IndexedArray> indexed_;  // The most lately used is last.
  bool is_grouping_;
};

// Defines the next variable of a frame while it lives.
class Binding {
 public:
  Binding(Frame& frame, Value value) : frame_(frame), outer_(frame.innermost_), value_(value) {
    frame.innermost_ = this;
  }
  Binding(const Binding&) = delete;
  ~Binding() { frame_.innermost_ = outer_; }

 private:
  friend class Frame;

  Frame& frame_;
  const Binding* outer_;
  Value value_;
};

// While it lives, a frame's results go to another arena, so that a loop can free those of each
// step. `held_bytes` is what the loop keeps elsewhere, and counts against the limit.
class Scratch {
 public:
  Scratch(Frame& frame, Arena& arena, std::size_t held_bytes);
  Scratch(const Scratch&) = delete;
  ~Scratch();

 private:
  Frame& frame_;
  Arena* outer_arena_;
  std::size_t outer_limit_bytes_;
};

}  // namespace ostraca::query
