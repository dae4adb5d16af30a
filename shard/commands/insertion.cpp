#include "shard/commands/insertion.h"

#include <vector>

#include "shard/bucket/series_writer.h"
#include "shard/commands/routing.h"
#include "shard/commands/storable.h"

namespace ostraca::shard {
namespace {

// Finding the measurement that fails a step may cost twice the step, and more may follow it.
constexpr std::size_t kStepAfterFailure = 32;

// The document in its stored form, which may lie in `rebuilt`.
DocumentView admit(WriteCommand& command, const CatalogEntry& entry, std::size_t index,
                   Document& rebuilt) {
  const DocumentView document =
      prepare_new_document(command.request.batch[index], command.timestamp_clock(), rebuilt);
  // A router has chosen this shard by the document as it came.
  if (!command.context.route || !rebuilt.empty()) require_owned(entry, document);
  command.validate(entry, {}, document);
  return document;
}

// Each of these two stops early if the collection is, or has become, of the other's kind.

void insert_documents(WriteCommand& command, std::size_t& next) {
  const std::size_t count = command.request.size();
  std::size_t end = count;
  const auto step = [&](std::size_t at) {
    const std::size_t index = next + at;
    if (index > end) return;
    end = count;
    if (command.earlier_outcome(index)) return;
    const CatalogEntry& entry = command.open();
    if (entry.collection && entry.collection->series) {
      end = index;
      return;
    }
    Document rebuilt;
    command.insert(entry, admit(command, entry, index, rebuilt));
    command.record(index, {});
  };
  try {
    command.writer.run(count - next, step);
  } catch (const Error&) {
    next = std::min(end, next + command.writer.steps_done());
    throw;
  }
  next = end;
}

void insert_measurements(WriteCommand& command, std::size_t& next) {
  std::vector<std::size_t> inserted;  // By the step.
  const auto open = [&]() -> const CatalogEntry& {
    inserted.clear();
    return command.open();
  };
  const auto insert = [&](SeriesWriter& series, std::size_t at) {
    const std::size_t index = next + at;
    if (command.earlier_outcome(index)) return;
    Document rebuilt;
    const DocumentView document = admit(command, series.entry(), index, rebuilt);
    require_staying(command.writer, command.context, series.entry(), document);
    series.insert(rebuilt.empty() ? document : series.keep(document));
    inserted.push_back(index);
  };
  SeriesBatch batch{command.writer, open, Origin::kClient,
                    [&] { command.record_inserts(inserted); }};
  if (next != 0) batch.step_size = kStepAfterFailure;
  try {
    batch.run(command.request.size() - next, insert);
  } catch (const Error&) {
    next += batch.done;
    throw;
  }
  next += batch.done;
}

}  // namespace

void insert_from(WriteCommand& command, std::size_t& next) {
  while (next < command.request.size()) {
    insert_documents(command, next);
    if (next < command.request.size()) insert_measurements(command, next);
  }
}

}  // namespace ostraca::shard
