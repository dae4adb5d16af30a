#include "server/commands/metadata_check.h"

#include <tuple>

#include "proto/limits.h"
#include "server/commands/query.h"
#include "server/query/match/filter.h"
#include "server/server.h"

namespace ostraca {
namespace {

constexpr ErrorCode kEmptyDatabaseName{28539};
constexpr ErrorCode kBadDatabaseName{13280};

bool asks_for_strict_api(const Arguments& args) {
  const Fields api(args.document("apiParameters"), "apiParameters");
  api.allow_only({"version", "strict", "deprecationErrors"});
  api.strict_bool("deprecationErrors");  // Version 1 deprecates nothing.
  const bool strict = api.strict_bool("strict");
  return api.string("version") == "1" && strict;
}

void check_names(const Arguments& args) {
  const std::string_view database = args.string_or("db", "admin");
  if (database.empty()) fail(kEmptyDatabaseName, "db cannot be empty");
  if (database.find_first_of(" /\\\"") != std::string_view::npos) {
    fail(kBadDatabaseName, "Invalid database name: '{}'", database);
  }
  require_valid_database_name(database);
  // No collection has a '$' in its name, but one may be asked for.
  const std::string_view collection = args.string_or("collection", "$");
  if (collection.find('$') == std::string_view::npos) std::ignore = Namespace(database, collection);
}

bool is_text_index(DocumentView spec) {
  for (const Element& field : Fields(spec, "index").document_or_empty("key")) {
    if (field.value.identical("text")) return true;
  }
  return false;
}

bool is_stable_index(DocumentView spec) { return !is_text_index(spec) && !spec["sparse"].truthy(); }

// Other errors are for whoever applies the options to find.
void require_stable_options(const Namespace& name, const Fields& options) {
  query::Environment environment{.ns = name};
  environment.strict_api = true;
  try {
    query::parse_filter(options.document_or_empty("validator"), environment);
    query::Pipeline::parse(options.array_or_empty("pipeline"), environment);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kAPIStrictError) throw;
  }
}

class MetadataCheck {
 public:
  explicit MetadataCheck(Context& context)
      : context_(context), data_(context.server.node().data()) {}

  void check_database(std::string_view database, Value only) {
    const Document command{{"listCollections", 1}, {"filter", Document{{"name", only}}}};
    for (const Document& entry : data_.list_collections(context_, Arguments(command, database))) {
      const Namespace name(database, entry["name"].as_string());
      check_options(name, Fields(entry["options"].as_document(), "options"));
      if (!entry["type"].identical("view")) check_indexes(name);
    }
  }

  Document finish() {
    return {{"apiVersionErrors", errors_.finish_array()},
            {"hasMoreErrors", has_more_ ? Value(true) : Value()}};
  }

 private:
  void check_options(const Namespace& name, const Fields& options) {
    try {
      require_stable_options(name, options);
    } catch (const Error& error) {
      report(name, error.what());
    }
  }

  void check_indexes(const Namespace& name) {
    const Document command{{"listIndexes", name.collection()}};
    std::vector<Document> specs;
    try {
      specs = data_.list_indexes(context_, Arguments(command, name.database()));
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kNamespaceNotFound) throw;
    }
    for (const Document& spec : specs) {
      if (is_stable_index(spec)) continue;
      // The reply has no other field for the index's name, so tools read it from here.
      report(name, fmt::format("The index with name {} is not allowed in API version 1.",
                               spec["name"].as_string()));
    }
  }

  void report(const Namespace& name, const std::string& message) {
    has_more_ = has_more_ || errors_.byte_size() + message.size() > kMaxDocumentBytes / 2;
    if (has_more_) return;
    errors_.push_document().add("ns", name.full());
    Error(ErrorCode::kAPIStrictError, message).append_to(errors_);
    errors_.close();
  }

  Context& context_;
  DataService& data_;
  Builder errors_;
  bool has_more_ = false;
};

}  // namespace

void require_stable_definition(const Arguments& args) {
  require_stable_options(args.collection(), args);
  for (const DocumentView spec : args.batch("indexes")) {
    if (is_text_index(spec))
      fail(ErrorCode::kAPIStrictError, "Text indexes are not in API version 1");
  }
}

Document check_metadata(Server& server, Context& context, const Arguments& args) {
  const bool strict = asks_for_strict_api(args);
  check_names(args);
  MetadataCheck check(context);
  if (!strict) return check.finish();
  const Value only = args.optional("collection", Type::kString);
  if (args.has("db")) {
    check.check_database(args.string("db"), only);
    return check.finish();
  }
  for (const Document& database : server.node().data().list_databases(context)) {
    check.check_database(database["name"].as_string(), only);
  }
  return check.finish();
}

}  // namespace ostraca
