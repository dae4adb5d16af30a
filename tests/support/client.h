#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "proto/error.h"
#include "proto/function_ref.h"

struct _mongoc_client_pool_t;
struct _mongoc_client_session_t;
struct _mongoc_client_t;
struct _mongoc_collection_t;

// MongoDB's C driver, speaking Document. Failures throw Error, with the whole reply as its details.
// The code is the server's, write errors and write concern errors included; or HostUnreachable for
// a lost connection; or FailedToSatisfyReadPreference when no suitable server was found.
// Threading: a Client, with its Collections and Sessions, is used by one thread at a time.
namespace ostraca::test {

enum class ReadPreference {
  kPrimary,
  kPrimaryPreferred,
  kSecondary,
  kSecondaryPreferred,
  kNearest
};

// One operation of a bulk write.
struct Write {
  enum class Kind { kInsert, kUpdateOne, kUpdateMany, kReplaceOne, kDeleteOne, kDeleteMany };

  Kind kind = Kind::kInsert;
  Document filter;
  Document document;  // What to insert, the update, or the replacement.
  Document options;
};

// The driver's own CRUD calls, which it retries as it would for an application. `options` are the
// driver's ("upsert", "sort", "writeConcern"...), and so are the results ("matchedCount"...).
// For an update by pipeline, pass Array::view(). Must not outlive its Client.
class Collection {
 public:
  Document insert_one(DocumentView document, DocumentView options = {});
  Document insert_many(std::span<const Document> documents, DocumentView options = {});
  Document update_one(DocumentView filter, DocumentView update, DocumentView options = {});
  Document update_many(DocumentView filter, DocumentView update, DocumentView options = {});
  Document replace_one(DocumentView filter, DocumentView replacement, DocumentView options = {});
  Document delete_one(DocumentView filter, DocumentView options = {});
  Document delete_many(DocumentView filter, DocumentView options = {});
  Document bulk_write(std::span<const Write> writes, DocumentView options = {});
  // `fields` are the command's ("update", "new"...), and the result is the server's reply.
  Document find_and_modify(DocumentView filter, DocumentView fields);

  std::vector<Document> find(DocumentView filter = {}, DocumentView options = {});
  // Copies nothing: each view lasts for one call of `visit`.
  void find_each(DocumentView filter, DocumentView options, FunctionRef<void(DocumentView)> visit);
  std::optional<Document> find_one(DocumentView filter = {}, DocumentView options = {});
  std::vector<Document> aggregate(const Array& pipeline, DocumentView options = {});
  std::int64_t count(DocumentView filter = {}, DocumentView options = {});

 private:
  friend class Client;
  explicit Collection(_mongoc_collection_t* handle);

  std::shared_ptr<_mongoc_collection_t> handle_;
};

// An explicit session. Must not outlive its Client.
class Session {
 public:
  // `others`, plus what makes a call of Client or Collection run in this session.
  Document options(DocumentView others = {}) const;
  Document id() const;  // The lsid.

  void start_transaction();
  void commit_transaction();
  void abort_transaction();

 private:
  friend class Client;
  explicit Session(_mongoc_client_session_t* handle);

  std::shared_ptr<_mongoc_client_session_t> handle_;
};

// Watches the servers in the background, so its clients follow a failover promptly. Thread-safe.
// Destroy it and its clients before the servers, or it waits to end its sessions.
class Pool {
 public:
  explicit Pool(const std::string& uri);

 private:
  friend class Client;

  std::shared_ptr<_mongoc_client_pool_t> handle_;
};

class Client {
 public:
  explicit Client(const Pool& pool);
  explicit Client(const std::string& uri) : Client(Pool(uri)) {}
  // Talks to "host:port" alone, in any state, with no background work. Fails at once if it is down.
  static Client direct(const std::string& address, const std::string& options = {});

  // Sends the command once. Throws if "ok" is false, but not for the reply's writeErrors.
  // The driver adds the lsid: to repeat a write by hand, give a txnNumber and a Session's options.
  Document run(const std::string& database, DocumentView command,
               ReadPreference preference = ReadPreference::kPrimary, DocumentView options = {});
  // The same, but returns a refusal too. Throws only if no reply came.
  Document try_run(const std::string& database, DocumentView command,
                   ReadPreference preference = ReadPreference::kPrimary, DocumentView options = {});
  Document admin(DocumentView command) { return run("admin", command); }

  // Runs the command, then getMore with the same batchSize until its cursor, if any, ends.
  // Returns every reply.
  std::vector<Document> run_to_end(const std::string& database, DocumentView command,
                                   ReadPreference preference = ReadPreference::kPrimary);
  // The same, returning the cursor's rows.
  std::vector<Document> drain(const std::string& database, DocumentView command,
                              ReadPreference preference = ReadPreference::kPrimary);

  Collection collection(const std::string& database, const std::string& name,
                        ReadPreference preference = ReadPreference::kPrimary);
  Session start_session(bool causally_consistent = true);

 private:
  Client() = default;

  std::shared_ptr<_mongoc_client_t> handle_;
};

// Whether the reply that an Error was made from has that error label.
bool has_error_label(const Error& error, std::string_view label);

// The array of rows in a reply that has a cursor.
DocumentView batch_of(DocumentView reply);

}  // namespace ostraca::test
