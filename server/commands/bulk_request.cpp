#include "server/commands/bulk_request.h"

#include <algorithm>

#include "server/commands/arguments_check.h"

namespace ostraca {
namespace {

constexpr Field kCollectionFields[] = {{"ns", FieldType::kString, true},
                                       {"collectionUUID", FieldType::kUuid}};
constexpr Field kInsertFields[] = {{"insert", FieldType::kNumber, true},
                                   {"document", FieldType::kDocument, true}};
constexpr Field kUpdateFields[] = {
    {"update", FieldType::kNumber, true},
    {"filter", FieldType::kDocument, true},
    {"updateMods", FieldType::kUpdate, true},
    {"multi", FieldType::kBool},
    {"upsert", FieldType::kBool},
    {"arrayFilters", FieldType::kArray},
    {"constants", FieldType::kDocument},
    {"sort", FieldType::kDocument},
    {"hint", FieldType::kHint},
    {"collation", FieldType::kDocument},
};
constexpr Field kDeleteFields[] = {
    {"delete", FieldType::kNumber, true}, {"filter", FieldType::kDocument, true},
    {"multi", FieldType::kBool},          {"hint", FieldType::kHint},
    {"collation", FieldType::kDocument},
};

Document update_statement(const Fields& operation) {
  operation.documents("arrayFilters");
  return {{"q", operation["filter"]},
          {"u", operation["updateMods"]},
          {"multi", operation["multi"]},
          {"upsert", operation["upsert"]},
          {"arrayFilters", operation["arrayFilters"]},
          {"c", operation["constants"]},
          {"sort", operation["sort"]},
          {"hint", operation["hint"]},
          {"collation", operation["collation"]}};
}

Document delete_statement(const Fields& operation) {
  return {{"q", operation["filter"]},
          {"limit", operation.flag("multi") ? 0 : 1},
          {"hint", operation["hint"]},
          {"collation", operation["collation"]}};
}

struct OperationForm {
  std::string_view name;  // Of the operation's first field, and of its command.
  WriteKind kind;
  std::string_view batch_name;
  std::span<const Field> fields;
  Document (*statement)(const Fields& operation);  // Null if the document is the statement.
};

constexpr OperationForm kForms[] = {
    {"insert", WriteKind::kInsert, "documents", kInsertFields, nullptr},
    {"update", WriteKind::kUpdate, "updates", kUpdateFields, update_statement},
    {"delete", WriteKind::kDelete, "deletes", kDeleteFields, delete_statement},
};

constexpr std::string_view kUnsharedFields[] = {"bulkWrite", "ops",        "nsInfo",
                                                "cursor",    "errorsOnly", "$db"};

}  // namespace

BulkRequest::BulkRequest(const Arguments& args) : args_(args), collections_(args.batch("nsInfo")) {
  for (const DocumentView entry : collections_) {
    const Fields fields(entry, "bulkWrite.nsInfo");
    check_fields(fields, kCollectionFields);
    names_.push_back(Namespace::parse(fields.string("ns")));
  }
  const std::vector<DocumentView> operations = args.batch("ops");
  require_batch_size(operations.size());
  for (std::size_t index = 0; index < operations.size(); ++index) {
    add_operation(index, operations[index]);
  }
}

void BulkRequest::add_operation(std::size_t index, DocumentView operation) {
  const Fields fields(operation, "bulkWrite.ops");
  const auto* form = std::ranges::find(kForms, operation.front().name, &OperationForm::name);
  if (form == std::end(kForms)) fields.fail_unknown(operation.front().name);
  check_fields(fields, form->fields);
  const auto collection = static_cast<std::size_t>(fields.optional_count(form->name).value_or(0));
  if (collection >= names_.size()) {
    fail(ErrorCode::kBadValue, "Operation {} names an entry that nsInfo does not have", index);
  }
  if (runs_.empty() || runs_.back().kind != form->kind || runs_.back().collection != collection) {
    runs_.push_back({form->kind, collection, index, {.name = form->batch_name}});
  }
  runs_.back().batch.documents.push_back(
      form->statement == nullptr ? fields.document("document")
                                 : statements_.emplace_back(form->statement(fields)).view());
}

Document BulkRequest::command(const Run& run) const {
  const OperationForm& form = *std::ranges::find(kForms, run.kind, &OperationForm::kind);
  Builder out;
  out.add(form.name, collection(run).collection());
  for (const auto& [name, value] : args_.all()) {
    const bool meaningless = (name == "let" && run.kind == WriteKind::kInsert) ||
                             (name == "bypassEmptyTsReplacement" && run.kind == WriteKind::kDelete);
    if (!meaningless && std::ranges::count(kUnsharedFields, name) == 0) out.add(name, value);
  }
  out.add("collectionUUID", collections_[run.collection]["collectionUUID"]);
  return out.add("$db", collection(run).database()).finish();
}

}  // namespace ostraca
