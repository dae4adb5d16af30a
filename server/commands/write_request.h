#pragma once

#include <optional>
#include <vector>

#include "server/commands/command.h"
#include "server/commands/context.h"

namespace ostraca {

enum class WriteKind { kInsert, kUpdate, kDelete };

// One entry of an update or a delete command, or a whole findAndModify.
struct WriteStatement {
  DocumentView filter;
  Value update;  // A document or a pipeline; missing for a delete.
  DocumentView array_filters;
  Value constants;  // Missing or a document.
  DocumentView sort;
  DocumentView collation;
  Value hint;
  bool multi = false;
  bool upsert = false;
  bool upserts_supplied = false;  // See query::UpdateOptions.
};

// insert, update, delete or findAndModify, checked for shape. It refers to the request's bytes.
struct WriteRequest {
  enum class Returning { kNothing, kOldDocument, kNewDocument };

  WriteKind kind = WriteKind::kInsert;
  Namespace collection;
  bool ordered = true;
  bool keep_empty_timestamps = false;
  bool bypass_validation = false;
  std::optional<Uuid> collection_uuid;  // If given, the collection must have it.
  DocumentView variables;
  // The name of the batch's field and its entries as they came: for an insert, the documents.
  // findAndModify has neither.
  std::string_view batch_name;
  std::vector<DocumentView> batch;
  std::vector<WriteStatement> statements;     // Empty for an insert.
  Returning returning = Returning::kNothing;  // Otherwise this is a findAndModify.
  DocumentView projection;
  // For one of the runs of like operations that a bulkWrite is made of.
  std::size_t first_statement = 0;  // Added to an index to give its StatementId.
  std::optional<ClusterTime> now;
  bool itemize = false;

  std::size_t size() const { return kind == WriteKind::kInsert ? batch.size() : statements.size(); }

  // From any of the four commands.
  static WriteRequest parse(const Arguments& args);
};

// A routed statement would give a document a shard key that another shard owns. As with
// StaleConfig, the shard leaves it and the later ones untouched, and a transaction goes on. See
// Route::hand_over.
inline constexpr ErrorCode kWouldChangeOwningShard{283};

inline bool needs_rerouting(ErrorCode code) {
  return code == ErrorCode::kStaleConfig || code == kWouldChangeOwningShard;
}

struct WriteResult {
  struct Upsert {
    std::size_t index;
    OwnedValue id;
  };
  struct Failure {
    std::size_t index;
    Error error;
  };
  struct Item {
    std::size_t index;
    std::int64_t count;
    std::int64_t modified;
  };
  // The answer to Route::probe. With kDone, the rest of the result is the recorded outcome.
  enum class Probe { kNoMatch, kMatch, kDone };

  std::int64_t count = 0;  // Inserted, matched, upserted or deleted.
  std::int64_t modified = 0;
  std::vector<Upsert> upserts;
  // If the request or its route says to itemize: each update's or delete's counts, unless zero.
  std::vector<Item> items;
  // In order of index. A shard stops at StaleConfig even in an unordered batch: that statement
  // and all after it are untouched. Errors that are about the node, not the statement (a
  // step-down, an interruption), are thrown instead.
  std::vector<Failure> failures;
  std::optional<Document> document;  // For findAndModify.
  std::optional<Document> moved;     // For Route::hand_over: what the new owner is to insert.
  std::optional<Probe> probe;
  std::string probe_sort_key;  // Of the match, if the statement has a sort.

  // The command's reply. For findAndModify it throws the failure, if there is one.
  Document encode(const WriteRequest& request) const;
  // Reads a shard's successful reply back.
  static WriteResult decode(const WriteRequest& request, DocumentView reply);
};

// Throws Error(InvalidLength) for a batch of no statements or of too many.
void require_batch_size(std::size_t statements);

// The time for $$NOW.
ClusterTime write_time(const Context& context, const WriteRequest& request);

// The document with a new ObjectId as its _id, in front.
Document with_generated_id(DocumentView document);

}  // namespace ostraca
