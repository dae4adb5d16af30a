#include <algorithm>
#include <vector>

#include "proto/error.h"
#include "proto/json.h"
#include "server/query/field_path.h"
#include "server/query/pipeline/raw_bucket.h"

namespace ostraca::query {
namespace {

struct Cell {
  int row;
  std::size_t column;
  Element field;
};

void require(bool condition, std::string_view needed) {
  if (!condition) fail(ErrorCode::kDocumentValidationFailure, "A bucket needs {}", needed);
}

void require_uncompressed(DocumentView bucket) {
  const Value control = bucket["control"];
  const Value version = control.is_document() ? control.as_document()["version"] : Value();
  require(version.is_number(), "a control.version");
  if (version.to_exact_long() == 1) return;
  fail(ErrorCode::kCommandNotSupported,
       "A bucket of control.version {} is compressed in a format of MongoDB's own. Export the "
       "measurements from MongoDB with mongoexport --jsonFormat=canonical, and load them with "
       "mongoimport",
       describe(version));
}

// How many columns come before the meta field. MongoDB puts it after the time.
std::size_t place_of_meta(Value id, std::size_t time_column) {
  if (id.type() != Type::kObjectId || id.bytes()[RawBucketId::kMarkOffset] != RawBucketId::kMark) {
    return time_column + 1;
  }
  return load<std::uint16_t>(id.bytes().data() + RawBucketId::kPlaceOffset);
}

// By row, and within a row by column.
std::vector<Cell> cells_of(DocumentView data) {
  std::vector<Cell> cells;
  std::size_t column = 0;
  for (const auto& [name, values] : data) {
    require(values.is_document(), "a document for each field of its data");
    int previous = kNoPosition;
    for (const auto& [position, value] : values.as_document()) {
      const int row = parse_position(position);
      require(row > previous, "ascending row numbers in each field of its data");
      cells.push_back({previous = row, column, {name, value}});
    }
    ++column;
  }
  std::ranges::sort(cells, {}, [](const Cell& cell) { return std::pair(cell.row, cell.column); });
  return cells;
}

}  // namespace

void unpack_raw_bucket(DocumentView bucket, const TimeSeriesOptions& options,
                       FunctionRef<void(DocumentView)> visit) {
  require_uncompressed(bucket);
  require(bucket["data"].is_document(), "a document as its data");
  const DocumentView data = bucket["data"].as_document();
  const Value meta = bucket["meta"];
  require(meta.is_missing() || options.meta_field.is_string(), "a metaField for its meta");
  const std::vector<Cell> cells = cells_of(data);
  const auto time = std::ranges::find(cells, options.time_field.as_string(),
                                      [](const Cell& cell) { return cell.field.name; });
  require(time != cells.end(), "the time field in its data");
  const std::size_t meta_place = place_of_meta(bucket["_id"], time->column);

  Builder row;
  for (auto cell = cells.begin(); cell != cells.end(); row.reset()) {
    const int number = cell->row;
    const auto add_columns_before = [&](std::size_t end) {
      for (; cell != cells.end() && cell->row == number && cell->column < end; ++cell) {
        row.add(cell->field.name, cell->field.value);
      }
    };
    add_columns_before(meta_place);
    row.add(options.meta_field.bytes(), meta);
    add_columns_before(SIZE_MAX);
    visit(row.finish_view());
  }
}

}  // namespace ostraca::query
