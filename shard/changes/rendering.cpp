#include "shard/changes/rendering.h"

#include "server/auth/caller.h"
#include "server/clock.h"
#include "server/query/update/edits.h"

namespace ostraca::shard {
namespace {

using query::ChangeStreamSpec;
using Image = ChangeStreamSpec::Image;

struct EventType {
  std::string_view name;
  bool is_expanded = false;  // Shown only with showExpandedEvents.
};

// In the order of EventKind.
constexpr EventType kEventTypes[] = {{},
                                     {"insert"},
                                     {"update"},
                                     {"replace"},
                                     {"delete"},
                                     {"create", true},
                                     {"createIndexes", true},
                                     {"dropIndexes", true},
                                     {"modify", true},
                                     {"shardCollection", true},
                                     {"refineCollectionShardKey", true},
                                     {"reshardCollection", true},
                                     {"drop"},
                                     {"dropDatabase"},
                                     {"rename"}};

const EventType& type_of(const LoggedEvent& event) {
  return kEventTypes[static_cast<std::size_t>(event.kind)];
}

bool is_of_view(const LoggedEvent& event) {
  return event.subject.uuid == Uuid() && event.kind != EventKind::kDropDatabase;
}

std::string new_name(const LoggedEvent& rename) {
  const DocumentView to = rename.document["to"].as_document();
  return fmt::format("{}.{}", to["db"].as_string(), to["coll"].as_string());
}

void add_heading(const query::ResumeToken& token, std::string_view type, Builder& out) {
  out.add("_id", token.encode()).add("operationType", type).add("clusterTime", token.time());
  out.add("wallTime", ClusterClock::to_date(token.time()));
}

void add_namespace(std::string_view name, Builder& out) {
  const std::size_t dot = name.find('.');
  out.open_document("ns").add("db", name.substr(0, dot));
  if (dot != std::string_view::npos) out.add("coll", name.substr(dot + 1));
  out.close();
}

Value image(Image mode, const LoggedEvent& event, DocumentView kept, std::string_view which) {
  if (mode == Image::kOff) return {};
  if (event.subject.keeps_images) return kept;
  if (mode != Image::kRequired) return Value::null();
  fail(ErrorCode::kNoMatchingDocument,
       "Change stream was configured to require a {0}, but the {0} was not found: {1} did not have "
       "changeStreamPreAndPostImages enabled",
       which, event.subject.name);
}

// For updateLookup, a later stage puts the document in the place of its collection's uuid.
Value post_image(const LoggedEvent& event, DocumentView after, const ChangeStreamSpec& spec) {
  if (spec.post_image != Image::kLookup) return image(spec.post_image, event, after, "post-image");
  return spec.matches_uuid ? Value(event.subject.uuid) : Value::null();
}

void add_document_fields(const LoggedEvent& event, DocumentView before, DocumentView after,
                         const ChangeStreamSpec& spec, Builder& out) {
  const bool is_update = event.kind == EventKind::kUpdate;
  const bool is_delete = event.kind == EventKind::kDelete;
  if (!is_delete) {
    out.add("fullDocument", is_update ? post_image(event, after, spec) : Value(after));
  }
  add_namespace(event.subject.name, out);
  out.open_document("documentKey");
  if (is_delete && !event.subject.keeps_images) {
    out.add_all(before);
  } else {
    add_document_key(is_delete ? before : after, event.subject.shard_key, out);
  }
  out.close();
  if (is_update) {
    const DocumentView edited = event.new_document.empty() ? after : event.new_document;
    query::describe_edits(event.edits, edited, spec.expanded,
                          out.open_document("updateDescription"));
    out.close();
  }
  if (event.kind != EventKind::kInsert) {
    out.add("fullDocumentBeforeChange", image(spec.pre_image, event, before, "pre-image"));
  }
}

}  // namespace

bool is_shown(const LoggedEvent& event, const ChangeStreamSpec& spec) {
  if (!spec.expanded && type_of(event).is_expanded) return false;
  if (is_of_view(event) && !(spec.expanded && spec.collection.empty())) return false;
  return spec.watches(event.subject.name) ||
         (event.kind == EventKind::kRename && spec.watches(new_name(event)));
}

bool invalidates(const LoggedEvent& event, const ChangeStreamSpec& spec) {
  if (spec.database.empty()) return false;
  if (spec.collection.empty()) return event.kind == EventKind::kDropDatabase;
  return event.kind == EventKind::kDrop || event.kind == EventKind::kRename;
}

void render_event(const LoggedEvent& event, const EventSetting& setting,
                  const ChangeStreamSpec& spec, Builder& out) {
  add_heading(setting.token, type_of(event).name, out);
  if (spec.expanded && event.subject.uuid != Uuid()) {
    out.add("collectionUUID", event.subject.uuid);
  }
  if (const std::optional<TransactionId>& transaction = setting.transaction) {
    out.add("txnNumber", static_cast<std::int64_t>(transaction->number));
    const Document anonymous{{"id", transaction->session}, {"uid", Binary{auth::anonymous_uid()}}};
    out.add("lsid", setting.lsid.empty() ? anonymous.view() : setting.lsid);
  }
  if (event.kind <= EventKind::kDelete) {
    return add_document_fields(event, setting.old_document, setting.new_document, spec, out);
  }
  add_namespace(event.subject.name, out);
  if (event.kind != EventKind::kRename) {
    out.add_all(event.document);
    return;
  }
  out.add("to", event.document["to"]);
  if (spec.expanded) out.add("operationDescription", event.document);
}

void render_invalidation(const query::ResumeToken& token, Builder& out) {
  add_heading(token, "invalidate", out);
}

}  // namespace ostraca::shard
