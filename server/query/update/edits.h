#pragma once

#include <string>
#include <string_view>

#include "proto/document.h"

// What an update changed, in the form that is logged for change streams. An edit is a kind, a path,
// and the offset of its element in the new document, so that no value is logged twice.
namespace ostraca::query {

// Notes edits at the path that a walk over a document has come to.
class EditWriter {
 public:
  explicit EditWriter(Buffer& out) : out_(out) {}

  // Returns what leave() needs to go back.
  std::size_t enter(std::string_view name, bool is_position);
  void leave(std::size_t mark) { path_.resize(mark); }

  void set(std::size_t offset) { add(Kind::kSet, offset); }
  void remove() { add(Kind::kRemove, 0); }
  void truncate(std::size_t array_offset) { add(Kind::kTruncate, array_offset); }
  // For an array, whose value will start at `offset`, that has only gained elements at its end.
  void append(DocumentView before, DocumentView after, std::size_t offset);

  enum class Kind : std::uint8_t { kSet, kRemove, kTruncate };

 private:
  void add(Kind kind, std::size_t offset);

  Buffer& out_;
  std::string path_;
};

// Adds the edits that turn one document into the other, with their fields in the same order. Adds
// none if the new document says it more briefly.
void find_edits(DocumentView before, DocumentView after, Buffer& edits);

// The size of the elements that the edits refer to.
std::size_t edited_bytes(std::string_view edits, DocumentView after);
// Adds those elements to `excerpt`, and makes the edits refer to that document instead.
void excerpt_edits(Buffer& edits, DocumentView after, Builder& excerpt);

// Adds the fields of an event's updateDescription.
void describe_edits(std::string_view edits, DocumentView after, bool disambiguates, Builder& out);

}  // namespace ostraca::query
