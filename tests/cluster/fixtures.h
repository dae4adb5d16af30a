#pragma once

#include <catch2/catch_test_macros.hpp>
#include <chrono>
#include <string>

#include "proto/json.h"
#include "tests/support/deployment.h"

template <>
struct Catch::StringMaker<ostraca::ErrorCode> {
  static std::string convert(ostraca::ErrorCode code) { return ostraca::code_name(code); }
};

namespace ostraca::test {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// Stretches every time that a test asserts.
#if OSTRACA_SANITIZED
inline constexpr int kSlowdown = 8;
#else
inline constexpr int kSlowdown = 1;
#endif

// Deployments that the cases share. Each call returns one with every server running and ready,
// whatever the last case did to it. After a failed case its logs are shown and it is replaced.
Single& shared_single();
// Its members are tagged by tag_members(), and it has the write concern "everyMember".
ReplicaSet& shared_set();
// Two routers, three config servers, and two shards of three, with the balancer off.
Cluster& shared_cluster();

// Undoes kills and freezes, and waits until every member has rejoined.
void heal(ReplicaSet& set);
void heal(Cluster& cluster);

// Proposes the next version of the set's configuration, and returns the reply.
Document try_reconfigure(ReplicaSet& set, const Array& members, DocumentView settings = {});
// The same, until it is accepted: an earlier change may still be under way.
void reconfigure(ReplicaSet& set, const Array& members, DocumentView settings = {});
// Gives each member the tag {member: its address}.
void tag_members(ReplicaSet& set);

// Every case keeps its data in the collection of this name, in a database of its own.
inline constexpr const char* kCollection = "c";
std::string new_database();

// The collection, sharded on _id with the negative ids on shard0 and the others on shard1.
void shard_at_zero(Client& router, const std::string& database);
// Moves the chunk of the ids from zero up.
void move_upper_chunk(Client& router, const std::string& database, const std::string& to);
std::string upper_chunk_owner(Client& router, const std::string& database);

// Inserts {_id: first, ...fields} up to, but not including, {_id: last, ...fields}.
void insert_range(Collection& collection, int first, int last, DocumentView fields = {});

Programs with_fail_points();
// On shared_single(), shared_cluster() or those programs. The JSON holds the command's other
// fields.
void set_fail_point(const Server& server, std::string_view name, const std::string& mode_and_data);

// Of the Error that `action` throws, or kOk.
ErrorCode thrown_code(FunctionRef<void()> action);
// Of a reply's own error, its first write error or its write concern error; or kOk.
ErrorCode reply_code(DocumentView reply);

Document with_fields(DocumentView document, DocumentView more);

}  // namespace ostraca::test
