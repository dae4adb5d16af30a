#include "server/cursors.h"

#include "server/parameters.h"

// A cursor is always destroyed after the mutex is released: `closed` is declared before the lock.
namespace ostraca {
namespace {

// A router may come to a shard's rows long after its client last asked for some. This is as long as
// a shard keeps a cursor's history, and only matters if the router has gone.
constexpr std::chrono::hours kLeastRoutedTimeout{1};

}  // namespace

CursorTable::Lease::Lease(CursorTable& table, CursorId id) : table_(table), id_(id) {
  const std::lock_guard lock(table_.mutex_);
  const auto found = table_.entries_.find(id);
  if (found == table_.entries_.end()) {
    fail(ErrorCode::kCursorNotFound, "cursor id {} not found", static_cast<std::int64_t>(id));
  }
  Entry& entry = found->second;
  if (entry.user != nullptr) {
    fail(ErrorCode::kCursorInUse, "cursor id {} is already in use", static_cast<std::int64_t>(id));
  }
  entry.user = &net::current_task();
  cursor_ = entry.cursor.get();
}

CursorTable::Lease::~Lease() {
  std::unique_ptr<OpenCursor> closed;
  const std::lock_guard lock(table_.mutex_);
  const auto found = table_.entries_.find(id_);
  Entry& entry = found->second;
  entry.user = nullptr;
  entry.last_used = net::Clock::now();
  if (entry.killed) net::clear_interrupt(ErrorCode::kCursorKilled);
  if (keep_ && !entry.killed) return;
  closed = std::move(entry.cursor);
  table_.entries_.erase(found);
}

CursorId CursorTable::add(std::unique_ptr<OpenCursor> cursor) {
  const std::lock_guard lock(mutex_);
  if (const std::int64_t limit = parameters_.max_open_cursors; std::ssize(entries_) >= limit) {
    fail(ErrorCode::kOperationFailed, "{} cursors are open, which is the limit (maxOpenCursors)",
         limit);
  }
  CursorId id{};
  while (id == CursorId{} || entries_.contains(id)) id = static_cast<CursorId>(random_bits() >> 1);
  entries_.emplace(id, Entry{std::move(cursor), net::Clock::now()});
  return id;
}

void CursorTable::kill(Entries::iterator entry, Closed& closed) {
  if (net::Task* user = entry->second.user) {
    entry->second.killed = true;
    net::interrupt(*user, ErrorCode::kCursorKilled);
    return;
  }
  closed.push_back(std::move(entry->second.cursor));
  entries_.erase(entry);
}

bool CursorTable::kill(CursorId id) {
  Closed closed;
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(id);
  if (entry == entries_.end()) return false;
  kill(entry, closed);
  return true;
}

std::size_t CursorTable::kill_entries(FunctionRef<bool(const Entry&)> matches) {
  Closed closed;
  const std::lock_guard lock(mutex_);
  std::size_t count = 0;
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto entry = next++;
    if (!matches(entry->second)) continue;
    kill(entry, closed);
    ++count;
  }
  return count;
}

std::size_t CursorTable::kill_if(FunctionRef<bool(const OpenCursor&)> matches) {
  return kill_entries([&](const Entry& entry) { return matches(*entry.cursor); });
}

void CursorTable::inspect(CursorId id, FunctionRef<void(const OpenCursor&)> visit) const {
  const std::lock_guard lock(mutex_);
  if (const auto entry = entries_.find(id); entry != entries_.end()) visit(*entry->second.cursor);
}

void CursorTable::for_each_idle(
    FunctionRef<void(CursorId, const OpenCursor&, net::Deadline)> visit) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, entry] : entries_) {
    if (entry.user == nullptr) visit(id, *entry.cursor, entry.last_used);
  }
}

void CursorTable::close_idle() {
  const net::Deadline now = net::Clock::now();
  const std::chrono::milliseconds timeout(parameters_.cursor_timeout_millis);
  kill_entries([&](const Entry& entry) {
    if (entry.user != nullptr) return false;
    if (entry.cursor->routed && now < entry.last_used + kLeastRoutedTimeout) return false;
    if (!entry.cursor->never_times_out) return entry.last_used + timeout < now;
    // With no session to end it, it counts as a session of its own.
    return !entry.cursor->session && entry.last_used + parameters_.session_timeout() < now;
  });
}

std::vector<Uuid> CursorTable::sessions_with_untimed_cursors() const {
  std::vector<Uuid> sessions;
  const std::lock_guard lock(mutex_);
  for (const auto& [id, entry] : entries_) {
    const OpenCursor& cursor = *entry.cursor;
    if (cursor.never_times_out && cursor.session) sessions.push_back(*cursor.session);
  }
  return sessions;
}

std::size_t CursorTable::size() const {
  const std::lock_guard lock(mutex_);
  return entries_.size();
}

}  // namespace ostraca
