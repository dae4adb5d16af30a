#include "server/commands/write_request.h"

#include "proto/all_but.h"
#include "proto/limits.h"
#include "server/commands/arguments_check.h"
#include "server/commands/query.h"

namespace ostraca {
namespace {

// Past this, further write errors lose their messages, so that the reply stays within its limit.
constexpr std::size_t kMaxErrorTextBytes = std::size_t{1} << 20;

constexpr Field kUpdateFields[] = {
    {"q", FieldType::kDocument, true},   {"u", FieldType::kUpdate, true},
    {"upsert", FieldType::kBool},        {"multi", FieldType::kBool},
    {"arrayFilters", FieldType::kArray}, {"hint", FieldType::kHint},
    {"collation", FieldType::kDocument}, {"c", FieldType::kDocument},
    {"sort", FieldType::kDocument},      {"upsertSupplied", FieldType::kBool},
};
constexpr Field kDeleteFields[] = {
    {"q", FieldType::kDocument, true},
    {"limit"},
    {"hint", FieldType::kHint},
    {"collation", FieldType::kDocument},
};

DocumentView array_filters(const Fields& fields) {
  const DocumentView filters = fields.array_or_empty("arrayFilters");
  if (!filters.empty()) fields.documents("arrayFilters");
  return filters;
}

WriteStatement parse_update(DocumentView entry) {
  const Fields fields(entry, "update.updates");
  check_fields(fields, kUpdateFields);
  return {.filter = fields.document("q"),
          .update = fields["u"],
          .array_filters = array_filters(fields),
          .constants = fields.optional("c", Type::kDocument),
          .sort = fields.document_or_empty("sort"),
          .collation = fields.document_or_empty("collation"),
          .hint = fields["hint"],
          .multi = fields.flag("multi"),
          .upsert = fields.flag("upsert"),
          .upserts_supplied = fields.flag("upsertSupplied")};
}

WriteStatement parse_delete(DocumentView entry) {
  const Fields fields(entry, "delete.deletes");
  check_fields(fields, kDeleteFields);
  // MongoDB reads any other type as 0, and so deletes every match.
  const Value given = fields.required("limit");
  const std::optional<std::int64_t> limit = given.is_number() ? given.to_exact_long() : 0;
  if (limit != 0 && limit != 1) {
    fail(ErrorCode::kFailedToParse, "The limit field in delete objects must be 0 or 1");
  }
  return {.filter = fields.document("q"),
          .collation = fields.document_or_empty("collation"),
          .hint = fields["hint"],
          .multi = limit == 0};
}

void parse_batch(const Arguments& args, WriteRequest& request, WriteKind kind,
                 std::string_view batch_name, WriteStatement (*parse_statement)(DocumentView)) {
  request.kind = kind;
  request.batch_name = batch_name;
  request.batch = args.batch(batch_name);
  require_batch_size(request.batch.size());
  if (parse_statement == nullptr) return;
  request.statements.reserve(request.batch.size());
  for (const DocumentView entry : request.batch) {
    request.statements.push_back(parse_statement(entry));
  }
}

void parse_find_and_modify(const Arguments& args, WriteRequest& request) {
  const bool removes = args.flag("remove");
  if (removes == args.has("update")) {
    fail(ErrorCode::kFailedToParse, "Exactly one of an update and remove=true must be specified");
  }
  if (removes && (args.flag("upsert") || args.flag("new") || args.has("arrayFilters"))) {
    fail(ErrorCode::kFailedToParse, "remove=true does not go with upsert, new or arrayFilters");
  }
  request.kind = removes ? WriteKind::kDelete : WriteKind::kUpdate;
  request.returning = args.flag("new") ? WriteRequest::Returning::kNewDocument
                                       : WriteRequest::Returning::kOldDocument;
  request.projection = args.document_or_empty("fields");
  request.statements.push_back({.filter = args.document_or_empty("query"),
                                .update = args["update"],
                                .array_filters = array_filters(args),
                                .sort = args.document_or_empty("sort"),
                                .collation = args.document_or_empty("collation"),
                                .hint = args["hint"],
                                .upsert = args.flag("upsert")});
}

bool is_find_and_modify(const WriteRequest& request) {
  return request.returning != WriteRequest::Returning::kNothing;
}

void encode_found(const WriteResult& result, const WriteRequest& request, Builder& out) {
  if (!result.failures.empty()) throw Error(result.failures.front().error);
  out.open_document("lastErrorObject").add("n", Value::narrowest(result.count));
  if (request.kind == WriteKind::kUpdate) {
    out.add("updatedExisting", result.count != 0 && result.upserts.empty());
  }
  if (!result.upserts.empty()) out.add("upserted", result.upserts.front().id);
  out.close().add("value", result.document ? Value(*result.document) : Value::null());
}

void encode_failures(const std::vector<WriteResult::Failure>& failures, Builder& out) {
  const std::size_t start = out.byte_size();
  out.open_array("writeErrors");
  for (const auto& [index, error] : failures) {
    out.push_document().add("index", static_cast<int>(index));
    out.add("code", static_cast<int>(error.code()));
    if (out.byte_size() - start < kMaxErrorTextBytes) {
      out.add("errmsg", error.what()).add_all(error.details());
    } else {
      out.add("errmsg", "");
    }
    out.close();
  }
  out.close();
}

void encode_counts(const WriteResult& result, const WriteRequest& request, Builder& out) {
  out.add("n", Value::narrowest(result.count));
  if (!result.upserts.empty()) {
    out.open_array("upserted");
    for (const auto& [index, id] : result.upserts) {
      out.push(Document{{"index", static_cast<int>(index)}, {"_id", id}});
    }
    out.close();
  }
  if (!result.failures.empty()) encode_failures(result.failures, out);
  if (request.kind == WriteKind::kUpdate) out.add("nModified", Value::narrowest(result.modified));
}

std::size_t index_field(DocumentView entry) {
  return static_cast<std::size_t>(Fields(entry, "reply").integer("index"));
}

Error read_failure(DocumentView entry) { return Error::from_reply(all_but(entry, "index")); }

}  // namespace

WriteRequest WriteRequest::parse(const Arguments& args) {
  WriteRequest request{.collection = args.collection(),
                       .ordered = args.flag("ordered", true),
                       .keep_empty_timestamps = args.flag("bypassEmptyTsReplacement"),
                       .bypass_validation = args.flag("bypassDocumentValidation"),
                       .variables = args.document_or_empty("let")};
  if (args.has("collectionUUID")) request.collection_uuid = args.uuid("collectionUUID");
  if (args.name() == "insert") {
    parse_batch(args, request, WriteKind::kInsert, "documents", nullptr);
  } else if (args.name() == "update") {
    parse_batch(args, request, WriteKind::kUpdate, "updates", parse_update);
  } else if (args.name() == "delete") {
    parse_batch(args, request, WriteKind::kDelete, "deletes", parse_delete);
  } else {
    parse_find_and_modify(args, request);
  }
  return request;
}

Document WriteResult::encode(const WriteRequest& request) const {
  Builder out;
  (is_find_and_modify(request) ? encode_found : encode_counts)(*this, request, out);
  if (!items.empty()) {
    out.add("items",
            Binary{{reinterpret_cast<const char*>(items.data()), items.size() * sizeof(Item)}});
  }
  if (moved) out.add("moved", *moved);
  if (probe) out.add("probe", static_cast<int>(*probe)).add("sortKey", Binary{probe_sort_key});
  return out.finish();
}

WriteResult WriteResult::decode(const WriteRequest& request, DocumentView reply) {
  const Fields fields(reply, "reply");
  WriteResult result;
  if (fields.has("moved")) result.moved.emplace(fields.document("moved"));
  if (fields.has("probe")) {
    result.probe = static_cast<Probe>(fields.integer("probe"));
    result.probe_sort_key = fields.required("sortKey", Type::kBinary).bytes();
  }
  if (is_find_and_modify(request)) {
    const Fields summary(fields.document("lastErrorObject"), "lastErrorObject");
    result.count = summary.integer("n");
    if (const Value id = summary["upserted"]; !id.is_missing()) {
      result.upserts.push_back({0, OwnedValue(id)});
    }
    if (fields.has("value")) result.document.emplace(fields.document("value"));
    return result;
  }
  result.count = fields.integer("n");
  result.modified = fields.optional_integer("nModified").value_or(0);
  std::string_view items = fields.optional("items", Type::kBinary).bytes();
  for (; items.size() >= sizeof(Item); items.remove_prefix(sizeof(Item))) {
    result.items.push_back(load<Item>(items.data()));
  }
  for (const DocumentView entry : fields.documents("upserted")) {
    result.upserts.push_back({index_field(entry), OwnedValue(entry["_id"])});
  }
  for (const DocumentView entry : fields.documents("writeErrors")) {
    result.failures.push_back({index_field(entry), read_failure(entry)});
  }
  return result;
}

void require_batch_size(std::size_t statements) {
  if (statements != 0 && statements <= kMaxWriteBatchSize) return;
  fail(ErrorCode::kInvalidLength, "Write batch sizes must be between 1 and {}. Got {} operations.",
       kMaxWriteBatchSize, statements);
}

ClusterTime write_time(const Context& context, const WriteRequest& request) {
  return request.now ? *request.now : command_time(context);
}

Document with_generated_id(DocumentView document) {
  constexpr std::size_t kIdElementBytes = 17;
  Builder out;
  out.reserve(document.byte_size() + kIdElementBytes);
  return out.add("_id", ObjectId::generate()).add_all(document).finish();
}

}  // namespace ostraca
