#include "configsvr/operation.h"

#include <algorithm>

#include "configsvr/placement.h"
#include "proto/fields.h"

namespace ostraca::configsvr {

cluster::ReplicaSetClient& Cluster::shard(std::string_view name) {
  return registry.add(catalog().require_shard(name));
}

std::string Operation::id() const {
  // No name of a collection has a dollar sign.
  return shards.empty() ? name : fmt::format("{}${}", name, shards.front());
}

Document Operation::encode() const {
  Builder out;
  out.add("_id", id()).add("name", name).add("kind", kind->name).add("details", details);
  out.add("fence", fence).add("shards", encode_names(shards));
  if (version) out.add("version", *version).add("prepared", prepared);
  if (failure) {
    failure->append_to(out.open_document("failure"));
    out.close();
  }
  return out.finish();
}

Operation Operation::decode(DocumentView stored, std::span<const OperationKind* const> kinds) {
  const Fields fields(stored, "operation");
  const std::string_view kind_name = fields.string("kind");
  const auto kind = std::ranges::find(kinds, kind_name, &OperationKind::name);
  if (kind == kinds.end()) fail(ErrorCode::kBadValue, "there is no operation {}", kind_name);
  Operation operation{.kind = *kind,
                      .name = std::string(fields.string("name")),
                      .details = Document(fields.document("details")),
                      .shards = decode_names(stored, "shards"),
                      .fence = fields.time("fence"),
                      .prepared = Document(fields.document_or_empty("prepared"))};
  if (fields.has("version")) operation.version = fields.time("version");
  if (fields.has("failure")) operation.failure = Error::from_reply(fields.document("failure"));
  return operation;
}

// sh.status() counts moves by the note and the errmsg.
Document Operation::changelog_entry() const {
  Builder out;
  out.add_all(details);
  out.add("note", failure ? "aborted" : "success");
  if (failure) out.add("errmsg", failure->what());
  return log_entry(kind->name, name, out.finish_view());
}

}  // namespace ostraca::configsvr
