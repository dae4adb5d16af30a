#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "deploy/client/connection.h"
#include "proto/function_ref.h"

// The `ostraca` program as a client of a deployment. Everything here must be made, used and
// destroyed in a fiber: see run_in_fiber().
namespace ostraca::deploy {

// The results of a command, a batch at a time. It stays with the connection that opened it, which
// it shares with its Client, and closes the server's cursor if it is dropped early.
class Cursor {
 public:
  Cursor(std::shared_ptr<Connection> connection, Document first_reply);
  Cursor(Cursor&&) noexcept = default;
  ~Cursor();

  // The next documents, valid until the next call. Empty at the end.
  std::vector<DocumentView> next_batch();
  void for_each(FunctionRef<void(DocumentView)> visit);
  std::vector<Document> to_vector();

 private:
  std::vector<DocumentView> documents_of(std::string_view batch_name);

  std::shared_ptr<Connection> connection_;
  Document reply_;
  std::string database_;
  std::string collection_;
  std::int64_t id_ = 0;
  bool at_first_batch_ = true;
};

// Talks to a router, or to the primary of a replica set, over one connection. For one fiber at a
// time: work side by side takes a Client each. Commands have no $db, and failures throw Error.
class Client {
 public:
  explicit Client(Uri uri);  // Connects.

  const Uri& uri() const { return uri_; }
  DocumentView hello() const { return connection_->hello(); }
  bool is_router() const;

  // Sends the command once. After a lost connection or primary, the next one finds a new server.
  Document run(std::string_view database, DocumentView command,
               std::span<const wire::Sequence> sequences = {});
  // For a command that is safe to repeat, which it is until a failover has had its time.
  Document insist(std::string_view database, DocumentView command,
                  std::span<const wire::Sequence> sequences = {});
  // For find, aggregate, listCollections and the like, which it repeats in the same way.
  Cursor query(std::string_view database, DocumentView command);

 private:
  Uri uri_;
  std::vector<net::Address> candidates_;  // The URI's hosts, and the members that they list.
  std::shared_ptr<Connection> connection_;
  bool lost_primary_ = false;
};

}  // namespace ostraca::deploy
