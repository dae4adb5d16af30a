#pragma once

#include <optional>
#include <vector>

#include "proto/fields.h"

// The options of the first stages that report on a node. Each parse() throws for a bad one.
namespace ostraca::query {

struct StageSpec;

struct CollStatsSpec {
  bool latency = false;
  bool histograms = false;
  std::optional<std::int64_t> storage_scale;  // Set if storageStats is wanted.
  bool count = false;
  bool scans = false;

  bool needs_collection() const { return storage_scale || count || scans; }
  static CollStatsSpec parse(DocumentView spec);
};

struct CurrentOpSpec {
  bool all_users = false;
  bool idle_connections = false;
  bool idle_cursors = false;
  bool idle_sessions = true;
  bool local = false;  // On a router: its own operations, not the shards'.
  bool all_nodes = false;
  bool truncate = false;

  static CurrentOpSpec parse(DocumentView spec);
};

struct SessionsSpec {
  bool all_users = false;
  std::vector<DocumentView> users;  // With neither, the caller's own are meant.

  static SessionsSpec parse(DocumentView spec);
};

// The "scale" that sizes are to be divided by.
std::int64_t parse_scale(const Fields& options);
// Checks an array of {user, db}, and gives them.
std::vector<DocumentView> listed_users(const Fields& fields, std::string_view name);

void parse_coll_stats(const StageSpec& spec);
void parse_current_op(const StageSpec& spec);
void parse_list_local_sessions(const StageSpec& spec);
void parse_list_sessions(const StageSpec& spec);

}  // namespace ostraca::query
