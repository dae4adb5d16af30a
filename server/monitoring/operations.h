#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "server/commands/command.h"
#include "server/commands/context.h"
#include "server/monitoring/per_thread.h"

namespace ostraca {

// The commands that are running in this process, and its connections. Thread-safe.
class OperationTable {
 public:
  // `visit` must not suspend. Of an operation's context it may read only the connection.
  void for_each(FunctionRef<void(const Operation&)> visit);
  // Interrupts those that match, except the ones between nodes that keep the cluster consistent.
  void kill_if(FunctionRef<bool(const Operation&)> matches);

  // A connection is listed while this lives. Its fields must not change meanwhile.
  class Listing {
   public:
    Listing(OperationTable& table, const Connection& connection);
    ~Listing();
    Listing(const Listing&) = delete;
    Listing& operator=(const Listing&) = delete;

   private:
    OperationTable& table_;
    std::int64_t id_;
  };
  void for_each_connection(FunctionRef<void(const Connection&)> visit);

 private:
  friend class Operation;
  struct Part {
    std::mutex mutex;
    std::vector<Operation*> running;
    std::uint32_t started = 0;
  };

  PerThread<Part> parts_;
  std::mutex connections_mutex_;
  std::map<std::int64_t, const Connection*> connections_;
};

// One running command, in the table from construction to destruction on the task that runs it.
class Operation {
 public:
  Operation(OperationTable& table, const CommandTable::Row& row, Context& context,
            const Arguments& args, std::int32_t request_id);
  ~Operation();
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;

  std::int32_t id() const { return id_; }
  bool killed() const { return killed_; }
  std::string_view collection() const;  // Empty if it names none.
  std::string ns() const;               // "database.$cmd" if it names no collection.
  std::string_view kind() const;        // "query", "insert", "command"...
  // The command without its secrets, or if it is longer than `max_bytes`, {$truncated: text,
  // comment}.
  Document command(std::size_t max_bytes) const;

  const CommandTable::Row& row;
  const Context& context;
  const Arguments& args;
  const DocumentView caller;  // As in the Context.
  const std::optional<Uuid> session;
  const std::optional<TransactionFields> transaction;
  const std::int32_t request_id;
  const net::Deadline began = net::Clock::now();

 private:
  friend class OperationTable;
  OperationTable::Part& part_;
  Operation*& context_link_;
  net::Task& task_;
  std::size_t place_ = 0;
  std::int32_t id_ = 0;
  bool killed_ = false;
};

}  // namespace ostraca
