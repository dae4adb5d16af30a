#include <algorithm>
#include <utility>

#include "proto/invariant.h"
#include "shard/bucket/bucket.h"
#include "shard/bucket/codec/column.h"
#include "shard/bucket/codec/dictionary.h"
#include "shard/bucket/codec/distinct.h"
#include "shard/bucket/codec/layout.h"

namespace ostraca::shard {
namespace {

using codec::FieldEntry;
using codec::kNoField;
using codec::Token;

// A short array, such as coordinates, has a column for each position. A long one would use up the
// fields, and seldom has the same thing at the same position.
constexpr std::size_t kMaxFlattenedArrayBytes = 256;
constexpr std::size_t kTimeField = 0;
constexpr std::size_t kNoRow = kMaxBucketRows;

// Names are short, so plain loops beat calls to the library's comparison and hash.
bool is_same_name(std::string_view left, std::string_view right) {
  return std::ranges::equal(left, right, [](char one, char other) { return one == other; });
}

struct FieldKey {
  bool operator==(const FieldKey& other) const {
    return parent == other.parent && is_same_name(name, other.name);
  }

  std::size_t parent;
  std::string_view name;
};

struct FieldKeyHash {
  std::size_t operator()(const FieldKey& key) const {
    std::size_t hash = key.parent;
    for (const char letter : key.name) hash = hash * 131 + static_cast<std::uint8_t>(letter);
    return hash;
  }
};

struct Field {
  std::uint8_t flags = 0;
  std::size_t last_row = kNoRow;
  std::size_t successor = kTimeField;  // What came after it last time, which saves a look-up.
  std::vector<Value> values;
};

}  // namespace

struct BucketEncoder::Impl {
  void start(SpecialFields special) {
    keys.clear();
    field_count = 0;
    previous = look_up(kNoField, special.time);
    meta_name = special.meta;
    tokens.clear();
    shape_ends.clear();
    strays.clear();
    stray_arena.clear();
  }

  // kNoField if it is new and the tree is full.
  [[gnu::noinline]] std::size_t look_up(std::size_t parent, std::string_view name) {
    static_assert(decltype(keys)::kFull == kNoField);
    const std::size_t field = keys.number({parent, name});
    if (field != field_count || field == kNoField) return field;
    if (++field_count > fields.size()) fields.emplace_back();
    fields[field] = {.values = std::move(fields[field].values)};
    fields[field].values.clear();
    return field;
  }

  std::size_t field_of(std::size_t parent, std::string_view name) {
    std::size_t field = fields[previous].successor;
    if (keys[field] != FieldKey{parent, name}) [[unlikely]] {
      field = look_up(parent, name);
      if (field == kNoField) return field;
      fields[previous].successor = field;
    }
    return previous = field;
  }

  void add_row(DocumentView document) {
    row = shape_ends.size();
    add_elements(document, kNoField, 0);
    shape_ends.push_back(tokens.size());
    if (row_strays.empty()) return;
    strays.resize(row, DocumentView());
    strays.push_back(stray_arena.copy_document(row_strays.finish_view()));
    row_strays.reset();
  }

  // Inlined whole, so that the element stays in registers.
  [[gnu::flatten]] void add_elements(DocumentView document, std::size_t parent, std::size_t depth) {
    bool seeks_meta = depth == 0 && !meta_name.empty();
    for (auto element = document.begin(); element != document.end(); ++element) {
      if (seeks_meta && is_same_name(element->name, meta_name)) {
        seeks_meta = false;
        Token{Token::Kind::kMeta}.put(tokens);
        continue;
      }
      const std::size_t field = field_of(parent, element->name);
      if (field == kNoField || std::exchange(fields[field].last_row, row) == row) {
        Token{Token::Kind::kStray}.put(tokens);
        row_strays.add_raw(element.raw());
      } else if (element->value.is_document() || element->value.is_array()) {
        add_container(field, element->value, depth);
      } else {
        add_value(field, element->value);
      }
    }
  }

  void add_value(std::size_t field, Value value) {
    Token{Token::Kind::kValue, field}.put(tokens);
    fields[field].values.emplace_back() = value;
  }

  [[gnu::noinline]] void add_container(std::size_t field, Value value, std::size_t depth) {
    const bool is_whole = depth == codec::kMaxDepth ||
                          (value.is_array() && value.bytes().size() > kMaxFlattenedArrayBytes);
    fields[field].flags |=
        is_whole || value.is_array() ? FieldEntry::kOpaque : FieldEntry::kBranches;
    if (is_whole) return add_value(field, value);
    Token{value.is_array() ? Token::Kind::kArray : Token::Kind::kDocument, field}.put(tokens);
    add_elements(value.as_document(), field, depth + 1);
    Token{Token::Kind::kClose}.put(tokens);
  }

  void put_header(std::span<const DocumentView> rows, Buffer& out) const {
    const std::vector<Value>& times = fields[kTimeField].values;
    INVARIANT(times.size() == rows.size());
    std::size_t document_bytes = 0;
    for (const DocumentView document : rows) document_bytes += document.byte_size();
    codec::put_header(out, rows.size(), times.front().as_date(), times.back().as_date(),
                      document_bytes);
  }

  void put_shapes(Buffer& out) {
    const auto shape_of = [this](std::size_t i) {
      const std::size_t start = i == 0 ? 0 : shape_ends[i - 1];
      return std::string_view(tokens.data() + start, shape_ends[i] - start);
    };
    section.clear();
    codec::put_dictionary(shape_ends.size(), shape_of, section);
    codec::put_section(out, section.view());
  }

  // It lasts until the next call.
  std::string_view column_of(std::span<const Value> values) {
    section.clear();
    if (!values.empty()) codec::put_column(values, section);
    return section.view();
  }

  void put_columns(Buffer& out) {
    if (!strays.empty()) strays.resize(shape_ends.size(), DocumentView());
    codec::put_section(out, column_of(strays));
    codec::put_varint(out, field_count);
    for (std::size_t i = 0; i < field_count; ++i) {
      const Field& field = fields[i];
      FieldEntry{keys[i].parent, field.flags, keys[i].name, field.values.size(),
                 column_of(field.values)}
          .put(out);
    }
  }

  codec::Distinct<FieldKey, FieldKeyHash> keys{codec::kMaxFields};
  std::vector<Field> fields;  // Those from field_count on only keep their memory.
  std::size_t field_count = 0;
  std::size_t previous = kTimeField;
  std::string_view meta_name;
  std::size_t row = 0;
  Buffer tokens;  // Of all rows.
  std::vector<std::size_t> shape_ends;
  Builder row_strays;
  std::vector<Value> strays;
  Arena stray_arena;
  Buffer section;
};

BucketEncoder::BucketEncoder() : impl_(std::make_unique_for_overwrite<Impl>()) {}
BucketEncoder::~BucketEncoder() = default;

void BucketEncoder::encode(std::span<const DocumentView> rows, SpecialFields fields, Buffer& out) {
  INVARIANT(!rows.empty() && rows.size() <= kMaxBucketRows);
  impl_->start(fields);
  for (const DocumentView row : rows) impl_->add_row(row);
  impl_->put_header(rows, out);
  impl_->put_shapes(out);
  impl_->put_columns(out);
}

}  // namespace ostraca::shard
