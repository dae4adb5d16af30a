#pragma once

#include "server/commands/command.h"
#include "server/commands/context.h"

namespace ostraca {

struct Query;
struct WriteRequest;
struct WriteResult;
namespace query {
enum class Verbosity : std::uint8_t;
}

// Where a router and a shard differ behind the commands that they share. The command's fields have
// been checked against its row. Calls come from request fibers on any loop.
//
// Between nodes, a find, aggregate, count or distinct that has a $route is answered with the
// pipeline's rows as a cursor: {cursor: {id, ns, firstBatch, sortKeys}}, where sortKeys is an array
// of binary values, one a row, if the rows have any. getMore and killCursors then work as usual,
// from any connection that sends a $route (which may be empty).
class DataService {
 public:
  virtual ~DataService() = default;

  // Sets query.source. It must not refer to the context, and later batches may be pulled from
  // fibers on other loops. It is always destroyed in a fiber.
  virtual void open(Context& context, Query& query) = 0;
  // The whole reply. `args` is the explain command; the query is its first field's.
  virtual Document explain(Context& context, const Arguments& args, Query& query,
                           query::Verbosity verbosity) = 0;
  virtual WriteResult write(Context& context, const Arguments& args,
                            const WriteRequest& request) = 0;

  // Each returns its command's reply.
  virtual Document create_collection(Context& context, const Arguments& args) = 0;
  virtual Document modify_collection(Context& context, const Arguments& args) = 0;
  virtual Document drop_collection(Context& context, const Arguments& args) = 0;
  virtual Document rename_collection(Context& context, const Arguments& args) = 0;
  virtual Document convert_to_capped(Context& context, const Arguments& args) = 0;
  virtual Document clone_as_capped(Context& context, const Arguments& args) = 0;
  virtual Document compact(Context& context, const Arguments& args) = 0;
  virtual Document validate(Context& context, const Arguments& args) = 0;
  virtual Document drop_database(Context& context, const Arguments& args) = 0;
  virtual Document create_indexes(Context& context, const Arguments& args) = 0;
  virtual Document drop_indexes(Context& context, const Arguments& args) = 0;
  virtual Document collection_stats(Context& context, const Arguments& args) = 0;
  virtual Document database_stats(Context& context, const Arguments& args) = 0;

  // Each returns every entry in full. The shared handler filters, trims and pages them, and a
  // routed request is answered the same way as a client's.
  virtual std::vector<Document> list_databases(Context& context) = 0;
  virtual std::vector<Document> list_collections(Context& context, const Arguments& args) = 0;
  virtual std::vector<Document> list_indexes(Context& context, const Arguments& args) = 0;
};

// A program's role, as the dispatcher sees it.
class Node {
 public:
  virtual ~Node() = default;

  virtual DataService& data() = 0;

  struct Description {
    bool writable = false;
    Document fields;  // For hello: "msg" on a router, and the replica set's on a member.
    // The fields are not the whole truth, so a streaming hello should follow at once.
    bool provisional = false;
  };
  // `remote_handshake` is true for the hello with which a driver on another host opens a
  // connection.
  virtual Description describe(bool remote_handshake) = 0;

  // Before a command whose access is not kNone: throws if this node may not run it now.
  virtual void admit(Context& context, Access access) = 0;
  // After it, whether or not it failed: waits for what it wrote. It may throw, which replaces the
  // reply, or set context.write_concern_error.
  virtual void conclude(Context& context, Access access) = 0;
  // For a reply whose command has not set one.
  virtual ClusterTime operation_time() = 0;
};

}  // namespace ostraca
