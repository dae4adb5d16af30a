#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "server/commands/api_parameters.h"
#include "server/commands/query.h"

namespace ostraca {

class Parameters;
class Tail;

enum class CursorId : std::int64_t {};

// A query between two of its batches.
struct OpenCursor {
  explicit OpenCursor(std::unique_ptr<Query> opened)
      : query(std::move(opened)), rows(*query->source) {}

  std::unique_ptr<Query> query;
  query::RowReader rows;
  query::Examined examined;  // For the batches so far.
  Tail* tail = nullptr;      // For a change stream or a tailable find: the query's source.
  std::string owner;         // Its user's uid; see auth::Caller.
  std::optional<Uuid> session;
  std::optional<TxnNumber> transaction;
  ApiParameters api;
  std::optional<ClusterTime> snapshot_time;  // With read concern snapshot.
  std::optional<net::Duration> time_left;    // Of the first command's maxTimeMS.
  bool never_times_out = false;
  bool routed = false;  // A router reads it, and closes it together with its own.
};

// The open cursors of one process. Thread-safe; call it from fibers, since closing a router's
// cursor sends messages.
class CursorTable {
 public:
  explicit CursorTable(const Parameters& parameters) : parameters_(parameters) {}

  // A cursor in use by one getMore. It is closed at the end, unless keep() was called.
  class Lease {
   public:
    // Throws Error(CursorNotFound) or Error(CursorInUse).
    Lease(CursorTable& table, CursorId id);
    ~Lease();
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

    OpenCursor& cursor() { return *cursor_; }
    void keep(bool open) { keep_ = open; }

   private:
    CursorTable& table_;
    CursorId id_;
    OpenCursor* cursor_ = nullptr;
    bool keep_ = false;
  };

  CursorId add(std::unique_ptr<OpenCursor> cursor);
  // Closes the cursors that match, interrupting those in use, and says how many there were.
  std::size_t kill_if(FunctionRef<bool(const OpenCursor&)> matches);
  bool kill(CursorId id);
  // Calls `visit`, which must not suspend, if there is such a cursor, even one that is in use.
  void inspect(CursorId id, FunctionRef<void(const OpenCursor&)> visit) const;
  // `visit`, which must not suspend, is also told when the cursor was last used.
  void for_each_idle(FunctionRef<void(CursorId, const OpenCursor&, net::Deadline)> visit) const;
  void close_idle();
  // The owners of the cursors that have noCursorTimeout; some may be repeated.
  std::vector<Uuid> sessions_with_untimed_cursors() const;

  std::size_t size() const;

 private:
  struct Entry {
    std::unique_ptr<OpenCursor> cursor;
    net::Deadline last_used;
    net::Task* user = nullptr;
    bool killed = false;
  };
  using Entries = std::unordered_map<CursorId, Entry>;
  using Closed = std::vector<std::unique_ptr<OpenCursor>>;

  void kill(Entries::iterator entry, Closed& closed);
  std::size_t kill_entries(FunctionRef<bool(const Entry&)> matches);

  const Parameters& parameters_;
  mutable std::mutex mutex_;
  Entries entries_;
};

}  // namespace ostraca
