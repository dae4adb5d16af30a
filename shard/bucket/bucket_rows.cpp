#include <algorithm>
#include <string>

#include "proto/limits.h"
#include "server/query/needed_fields.h"
#include "shard/bucket/bucket.h"
#include "shard/bucket/codec/column.h"
#include "shard/bucket/codec/dictionary.h"
#include "shard/bucket/codec/layout.h"

namespace ostraca::shard {
namespace {

using codec::FieldEntry;
using codec::require_intact;
using codec::Token;

constexpr std::size_t kSizeBytes = sizeof(std::uint32_t);

struct Field {
  FieldEntry entry;
  std::string path;  // Only if not everything is needed.
  bool needed = false;
  bool needed_whole = false;
  std::size_t ranked = 0;  // Counts the rows that have a value, if not all do.
  Column column;
};

// A token, with what was looked up for it. The tokens of fields that are not needed have none.
struct Step {
  enum class Action : std::uint8_t {
    kInt,     // These three are for typed columns with a value in every row.
    kLong,    // Or a date.
    kDouble,  //
    kValue,
    kSparseValue,
    kMeta,
    kOpen,
    kClose,
    kStray,
    kSkipStray,
  };

  Action action;
  Type type = Type::kMissing;  // Unless it depends on the row.
  std::string_view name;
  Field* field = nullptr;
};
using Action = Step::Action;

struct Shape {
  std::size_t first_step = 0;
  std::size_t step_count = 0;
  std::size_t fixed_bytes = kSizeBytes + 1;  // All but the values of varying size, and strays.
  bool has_sparse = false;
  bool has_strays = false;
};

// Names are short, so a plain loop beats a call to memcpy.
char* write_name(char* at, Type type, std::string_view name) {
  *at++ = static_cast<char>(type);
#pragma clang loop vectorize(disable) unroll(disable)
  for (const char letter : name) *at++ = letter;
  *at++ = '\0';
  return at;
}

template <class T>
char* write_number(char* at, const Step& step, T number) {
  at = write_name(at, step.type, step.name);
  store(at, number);
  return at + sizeof number;
}

std::size_t size_of(Value value) {
  return value.type() == Type::kObjectId ? sizeof(ObjectId) : value.encoded_size();
}

char* write_value(char* at, std::string_view name, Value value) {
  at = write_name(at, value.type(), name);
  if (value.type() == Type::kObjectId) {
    store(at, value.as_object_id());
  } else {
    value.write(at);
  }
  return at + size_of(value);
}

// Ends the document that starts at `start`.
char* close(char* start, char* at) {
  *at++ = '\0';
  store(start, static_cast<std::uint32_t>(at - start));
  return at;
}

}  // namespace

struct BucketRows::Impl {
  void read_fields(codec::Body& body, const query::NeededFields& needed) {
    field_count = body.field_count;
    if (fields.size() < field_count) fields.resize(field_count);
    for (std::size_t i = 0; i < field_count; ++i) {
      Field& field = fields[i];
      field.entry = FieldEntry::get(body.fields);
      const FieldEntry& entry = field.entry;
      const bool is_top = entry.parent == codec::kNoField;
      require_intact((is_top || entry.parent < i) && entry.count <= rows &&
                     std::ranges::count(entry.name, '\0') == 0);
      decide_need(field, is_top ? nullptr : &fields[entry.parent], needed);
      field.ranked = 0;
      if (field.needed && entry.count > 0) {
        codec::get_column(entry.column, entry.count, field.column);
      }
    }
  }

  static void decide_need(Field& field, const Field* parent, const query::NeededFields& needed) {
    field.needed = field.needed_whole =
        parent != nullptr ? parent->needed_whole : needed.needs_everything();
    if (field.needed || (parent != nullptr && !parent->needed)) return;
    field.path.clear();
    if (parent != nullptr) field.path.append(parent->path).push_back('.');
    field.path.append(field.entry.name);
    field.needed = needed.overlaps(field.path);
    // A path passes through the positions of an array without naming them.
    field.needed_whole = field.needed && (field.entry.flags & FieldEntry::kOpaque) != 0;
  }

  void add_step(Step step, std::size_t value_bytes) {
    steps.push_back(step);
    shapes.back().fixed_bytes += step.name.size() + 2 + value_bytes;
  }

  void add_value_step(Field& field) {
    const std::string_view name = field.entry.name;
    const Type type = field.column.type;
    if (field.entry.count < rows) {
      shapes.back().has_sparse = true;
      add_step({Action::kSparseValue, Type::kMissing, name, &field}, 0);
    } else if (type == Type::kMissing) {
      add_step({Action::kValue, type, name, &field}, 0);
    } else if (type == Type::kInt) {
      add_step({Action::kInt, type, name, &field}, sizeof(std::int32_t));
    } else {
      add_step({type == Type::kDouble ? Action::kDouble : Action::kLong, type, name, &field},
               sizeof(std::int64_t));
    }
  }

