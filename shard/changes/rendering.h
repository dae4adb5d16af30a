#pragma once

#include "server/commands/context.h"
#include "server/query/changes/spec.h"
#include "shard/transaction/events.h"

// Logged events, as the documents that clients get.
namespace ostraca::shard {

// What an event has from the write set that holds it.
struct EventSetting {
  query::ResumeToken token;
  std::optional<TransactionId> transaction;
  DocumentView lsid;          // Empty unless the transaction has a user.
  DocumentView new_document;  // Of an insert, an update or a replacement.
  DocumentView old_document;  // If the subject keeps images; or else, of a delete, its key.
};

bool is_shown(const LoggedEvent& event, const query::ChangeStreamSpec& spec);
// For an event that is shown.
bool invalidates(const LoggedEvent& event, const query::ChangeStreamSpec& spec);

// Throws Error(NoMatchingDocument) if the stream requires an image that was not kept.
void render_event(const LoggedEvent& event, const EventSetting& setting,
                  const query::ChangeStreamSpec& spec, Builder& out);
void render_invalidation(const query::ResumeToken& token, Builder& out);

}  // namespace ostraca::shard
