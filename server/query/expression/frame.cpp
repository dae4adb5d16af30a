#include "server/query/expression/frame.h"

#include <algorithm>
#include <functional>

#include "proto/error.h"
#include "proto/validate.h"
#include "server/query/expression/expression.h"

namespace ostraca::query {

void require_bounded_nesting(DocumentView document) {
  constexpr std::size_t kLeastBytesPerLevel = 7;
  if (document.byte_size() < kLeastBytesPerLevel * (kMaxNesting - 1)) return;
  if (nests_deeper_than(document, kMaxNesting)) {
    fail(ErrorCode::kOverflow, "A result nests more than {} levels deep", kMaxNesting);
  }
}

Frame::Frame(DocumentView root, DocumentView current, Arena& arena, const Collator* collator,
             CooperateHook cooperate_hook, bool is_grouping)
    : root_(root),
      current_(current),
      arena_(&arena),
      arena_limit_bytes_(arena.used_bytes() + kMaxEvaluationBytes),
      collator_(collator),
      cooperate_hook_(cooperate_hook),
      is_grouping_(is_grouping) {}

void Frame::cooperate() {
  spent_bytes_ = 0;
  if (cooperate_hook_ != nullptr) cooperate_hook_();
}

const ElementPlaces* Frame::places_in(DocumentView array) {
  constexpr std::size_t kLeastIndexedBytes = 1024;
  constexpr std::size_t kMaxIndexedArrays = 16;
  if (innermost_ == nullptr || array.byte_size() < kLeastIndexedBytes) return nullptr;
  const auto known = std::ranges::find(indexed_, array.data(), &IndexedArray::data);
  if (known != indexed_.end()) {
    std::rotate(known, known + 1, indexed_.end());
    return &indexed_.back().places;
  }
  if (indexed_.size() == kMaxIndexedArrays) indexed_.erase(indexed_.begin());
  ElementPlaces& places = indexed_.emplace_back(IndexedArray{array.data()}).places;
  for (auto element = array.begin(); element != array.end(); ++element) {
    places.push_back(static_cast<std::uint32_t>(element.raw().data() - array.data()));
  }
  return &places;
}

Value Frame::variable(std::size_t distance) const {
  const Binding* binding = innermost_;
  for (; distance > 0; --distance) binding = binding->outer_;
  return binding->value_;
}

void Frame::require_room(std::size_t bytes) const {
  if (arena_->used_bytes() + bytes > arena_limit_bytes_) {
    fail(ErrorCode::kExceededMemoryLimit, "An expression needs more than its {} bytes of memory",
         kMaxEvaluationBytes);
  }
}

Value Frame::keep(Value value) {
  require_room(value.bytes().size());
  const Value kept = arena_->copy(value);
  // A loop's arenas are reused, so an array that was indexed may have lain here.
  std::erase_if(indexed_, [bytes = kept.bytes()](const IndexedArray& array) {
    return !std::less()(array.data, bytes.begin()) && std::less()(array.data, bytes.end());
  });
  return kept;
}

Value Frame::keep_document(Builder& fields) {
  const DocumentView document = fields.finish_view();
  require_bounded_nesting(document);
  return keep(document);
}

Value Frame::keep_array(Builder& elements) {
  return Value::array(keep_document(elements).as_document());
}

Value Frame::keep_values(std::span<const Value> elements) {
  Builder array;
  for (const Value element : elements) array.push(element);
  return keep_array(array);
}

Scratch::Scratch(Frame& frame, Arena& arena, std::size_t held_bytes)
    : frame_(frame), outer_arena_(frame.arena_), outer_limit_bytes_(frame.arena_limit_bytes_) {
  frame.require_room(held_bytes);
  if (arena.used_bytes() != 0) arena.clear();
  frame.arena_limit_bytes_ -= outer_arena_->used_bytes() + held_bytes;
  frame.arena_ = &arena;
}

Scratch::~Scratch() {
  frame_.arena_ = outer_arena_;
  frame_.arena_limit_bytes_ = outer_limit_bytes_;
}

}  // namespace ostraca::query
