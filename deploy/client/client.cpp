#include "deploy/client/client.h"

#include <algorithm>
#include <utility>

#include "proto/error.h"
#include "proto/fields.h"
#include "server/log.h"

namespace ostraca::deploy {
namespace {

constexpr std::chrono::seconds kFailoverPatience{30};
constexpr std::chrono::milliseconds kRetryPause{100};
constexpr std::chrono::seconds kKillLimit{5};

// Null if the server is a member but not the primary; `candidates` then gets the other members.
std::shared_ptr<Connection> try_server(const net::Address& address, const Uri& uri,
                                       std::vector<net::Address>& candidates) {
  auto connection = std::make_shared<Connection>(address, uri);
  const Fields hello(connection->hello(), "hello");
  if (!uri.replica_set.empty() && hello.string_or("setName", "") != uri.replica_set) {
    fail(ErrorCode::kInconsistentReplicaSetNames, "{} is not a member of the set {}",
         address.to_string(), uri.replica_set);
  }
  if (uri.direct) return connection;
  for (const std::string_view host : hello.strings("hosts")) {
    const net::Address member = net::Address::parse(host);
    if (std::ranges::count(candidates, member) == 0) candidates.push_back(member);
  }
  return hello.flag("isWritablePrimary") ? connection : nullptr;
}

// An election is waited for, but hosts that cannot be reached at all are not.
std::shared_ptr<Connection> find_server(const Uri& uri, std::vector<net::Address>& candidates) {
  const net::Deadline deadline = net::Clock::now() + kFailoverPatience;
  do {
    std::string failure;
    bool any_answered = false;
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      try {
        if (auto found = try_server(net::Address(candidates[i]), uri, candidates)) return found;
        any_answered = true;
      } catch (const Error& error) {
        if (!is_retryable(error.code())) throw;
        failure = error.what();
      }
    }
    if (!any_answered) {
      fail(ErrorCode::kHostUnreachable, "cannot reach {}: {}", uri.to_string(), failure);
    }
    net::sleep_for(kRetryPause);
  } while (net::Clock::now() < deadline);
  fail(ErrorCode::kFailedToSatisfyReadPreference, "{} has no primary", uri.to_string());
}

}  // namespace

Cursor::Cursor(std::shared_ptr<Connection> connection, Document first_reply)
    : connection_(std::move(connection)), reply_(std::move(first_reply)) {
  const Fields cursor(Fields(reply_, "reply").document("cursor"), "cursor");
  const std::string_view name = cursor.string("ns");
  const std::size_t dot = name.find('.');
  database_ = name.substr(0, dot);
  collection_ = name.substr(dot + 1);
  id_ = cursor.integer("id");
}

Cursor::~Cursor() {
  if (!connection_ || id_ == 0 || connection_->is_broken()) return;
  try {
    const net::TimeLimit limit(net::Clock::now() + kKillLimit);
    connection_->run(database_, Document{{"killCursors", collection_}, {"cursors", Array{id_}}});
  } catch (const Error& error) {
    log::info("The cursor is left to time out: {}", error.what());
  }
}

std::vector<DocumentView> Cursor::documents_of(std::string_view batch_name) {
  const Fields cursor(Fields(reply_, "reply").document("cursor"), "cursor");
  id_ = cursor.integer("id");
  return cursor.documents(batch_name);
}

std::vector<DocumentView> Cursor::next_batch() {
  std::vector<DocumentView> batch;
  if (std::exchange(at_first_batch_, false)) batch = documents_of("firstBatch");
  while (batch.empty() && id_ != 0) {
    reply_ = connection_->run(database_, Document{{"getMore", id_}, {"collection", collection_}});
    batch = documents_of("nextBatch");
  }
  return batch;
}

void Cursor::for_each(FunctionRef<void(DocumentView)> visit) {
  for (auto batch = next_batch(); !batch.empty(); batch = next_batch()) {
    std::ranges::for_each(batch, visit);
  }
}

std::vector<Document> Cursor::to_vector() {
  std::vector<Document> documents;
  for_each([&](DocumentView document) { documents.emplace_back(document); });
  return documents;
}

Client::Client(Uri uri)
    : uri_(std::move(uri)), candidates_(uri_.hosts), connection_(find_server(uri_, candidates_)) {}

bool Client::is_router() const { return hello()["msg"].identical("isdbgrid"); }

Document Client::run(std::string_view database, DocumentView command,
                     std::span<const wire::Sequence> sequences) {
  if (lost_primary_ || connection_->is_broken()) connection_ = find_server(uri_, candidates_);
  lost_primary_ = false;
  try {
    return connection_->run(database, command, sequences);
  } catch (const Error& error) {
    lost_primary_ = is_not_primary(error.code());
    throw;
  }
}

Document Client::insist(std::string_view database, DocumentView command,
                        std::span<const wire::Sequence> sequences) {
  std::optional<net::Deadline> deadline;
  for (;;) {
    try {
      return run(database, command, sequences);
    } catch (const Error& error) {
      if (!deadline) deadline = net::Clock::now() + kFailoverPatience;
      if (!is_retryable(error.code()) || net::Clock::now() > *deadline) throw;
    }
    net::sleep_for(kRetryPause);
  }
}

Cursor Client::query(std::string_view database, DocumentView command) {
  Document reply = insist(database, command);
  return {connection_, std::move(reply)};
}

}  // namespace ostraca::deploy
