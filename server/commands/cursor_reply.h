#pragma once

#include "server/cursors.h"

// The replies of the commands that give a cursor, and of getMore.
namespace ostraca {

struct FirstBatch {
  std::optional<std::int64_t> size;  // In rows.
  bool is_last = false;
  bool never_times_out = false;

  // From the field cursor: {batchSize}.
  static FirstBatch of_cursor_field(const Arguments& args);
};

// Reads the first batch of an opened query, and keeps the rest as a cursor.
Document reply_with_cursor(Context& context, std::unique_ptr<Query> query, FirstBatch batch);

// The same for rows that are at hand. By default the first batch has as many as fit.
Document reply_with_documents(Context& context, Namespace name, std::vector<Document> rows,
                              FirstBatch batch);

Document reply_with_next_batch(Context& context, const Arguments& args);

}  // namespace ostraca
