#include "server/commands/tail.h"

#include <algorithm>

namespace ostraca {
namespace {

// Even a reply that may not wait goes through old history for this long to find an event.
constexpr std::chrono::seconds kMinSearchTime{1};

constexpr ErrorCode kStaleShardVersion{63};
constexpr ErrorCode kStaleEpoch{150};
constexpr ErrorCode kRetryChangeStream{234};

// Besides the retryable ones.
constexpr ErrorCode kResumableErrors[] = {ErrorCode::kExceededTimeLimit,
                                          ErrorCode::kFailedToSatisfyReadPreference,
                                          ErrorCode::kReadConcernMajorityNotAvailableYet,
                                          ErrorCode::kStaleConfig,
                                          kStaleShardVersion,
                                          kStaleEpoch,
                                          kRetryChangeStream};

}  // namespace

Tail::Tail(Query& query)
    : Source("TAIL", std::move(query.source)),
      changes_(query.feed),
      feed_(changes_ != nullptr ? *changes_ : *query.tailed) {
  if (changes_ != nullptr) sent_ = changes_->position();
}

void Tail::start_reply(net::Duration patience) {
  const net::Deadline now = net::Clock::now();
  deadline_ = now + patience;
  search_deadline_ = std::max(deadline_, now + kMinSearchTime);
  reply_has_events_ = false;
}

bool Tail::fetch(std::size_t wanted) {
  fetched_.wanted = wanted;
  while (more_) {
    net::cooperate();
    more_ = input().next(fetched_);
    if (!fetched_.rows.empty() || !more_) break;
    if (changes_ != nullptr && feed_.is_drained()) sent_ = changes_->position();
    if (net::Clock::now() >= search_deadline_) return false;
    if (feed_.is_drained() && (reply_has_events_ || !feed_.wait(deadline_))) return false;
  }
  return true;
}

bool Tail::fill(query::Batch& batch) {
  // The rows stay in the arena of `fetched_`, and fetch() is not called until they have been sent.
  batch.rows.swap(fetched_.rows);
  return more_;
}

void Tail::note_sent(const query::Row& row) {
  if (changes_ != nullptr) sent_ = query::ResumeToken::from_bytes(row.sort_key);
  reply_has_events_ = true;
}

query::ResumeToken Tail::position(bool has_unsent_rows) const {
  return more_ || has_unsent_rows ? sent_ : changes_->position();
}

void check_change_stream(const Context& context, const Arguments& args) {
  if (context.transaction) {
    fail(ErrorCode::kOperationNotSupportedInTransaction,
         "$changeStream cannot run in a transaction");
  }
  if (args.document_or_empty("readConcern").has("level") &&
      context.read_concern.level != ReadConcern::Level::kMajority) {
    fail(ErrorCode::kInvalidOptions, "$changeStream takes only the read concern level majority");
  }
}

void label_stream_error(Context& context, const Error& error) {
  const ErrorCode code = error.code();
  if (is_retryable(code) || std::ranges::count(kResumableErrors, code) != 0) {
    context.reply_fields = {{"errorLabels", Array{"ResumableChangeStreamError"}}};
  } else if (code == ErrorCode::kChangeStreamFatalError ||
             code == ErrorCode::kChangeStreamHistoryLost) {
    context.reply_fields = {{"errorLabels", Array{"NonResumableChangeStreamError"}}};
  }
}

}  // namespace ostraca
