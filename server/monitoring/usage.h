#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "server/commands/command.h"
#include "server/monitoring/history.h"
#include "server/net/task.h"

namespace ostraca {

class Operation;

struct Tally {
  std::int64_t count = 0;
  std::int64_t micros = 0;

  Tally& operator+=(const Tally& other);
};

// What finished commands have cost: of one collection, or of the whole process.
struct Usage {
  enum class Group { kReads, kWrites, kCommands, kTransactions };
  static constexpr std::string_view kGroupNames[] = {"reads", "writes", "commands", "transactions"};
  struct Latencies {
    Tally tally;
    std::vector<std::int64_t> histogram;  // Bucket i starts at 2^i microseconds; the first at 0.
  };

  Usage& operator+=(const Usage& other);
  Document as_top() const;
  Document as_latency_stats(bool histograms) const;

  static constexpr std::size_t kTrafficKinds = static_cast<std::size_t>(Traffic::kCommand) + 1;
  Tally by_traffic[kTrafficKinds];
  Tally writing;
  Latencies by_group[static_cast<std::size_t>(Group::kTransactions) + 1];

  std::int64_t statements[kTrafficKinds] = {};
  std::int64_t keys_examined = 0;
  std::int64_t documents_examined = 0;
  std::int64_t rows_returned = 0;
};

// Thread-safe. Each thread records into a part of its own.
class UsageTable {
 public:
  // Past this many names on one thread, further ones count only towards the whole.
  static constexpr std::size_t kMaxCollections = 20'000;

  explicit UsageTable(bool by_collection);
  ~UsageTable();

  void record(const Operation& operation, net::Duration taken);
  // For a command whose statements are of several kinds.
  void count_statements(Traffic kind, std::int64_t count);
  // An empty `collection` means all of the database's.
  void forget(std::string_view database, std::string_view collection);

  Usage whole();
  std::vector<Workload> history(const Bins& bins);  // Of the whole process; one for each bin.
  Usage of(const Namespace& name);
  std::map<std::string, Usage> by_collection();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace ostraca
