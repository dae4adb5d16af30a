#include "tests/support/client.h"

#include <mongoc/mongoc.h>

#include <csignal>

#include "proto/fields.h"

namespace ostraca::test {
namespace {

constexpr std::uint32_t kMaxPoolSize = 1024;

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

void initialize_driver() {
  [[maybe_unused]] static const bool initialized = [] {
    // Tests kill servers on purpose: the driver's warnings about that are noise.
    mongoc_log_set_handler(nullptr, nullptr);
    std::signal(SIGPIPE, SIG_IGN);
    mongoc_init();
    return true;
  }();
}

// Lends a document to the driver.
class Lent {
 public:
  explicit Lent(DocumentView document) {
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(document.data());
    INVARIANT(bson_init_static(&bson_, bytes, document.byte_size()));
  }
  Lent(const Lent&) = delete;

  operator const bson_t*() const { return &bson_; }

 private:
  bson_t bson_;
};

DocumentView view_of(const bson_t* bson) {
  return DocumentView(reinterpret_cast<const char*>(bson_get_data(bson)));
}

ErrorCode code_of(const bson_error_t& error) {
  switch (error.domain) {
    case MONGOC_ERROR_SERVER:
    case MONGOC_ERROR_WRITE_CONCERN: return static_cast<ErrorCode>(error.code);
    case MONGOC_ERROR_STREAM: return ErrorCode::kHostUnreachable;
    case MONGOC_ERROR_SERVER_SELECTION: return ErrorCode::kFailedToSatisfyReadPreference;
    default: return ErrorCode::kUnknownError;
  }
}

[[noreturn]] void throw_error(const bson_error_t& error, DocumentView reply = {}) {
  const ErrorCode code = code_of(error);
  throw Error(code, fmt::format("{} (code {})", &error.message[0], static_cast<int>(code)),
              Document(reply));
}

// What a driver call fills in.
struct Outcome {
  Outcome() { bson_init(&reply); }
  Outcome(const Outcome&) = delete;
  ~Outcome() { bson_destroy(&reply); }

  Document take(bool succeeded) const {
    if (!succeeded) throw_error(error, view_of(&reply));
    return Document(view_of(&reply));
  }

