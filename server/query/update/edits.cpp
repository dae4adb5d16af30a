#include "server/query/update/edits.h"

#include <optional>
#include <unordered_set>

#include "proto/error.h"
#include "proto/structure.h"
#include "server/query/field_path.h"

namespace ostraca::query {
namespace {

using Kind = EditWriter::Kind;

// Each component of a path is one of these, the name and a NUL.
constexpr char kFieldMark = 'f';
constexpr char kPositionMark = 'p';

// Roughly what MongoDB charges a description, and each level of it, when it chooses between an
// update and a replacement.
constexpr std::size_t kDescriptionBytes = 15;
constexpr std::size_t kLevelBytes = 13;

// Each comparison notes edits and returns their cost, or nothing if edits cannot say what changed.
class Comparison {
 public:
  using Cost = std::optional<std::size_t>;

  Comparison(DocumentView after, Buffer& edits) : root_(after), edits_(edits), writer_(edits) {}

  // The fields that stay must keep their order, and the new ones must follow them.
  Cost compare_fields(DocumentView before, DocumentView after) {
    std::size_t cost = kLevelBytes;
    std::unordered_set<std::string_view> removed;
    auto next = after.begin();
    for (const auto& [name, value] : before) {
      if (next != after.end() && next->name == name) {
        cost += compare_element(value, next, false);
        ++next;
        continue;
      }
      const std::size_t mark = writer_.enter(name, false);
      writer_.remove();
      writer_.leave(mark);
      removed.insert(name);
      cost += name.size() + 3;
    }
    for (; next != after.end(); ++next) {
      if (removed.contains(next->name)) return std::nullopt;
      cost += compare_element({}, next, false);
    }
    return cost;
  }

 private:
  Cost compare_elements(DocumentView before, DocumentView after, std::size_t offset) {
    std::size_t cost = kLevelBytes;
    auto old = before.begin();
    for (auto next = after.begin(); next != after.end(); ++next, ++old) {
      cost += compare_element(old->value, next, true);
    }
    if (old != before.end()) writer_.truncate(offset);
    return cost;
  }

  std::size_t compare_element(Value before, const DocumentView::Iterator& at, bool is_position) {
    const Value after = at->value;
    if (before.identical(after)) return 0;
    const std::size_t offset = at.raw().data() - root_.data();
    const std::size_t edits_before = edits_.size();
    const std::size_t mark = writer_.enter(at->name, is_position);
    Cost cost;
    if (before.is_document() && after.is_document()) {
      cost = compare_fields(before.as_document(), after.as_document());
    } else if (before.is_array() && after.is_array()) {
      cost = compare_elements(before.as_document(), after.as_document(), offset);
    }
    if (!cost || *cost >= after.encoded_size()) {
      edits_.truncate(edits_before);
      writer_.set(offset);
      cost = after.encoded_size();
    }
    writer_.leave(mark);
    return *cost + at->name.size() + 2;
  }

  DocumentView root_;
  Buffer& edits_;
  EditWriter writer_;
};

// An edit's path, as users see it.
struct EditPath {
  explicit EditPath(std::string_view encoded) : components(encoded) {
    for (ByteReader reader(encoded); !reader.done();) {
      const bool is_first = reader.rest().size() == encoded.size();
      const bool is_field = reader.get<char>() == kFieldMark;
      const std::string_view name = reader.get_cstring();
      if (!is_first) dotted += '.';
      dotted += name;
      const bool looks_like_position = !is_first && parse_position(name) != kNoPosition;
      if (is_field && (looks_like_position || name.find('.') != std::string_view::npos)) {
        is_ambiguous = true;
      }
    }
  }

  void add_components(Builder& out) const {
    out.open_array(dotted);
    for (ByteReader reader(components); !reader.done();) {
      const bool is_field = reader.get<char>() == kFieldMark;
      const std::string_view name = reader.get_cstring();
      out.push(is_field ? Value(name) : Value(parse_position(name)));
    }
    out.close();
  }

  std::string_view components;
  std::string dotted;
  bool is_ambiguous = false;
};

// For each edit that has an element: where in `edits` its offset is, and the element's value.
void for_each_edited(std::string_view edits, DocumentView after,
                     FunctionRef<void(std::size_t, Value)> visit) {
  for (ByteReader reader(edits); !reader.done();) {
    const auto kind = reader.get<Kind>();
    const std::size_t place = edits.size() - reader.rest().size();
    const char* element = after.data() + reader.get<std::uint32_t>();
    reader.get_sized();
    if (kind != Kind::kRemove) visit(place, DocumentView::Iterator(element)->value);
  }
}

}  // namespace

std::size_t EditWriter::enter(std::string_view name, bool is_position) {
  const std::size_t mark = path_.size();
  path_ += is_position ? kPositionMark : kFieldMark;
  path_ += name;
  path_ += '\0';
  return mark;
}

void EditWriter::append(DocumentView before, DocumentView after, std::size_t offset) {
  for (DocumentView::Iterator at(after.data() + before.byte_size() - 1); at != after.end(); ++at) {
    const std::size_t mark = enter(at->name, true);
    set(offset + (at.raw().data() - after.data()));
    leave(mark);
  }
}

void EditWriter::add(Kind kind, std::size_t offset) {
  out_.put(kind);
  out_.put(static_cast<std::uint32_t>(offset));
  out_.put_sized(path_);
}

void find_edits(DocumentView before, DocumentView after, Buffer& edits) {
  const std::size_t start = edits.size();
  const Comparison::Cost cost = Comparison(after, edits).compare_fields(before, after);
  if (!cost || *cost + kDescriptionBytes >= after.byte_size()) edits.truncate(start);
}

std::size_t edited_bytes(std::string_view edits, DocumentView after) {
  constexpr std::size_t kNamelessElementBytes = 2;
  std::size_t bytes = 0;
  for_each_edited(edits, after, [&bytes](std::size_t, Value value) {
    bytes += kNamelessElementBytes + value.encoded_size();
  });
  return bytes;
}

void excerpt_edits(Buffer& edits, DocumentView after, Builder& excerpt) {
  for_each_edited(edits.view(), after, [&](std::size_t place, Value value) {
    store(edits.data() + place, static_cast<std::uint32_t>(excerpt.byte_size()));
    excerpt.add({}, value);
  });
}

void describe_edits(std::string_view edits, DocumentView after, bool disambiguates, Builder& out) {
  Builder removed;
  Builder truncated;
  Builder ambiguous;
  out.open_document("updatedFields");
  for (ByteReader reader(edits); !reader.done();) {
    const auto kind = reader.get<Kind>();
    const auto offset = reader.get<std::uint32_t>();
    const EditPath path(reader.get_sized());
    if (path.is_ambiguous) path.add_components(ambiguous);
    if (kind == Kind::kRemove) {
      removed.push(path.dotted);
      continue;
    }
    const Value value = sound_element_at(after, offset).value;
    if (kind == Kind::kSet) {
      out.add(path.dotted, value);
    } else if (kind != Kind::kTruncate || !value.is_array()) {
      fail(ErrorCode::kUnsupportedFormat, "The log's description of an update is damaged");
    } else {
      const auto size = static_cast<std::int32_t>(value.as_document().count());
      truncated.push_document().add("field", path.dotted).add("newSize", size).close();
    }
  }
  out.close();
  out.add("removedFields", Value::array(removed.finish_view()));
  out.add("truncatedArrays", Value::array(truncated.finish_view()));
  if (disambiguates) out.add("disambiguatedPaths", ambiguous.finish_view());
}

}  // namespace ostraca::query
