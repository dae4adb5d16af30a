// Parts of log entries that a checksum has passed, and that make no sense all the same.

#include <catch2/catch_test_macros.hpp>
#include <string>

#include "server/query/update/edits.h"
#include "shard/transaction/events.h"
#include "shard/transaction/outcomes.h"
#include "tests/unit/error_of.h"

namespace ostraca::shard {
namespace {

using test::error_of;

TEST_CASE("an event of an unknown kind, or with a broken document, is an error") {
  EventWriter writer;
  writer.add_database_drop("db");
  const auto error_with = [&writer](std::size_t from_end, char byte) {
    std::string bytes(writer.bytes());
    bytes[bytes.size() - from_end] = byte;
    return error_of([&bytes] { EventReader(bytes).next(); });
  };
  // It ends with its kind and an empty document.
  CHECK(error_with(1, '\0') == ErrorCode::kOk);
  CHECK(error_with(1, '\2') == ErrorCode::kInvalidBSON);
  CHECK(error_with(5, '\0') == ErrorCode::kInvalidBSON);
  CHECK(error_with(6, '\x7F') == ErrorCode::kUnsupportedFormat);
}

TEST_CASE("an edit that does not fit its document is an error") {
  const Document after{{"a", 1}};
  const auto error_of_edit = [&after](auto edit, std::size_t offset) {
    Buffer edits;
    query::EditWriter writer(edits);
    writer.enter("a", false);
    (writer.*edit)(offset);
    Builder description;
    return error_of([&] { query::describe_edits(edits.view(), after, false, description); });
  };
  CHECK(error_of_edit(&query::EditWriter::set, 4) == ErrorCode::kOk);
  CHECK(error_of_edit(&query::EditWriter::set, 5) == ErrorCode::kInvalidBSON);
  CHECK(error_of_edit(&query::EditWriter::set, 5000) == ErrorCode::kInvalidBSON);
  CHECK(error_of_edit(&query::EditWriter::truncate, 4) == ErrorCode::kUnsupportedFormat);
}

TEST_CASE("an outcome with a broken document is an error") {
  OutcomeTable table;
  const Stamp none;
  OutcomeTable::Checkout session(table, Uuid(), TxnNumber{1}, none);
  std::string outcome(session.encode(StatementId{0}, {.upserted_id = 1}));
  outcome.back() = '\2';
  CHECK(error_of([&] { table.apply(outcome, {1, 1}); }) == ErrorCode::kInvalidBSON);
}

}  // namespace
}  // namespace ostraca::shard