  bson_t reply;
  bson_error_t error;
};

// Calls a driver function of the form f(collection, documents..., reply, error).
template <class Function, class... Documents>
Document call(Function function, mongoc_collection_t* collection, Documents... documents) {
  Outcome outcome;
  return outcome.take(function(collection, Lent(documents)..., &outcome.reply, &outcome.error));
}

void visit_rows(mongoc_cursor_t* opened, FunctionRef<void(DocumentView)> visit) {
  const Owned<mongoc_cursor_t> cursor(opened, mongoc_cursor_destroy);
  const bson_t* row = nullptr;
  while (mongoc_cursor_next(opened, &row)) visit(view_of(row));
  bson_error_t error;
  const bson_t* reply = nullptr;
  if (mongoc_cursor_error_document(opened, &error, &reply)) throw_error(error, view_of(reply));
}

Owned<mongoc_read_prefs_t> make_preference(ReadPreference preference) {
  constexpr mongoc_read_mode_t kModes[] = {MONGOC_READ_PRIMARY, MONGOC_READ_PRIMARY_PREFERRED,
                                           MONGOC_READ_SECONDARY, MONGOC_READ_SECONDARY_PREFERRED,
                                           MONGOC_READ_NEAREST};
  return {mongoc_read_prefs_new(kModes[static_cast<int>(preference)]), mongoc_read_prefs_destroy};
}

Owned<mongoc_uri_t> parse_uri(const std::string& text) {
  initialize_driver();
  bson_error_t error;
  Owned<mongoc_uri_t> uri(mongoc_uri_new_with_error(text.c_str(), &error), mongoc_uri_destroy);
  if (!uri) throw_error(error);
  return uri;
}

bool add_to_bulk(mongoc_bulk_operation_t* bulk, const Write& write, bson_error_t* error) {
  const Lent filter(write.filter);
  const Lent document(write.document);
  const Lent options(write.options);
  switch (write.kind) {
    case Write::Kind::kInsert:
      return mongoc_bulk_operation_insert_with_opts(bulk, document, options, error);
    case Write::Kind::kUpdateOne:
      return mongoc_bulk_operation_update_one_with_opts(bulk, filter, document, options, error);
    case Write::Kind::kUpdateMany:
      return mongoc_bulk_operation_update_many_with_opts(bulk, filter, document, options, error);
    case Write::Kind::kReplaceOne:
      return mongoc_bulk_operation_replace_one_with_opts(bulk, filter, document, options, error);
    case Write::Kind::kDeleteOne:
      return mongoc_bulk_operation_remove_one_with_opts(bulk, filter, options, error);
    case Write::Kind::kDeleteMany:
      return mongoc_bulk_operation_remove_many_with_opts(bulk, filter, options, error);
  }
  __builtin_unreachable();
}

// The getMore that continues `reply`, or nothing at the end of its cursor.
std::optional<Document> next_get_more(DocumentView command, DocumentView reply) {
  if (!reply.has("cursor")) return std::nullopt;
  const Fields cursor(reply["cursor"].as_document(), "cursor");
  const Value id = cursor.required("id", Type::kLong);
  if (id.as_long() == 0) return std::nullopt;
  Value batch_size = command["batchSize"];
  if (command["cursor"].is_document()) batch_size = command["cursor"].as_document()["batchSize"];
  const std::string_view full_name = cursor.string("ns");
  return Document{{"getMore", id},
                  {"collection", full_name.substr(full_name.find('.') + 1)},
                  {"batchSize", batch_size.truthy() ? batch_size : Value()}};
}

}  // namespace

Collection::Collection(mongoc_collection_t* handle) : handle_(handle, mongoc_collection_destroy) {}

Document Collection::insert_one(DocumentView document, DocumentView options) {
  return call(mongoc_collection_insert_one, handle_.get(), document, options);
}

Document Collection::insert_many(std::span<const Document> documents, DocumentView options) {
  std::vector<std::optional<Lent>> lent(documents.size());
  std::vector<const bson_t*> pointers(documents.size());
  for (std::size_t i = 0; i < documents.size(); ++i) pointers[i] = lent[i].emplace(documents[i]);
  Outcome outcome;
  return outcome.take(mongoc_collection_insert_many(handle_.get(), pointers.data(), pointers.size(),
                                                    Lent(options), &outcome.reply, &outcome.error));
}

Document Collection::update_one(DocumentView filter, DocumentView update, DocumentView options) {
  return call(mongoc_collection_update_one, handle_.get(), filter, update, options);
}

Document Collection::update_many(DocumentView filter, DocumentView update, DocumentView options) {
  return call(mongoc_collection_update_many, handle_.get(), filter, update, options);
}

Document Collection::replace_one(DocumentView filter, DocumentView replacement,
                                 DocumentView options) {
  return call(mongoc_collection_replace_one, handle_.get(), filter, replacement, options);
}

Document Collection::delete_one(DocumentView filter, DocumentView options) {
  return call(mongoc_collection_delete_one, handle_.get(), filter, options);
}

Document Collection::delete_many(DocumentView filter, DocumentView options) {
  return call(mongoc_collection_delete_many, handle_.get(), filter, options);
}

Document Collection::bulk_write(std::span<const Write> writes, DocumentView options) {
  const Owned<mongoc_bulk_operation_t> bulk(
      mongoc_collection_create_bulk_operation_with_opts(handle_.get(), Lent(options)),
      mongoc_bulk_operation_destroy);
  Outcome outcome;
  for (const Write& write : writes) {
    if (!add_to_bulk(bulk.get(), write, &outcome.error)) throw_error(outcome.error);
  }
  return outcome.take(mongoc_bulk_operation_execute(bulk.get(), &outcome.reply, &outcome.error));
}

Document Collection::find_and_modify(DocumentView filter, DocumentView fields) {
  const Owned<mongoc_find_and_modify_opts_t> options(mongoc_find_and_modify_opts_new(),
                                                     mongoc_find_and_modify_opts_destroy);
  mongoc_find_and_modify_opts_append(options.get(), Lent(fields));
  Outcome outcome;
  return outcome.take(mongoc_collection_find_and_modify_with_opts(
      handle_.get(), Lent(filter), options.get(), &outcome.reply, &outcome.error));
}

void Collection::find_each(DocumentView filter, DocumentView options,
                           FunctionRef<void(DocumentView)> visit) {
  visit_rows(mongoc_collection_find_with_opts(handle_.get(), Lent(filter), Lent(options), nullptr),
             visit);
}

std::vector<Document> Collection::find(DocumentView filter, DocumentView options) {
  std::vector<Document> rows;
  find_each(filter, options, [&rows](DocumentView row) { rows.emplace_back(row); });
  return rows;
}

std::optional<Document> Collection::find_one(DocumentView filter, DocumentView options) {
  const Document only_one =
      Builder().add_all(options).add("limit", 1).add("singleBatch", true).finish();
  std::optional<Document> found;
  find_each(filter, only_one, [&found](DocumentView row) { found.emplace(row); });
  return found;
}

std::vector<Document> Collection::aggregate(const Array& pipeline, DocumentView options) {
  const Document wrapped{{"pipeline", pipeline}};
  std::vector<Document> rows;
  visit_rows(mongoc_collection_aggregate(handle_.get(), MONGOC_QUERY_NONE, Lent(wrapped),
                                         Lent(options), nullptr),
             [&rows](DocumentView row) { rows.emplace_back(row); });
  return rows;
}

std::int64_t Collection::count(DocumentView filter, DocumentView options) {
  Outcome outcome;
  const std::int64_t count = mongoc_collection_count_documents(
      handle_.get(), Lent(filter), Lent(options), nullptr, &outcome.reply, &outcome.error);
  outcome.take(count >= 0);
  return count;
}

Session::Session(mongoc_client_session_t* handle)
    : handle_(handle, mongoc_client_session_destroy) {}

Document Session::options(DocumentView others) const {
  Outcome outcome;
  bson_concat(&outcome.reply, Lent(others));
  return outcome.take(mongoc_client_session_append(handle_.get(), &outcome.reply, &outcome.error));
}

Document Session::id() const {
  return Document(view_of(mongoc_client_session_get_lsid(handle_.get())));
}

void Session::start_transaction() {
  bson_error_t error;
  if (!mongoc_client_session_start_transaction(handle_.get(), nullptr, &error)) throw_error(error);
}

void Session::commit_transaction() {
  Outcome outcome;
  outcome.take(
      mongoc_client_session_commit_transaction(handle_.get(), &outcome.reply, &outcome.error));
}

void Session::abort_transaction() {
  bson_error_t error;
  if (!mongoc_client_session_abort_transaction(handle_.get(), &error)) throw_error(error);
}

Pool::Pool(const std::string& uri)
    : handle_(mongoc_client_pool_new(parse_uri(uri).get()), mongoc_client_pool_destroy) {
  mongoc_client_pool_set_error_api(handle_.get(), MONGOC_ERROR_API_VERSION_2);
  mongoc_client_pool_max_size(handle_.get(), kMaxPoolSize);
}

Client::Client(const Pool& pool)
    : handle_(mongoc_client_pool_pop(pool.handle_.get()),
              [owner = pool.handle_](mongoc_client_t* client) {
                mongoc_client_pool_push(owner.get(), client);
              }) {}

Client Client::direct(const std::string& address, const std::string& options) {
  const auto uri = parse_uri(fmt::format("mongodb://{}/?directConnection=true{}{}", address,
                                         options.empty() ? "" : "&", options));
  Client client;
  client.handle_.reset(mongoc_client_new_from_uri(uri.get()), mongoc_client_destroy);
  mongoc_client_set_error_api(client.handle_.get(), MONGOC_ERROR_API_VERSION_2);
  return client;
}

Document Client::try_run(const std::string& database, DocumentView command,
                         ReadPreference preference, DocumentView options) {
  Outcome outcome;
  const bool succeeded = mongoc_client_command_with_opts(
      handle_.get(), database.c_str(), Lent(command), make_preference(preference).get(),
      Lent(options), &outcome.reply, &outcome.error);
  return outcome.take(succeeded || view_of(&outcome.reply).has("ok"));
}

Document Client::run(const std::string& database, DocumentView command, ReadPreference preference,
                     DocumentView options) {
  Document reply = try_run(database, command, preference, options);
  if (reply["ok"].truthy()) return reply;
  const Error error = Error::from_reply(reply);
  const std::string message = fmt::format("{}: {} (code {})", command.front().name, error.what(),
                                          static_cast<int>(error.code()));
  throw Error(error.code(), message, std::move(reply));
}

std::vector<Document> Client::run_to_end(const std::string& database, DocumentView command,
                                         ReadPreference preference) {
  // A cursor belongs to one server and one session.
  bson_error_t error;
  const Owned<mongoc_server_description_t> server(
      mongoc_client_select_server(handle_.get(), false, make_preference(preference).get(), &error),
      mongoc_server_description_destroy);
  if (!server) throw_error(error);
  const Session session = start_session(false);
  const auto server_id = static_cast<std::int32_t>(mongoc_server_description_id(server.get()));
  const Document options = session.options(Document{{"serverId", server_id}});

  std::vector<Document> replies;
  replies.push_back(run(database, command, preference, options));
  while (const std::optional<Document> get_more = next_get_more(command, replies.back())) {
    replies.push_back(run(database, *get_more, preference, options));
  }
  return replies;
}

std::vector<Document> Client::drain(const std::string& database, DocumentView command,
                                    ReadPreference preference) {
  std::vector<Document> rows;
  for (const Document& reply : run_to_end(database, command, preference)) {
    for (const Element& row : batch_of(reply)) rows.emplace_back(row.value.as_document());
  }
  return rows;
}

Collection Client::collection(const std::string& database, const std::string& name,
                              ReadPreference preference) {
  Collection opened(mongoc_client_get_collection(handle_.get(), database.c_str(), name.c_str()));
  // The default leaves the URI's preference, with its tags, in force.
  if (preference != ReadPreference::kPrimary) {
    mongoc_collection_set_read_prefs(opened.handle_.get(), make_preference(preference).get());
  }
  return opened;
}

Session Client::start_session(bool causally_consistent) {
  const Owned<mongoc_session_opt_t> options(mongoc_session_opts_new(), mongoc_session_opts_destroy);
  mongoc_session_opts_set_causal_consistency(options.get(), causally_consistent);
  bson_error_t error;
  mongoc_client_session_t* session =
      mongoc_client_start_session(handle_.get(), options.get(), &error);
  if (session == nullptr) throw_error(error);
  return Session(session);
}

bool has_error_label(const Error& error, std::string_view label) {
  const Value labels = error.details()["errorLabels"];
  if (!labels.is_array()) return false;
  for (const Element& listed : labels.as_document()) {
    if (listed.value.identical(label)) return true;
  }
  return false;
}

DocumentView batch_of(DocumentView reply) {
  const Fields cursor(Fields(reply, "reply").document("cursor"), "cursor");
  return cursor.array(cursor.has("firstBatch") ? "firstBatch" : "nextBatch");
}

}  // namespace ostraca::test