  void add_shape(std::string_view tokens) {
    shapes.push_back({.first_step = steps.size()});
    std::array<bool, codec::kMaxDepth + 1> level_needed{true};
    std::size_t depth = 0;
    for (codec::Reader in(tokens); !in.done();) {
      const Token token = Token::get(in);
      require_intact(token.field < field_count);
      Field& field = fields[token.field];
      const bool is_needed = level_needed[depth] && field.needed;
      switch (token.kind) {
        case Token::Kind::kClose:
          require_intact(depth > 0);
          if (level_needed[depth--]) steps.push_back({Action::kClose});
          break;
        case Token::Kind::kMeta:
          if (!meta.is_missing()) add_step({Action::kMeta, meta.type(), meta_name}, size_of(meta));
          break;
        case Token::Kind::kStray:
          shapes.back().has_strays = true;
          steps.push_back({level_needed[depth] ? Action::kStray : Action::kSkipStray});
          break;
        case Token::Kind::kValue:
          if (is_needed) add_value_step(field);
          break;
        case Token::Kind::kDocument:
        case Token::Kind::kArray:
          require_intact(depth < codec::kMaxDepth);
          level_needed[++depth] = is_needed;
          const Type type = token.kind == Token::Kind::kArray ? Type::kArray : Type::kDocument;
          if (is_needed) add_step({Action::kOpen, type, field.entry.name}, kSizeBytes + 1);
      }
    }
    require_intact(depth == 0);
    shapes.back().step_count = steps.size() - shapes.back().first_step;
  }

  void read_shapes(std::string_view bytes) {
    shapes.clear();
    steps.clear();
    codec::Reader in(bytes);
    Arena arena;
    codec::get_dictionary(
        in, [this](std::string_view tokens) { add_shape(tokens); }, {shape_of.data(), rows}, arena);
  }

  std::span<const Step> steps_of(const Shape& shape) const {
    return {steps.data() + shape.first_step, shape.step_count};
  }

  // Finds each row's values in the columns that have gaps.
  void gather_sparse_values() {
    sparse_values.clear();
    if (std::ranges::none_of(shapes, &Shape::has_sparse)) return;
    for (std::size_t row = 0; row < rows; ++row) {
      first_sparse[row] = sparse_values.size();
      for (const Step& step : steps_of(shapes[shape_of[row]])) {
        if (step.action != Action::kSparseValue) continue;
        require_intact(step.field->ranked < step.field->entry.count);
        sparse_values.push_back(step.field->column[step.field->ranked++]);
      }
    }
  }

  DocumentView strays_of(const Shape& shape, std::size_t row) const {
    if (!shape.has_strays) return {};
    require_intact(strays[row].is_document());
    return strays[row].as_document();
  }

  // Skipped strays make it too large.
  std::size_t row_bytes(const Shape& shape, std::size_t row, const Value* sparse) const {
    std::size_t size = shape.fixed_bytes;
    if (shape.has_strays) size += strays_of(shape, row).byte_size();
    for (const Step& step : steps_of(shape)) {
      if (step.action == Action::kValue) size += size_of(step.field->column.values[row]);
      if (step.action == Action::kSparseValue) size += size_of(*sparse++);
    }
    require_intact(size <= kMaxBuiltBytes);
    return size;
  }

  DocumentView build(std::size_t row, Arena& arena) const {
    const Shape& shape = shapes[shape_of[row]];
    const Value* sparse = shape.has_sparse ? &sparse_values[first_sparse[row]] : nullptr;
    auto stray = strays_of(shape, row).begin();
    char* starts[codec::kMaxDepth + 1];
    std::size_t depth = 0;
    starts[0] = arena.allocate(row_bytes(shape, row, sparse));
    char* at = starts[0] + kSizeBytes;
    for (const Step& step : steps_of(shape)) {
      switch (step.action) {
        case Action::kInt:
          at = write_number(at, step, static_cast<std::int32_t>(step.field->column.integers[row]));
          break;
        case Action::kLong: at = write_number(at, step, step.field->column.integers[row]); break;
        case Action::kDouble: at = write_number(at, step, step.field->column.reals[row]); break;
        case Action::kValue: at = write_value(at, step.name, step.field->column.values[row]); break;
        case Action::kSparseValue: at = write_value(at, step.name, *sparse++); break;
        case Action::kMeta: at = write_value(at, step.name, meta); break;
        case Action::kOpen:
          starts[++depth] = write_name(at, step.type, step.name);
          at = starts[depth] + kSizeBytes;
          break;
        case Action::kClose: at = close(starts[depth--], at); break;
        case Action::kStray:
        case Action::kSkipStray:
          require_intact(stray != std::default_sentinel);
          if (step.action == Action::kStray) at = std::ranges::copy(stray.raw(), at).out;
          ++stray;
      }
    }
    close(starts[0], at);
    return DocumentView(starts[0]);
  }

  std::size_t rows = 0;
  bool needs_nothing = false;
  std::string_view meta_name;
  Value meta;                 // Missing if it is not needed.
  std::vector<Field> fields;  // Those from field_count on only keep their memory.
  std::size_t field_count = 0;
  std::vector<Step> steps;
  std::vector<Shape> shapes;
  codec::Scratch<std::int64_t> shape_of;
  std::vector<Value> sparse_values;  // In the order in which the rows use them.
  codec::Scratch<std::size_t> first_sparse;
  Column strays;
};

BucketRows::BucketRows() : impl_(std::make_unique_for_overwrite<Impl>()) {}
BucketRows::~BucketRows() = default;

void BucketRows::open(const Bucket& bucket, SpecialFields fields, Value meta,
                      const query::NeededFields& needed) {
  Impl& state = *impl_;
  state.needs_nothing = needed.needs_nothing();
  if (state.needs_nothing) return;
  state.rows = bucket.rows();
  state.meta_name = fields.meta;
  state.meta = needed.overlaps(fields.meta) ? meta : Value();
  codec::Body body(bucket.bytes_);
  state.read_fields(body, needed);
  state.read_shapes(body.shapes);
  state.gather_sparse_values();
  if (std::ranges::any_of(state.shapes, &Shape::has_strays)) {
    codec::get_column(body.strays, state.rows, state.strays);
  }
}

DocumentView BucketRows::build(std::size_t row, Arena& arena) const {
  return impl_->needs_nothing ? DocumentView() : impl_->build(row, arena);
}

}  // namespace ostraca::shard
