#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "shard/bucket/appender.h"
#include "shard/bucket/bucket_cursor.h"
#include "shard/bucket/description.h"

namespace ostraca::shard {

// One step's changes to the measurements of a time-series collection. Each bucket that they touch
// is written once, by finish(). The caller has checked the size, nesting and _id of new documents.
//
// A measurement has no id that stays with it, so it is found by its content.
class SeriesWriter {
 public:
  // The entry is the step's. The bookmark is an earlier step's, and only saves time.
  SeriesWriter(Writer& writer, const CatalogEntry& entry, std::string bookmark = {});
  ~SeriesWriter();

  const CatalogEntry& entry() const { return entry_; }
  // A document that is inserted must last until finish(), as a copy in here does.
  DocumentView keep(DocumentView document) { return arena_.copy_document(document); }
  void insert(DocumentView document);

  // Locks its series, and finds the measurement that was once `seen`: one with the same bytes, or
  // else with the same meta value, time and _id. It lasts as long as this writer.
  std::optional<DocumentView> find(DocumentView seen);
  // The bucket of the last find, where the next begins: any number may share one time.
  const std::string& bookmark() const { return bookmark_; }
  // These are for what find() has just given.
  void erase_found();
  void replace_found(DocumentView document);

  // For a step that changes only whole buckets, of a collection without rollups. The first locks
  // the bucket's series, and says whether it is still as it was seen. The others are for one that
  // is.
  bool lock_bucket(const SeenBucket& seen);
  void erase_bucket(const SeenBucket& seen);
  // Gives its rows another meta value. False, with nothing done, if that takes the rows.
  bool relabel_bucket(const SeenBucket& seen, Value meta);

  // Erases the series' buckets that end at or before `cutoff`, and cuts those that begin before
  // `limit` down to what is later than `cutoff`. Returns how many measurements went.
  std::int64_t expire(SeriesId id, std::int64_t cutoff, std::int64_t limit);

  bool is_full() const;  // The step should end.
  // Change streams hear of a client's inserts. Other changes are for the caller to report.
  void finish(Origin origin = Origin::kServer);

 private:
  struct Loaded;
  struct Edited;

  Edited* lock_series(SeriesId id);
  Edited* lock_series(Value meta);
  Loaded& load(Edited& series);
  bool find_in(Loaded& bucket, std::int64_t time, FunctionRef<bool(DocumentView)> is_it);
  bool find_at_cursor(Edited& series, std::int64_t time, FunctionRef<bool(DocumentView)> is_it);
  bool search(Edited& series, std::int64_t time, FunctionRef<bool(DocumentView)> is_it);
  void erase(Loaded& bucket, std::size_t row);
  void drop(Edited& series, std::string_view key, const Bucket& bucket);
  void write_back(const Loaded& bucket);

  Writer& writer_;
  const CatalogEntry& entry_;
  const Collection& collection_;
  const TimeSeries& definition_;
  Appender appender_;
  std::map<SeriesId, std::unique_ptr<Edited>> edited_;  // Null for one that is gone.
  Arena arena_;
  std::size_t bytes_ = 0;  // Besides the arena's.
  Loaded* found_bucket_ = nullptr;
  std::size_t found_row_ = 0;
  std::string bookmark_;
  std::string last_meta_;
  Edited* last_series_ = nullptr;
  std::string scratch_;
};

// As Writer::run() for many steps, except that neighbours share one step and its SeriesWriter.
struct SeriesBatch {
  // If a change throws Error, those before it are stamped, `done` is its index, and the error
  // passes on. It stops early if open() gives anything but a time-series collection.
  void run(std::size_t count, FunctionRef<void(SeriesWriter&, std::size_t)> change);

  Writer& writer;
  FunctionRef<const CatalogEntry&()> open;  // Called at the start of each step.
  Origin origin = Origin::kServer;
  std::function<void()> end_step;    // May be empty.
  std::size_t step_size = SIZE_MAX;  // The most changes in the next step. It doubles after each.
  std::size_t done = 0;              // In the last run.
  std::string bookmark;
};

}  // namespace ostraca::shard
