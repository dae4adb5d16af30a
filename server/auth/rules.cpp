#include "server/auth/rules.h"

#include <algorithm>

#include "server/auth/caller.h"
#include "server/auth/clearance.h"
#include "server/auth/pipeline_needs.h"
#include "server/commands/arguments_check.h"
#include "server/monitoring/monitoring.h"
#include "server/server.h"

namespace ostraca::auth::rules {
namespace {

using enum Action;

constexpr Resource kBalancerSettings = Resource::of("config", "settings");

bool bypasses_validation(const Arguments& args) {
  return args["bypassDocumentValidation"].truthy();
}

void require_writing(const Clearance& clearance, Action action, const Resource& target,
                     const Arguments& args) {
  clearance.require(action, target);
  if (bypasses_validation(args)) clearance.require(kBypassDocumentValidation, target);
}

void require_all(const Clearance& clearance, std::initializer_list<Action> actions,
                 const Resource& target) {
  for (const Action action : actions) clearance.require(action, target);
}

bool upserts(DocumentView statement) {
  return std::ranges::any_of(statement, [](const Element& field) {
    return field.name == "upsert" && field.value.truthy();
  });
}

// Whoever could read the view must be able to read what it would show. Others, such as a restore,
// may define any.
void require_for_view(const Clearance& clearance, const Arguments& args) {
  if (!clearance.may(kFind, subject_of(args))) return;
  const Value source = args["viewOn"];
  require_for_pipeline(clearance,
                       Resource::of(args.database(), source.is_string() ? source.as_string() : ""),
                       args["pipeline"]);
}

void require_on_cluster_or(const Clearance& clearance, Action action, const Resource& target) {
  if (!clearance.may(action, Resource::cluster())) clearance.require(action, target);
}

bool is_own_operation(const Context& context, Value id) {
  const std::string_view uid = Caller(context.caller).uid();
  bool is_own = false;
  context.server.monitoring().operations.for_each([&](const Operation& operation) {
    if (id.to_exact_long() == operation.id()) is_own = Caller(operation.caller).uid() == uid;
  });
  return is_own;
}

}  // namespace

void any_user(const Clearance&, const Arguments&) {}

void insert(const Clearance& clearance, const Arguments& args) {
  require_writing(clearance, kInsert, subject_of(args), args);
}

void update(const Clearance& clearance, const Arguments& args) {
  const Resource target = subject_of(args);
  require_writing(clearance, kUpdate, target, args);
  if (clearance.may(kInsert, target)) return;
  if (std::ranges::any_of(args.batch("updates"), upserts)) clearance.require(kInsert, target);
}

void find_and_modify(const Clearance& clearance, const Arguments& args) {
  const Resource target = subject_of(args);
  clearance.require(kFind, target);
  if (args["remove"].truthy()) return clearance.require(kRemove, target);
  require_writing(clearance, kUpdate, target, args);
  if (upserts(args.all())) clearance.require(kInsert, target);
}

void bulk_write(const Clearance& clearance, const Arguments& args) {
  const std::vector<DocumentView> collections = args.batch("nsInfo");
  const bool bypasses = bypasses_validation(args);
  for (const DocumentView operation : args.batch("ops")) {
    const std::string_view kind = operation.front().name;
    if (kind != "insert" && kind != "update" && kind != "delete") continue;
    const auto index = static_cast<std::size_t>(
        Fields(operation, "bulkWrite.ops").optional_count(kind).value_or(0));
    if (index >= collections.size()) continue;
    const Resource target =
        Resource::of_full_name(Fields(collections[index], "bulkWrite.nsInfo").string("ns"));
    if (kind == "delete") {
      clearance.require(kRemove, target);
      continue;
    }
    if (kind == "update") clearance.require(kUpdate, target);
    if (kind == "insert" || upserts(operation)) clearance.require(kInsert, target);
    if (bypasses) clearance.require(kBypassDocumentValidation, target);
  }
}

void aggregate(const Clearance& clearance, const Arguments& args) {
  require_for_pipeline(clearance, subject_of(args), args["pipeline"], bypasses_validation(args));
}

void explain(const Clearance& clearance, const Arguments& args) {
  const DocumentView explained = args.document("explain");
  for (const auto& [name, value] : explained) {
    if (name != "$db" || value.identical(args.database())) continue;
    fail(ErrorCode::kInvalidNamespace, "The explained command names another database");
  }
  const CommandTable::Row& row =
      require_command(clearance.context().server.commands(), explained.front().name);
  clearance.require(row.privilege, Arguments(explained, args.database()));
}

void file_md5(const Clearance& clearance, const Arguments& args) {
  const std::string chunks = fmt::format("{}.chunks", args.string_or("root", "fs"));
  clearance.require(kFind, Resource::of(args.database(), chunks));
}

void data_size(const Clearance& clearance, const Arguments& args) {
  clearance.require(kFind, Resource::of_full_name(args.string(args.name())));
}

void create(const Clearance& clearance, const Arguments& args) {
  const Resource target = subject_of(args);
  if (args["capped"].truthy()) clearance.require(kConvertToCapped, target);
  const bool is_view = args.has("viewOn");
  // An insert would make the collection too.
  if (is_view || !clearance.may(kInsert, target)) clearance.require(kCreateCollection, target);
  if (is_view) require_for_view(clearance, args);
}

void modify_collection(const Clearance& clearance, const Arguments& args) {
  clearance.require(kCollMod, subject_of(args));
  if (args.has("viewOn") != args.has("pipeline")) {
    fail(ErrorCode::kInvalidOptions, "Under access control, give viewOn and pipeline together");
  }
  if (args.has("viewOn")) require_for_view(clearance, args);
}

void rename(const Clearance& clearance, const Arguments& args) {
  const Resource from = Resource::of_full_name(args.string(args.name()));
  const Resource to = Resource::of_full_name(args.string("to"));
  if (args["dropTarget"].truthy()) clearance.require(kDropCollection, to);
  const bool is_plain =
      from.database == to.database && !from.is_system_collection() && !to.is_system_collection();
  const bool reveals = !clearance.may(kFind, from) && clearance.may(kFind, to);
  if (is_plain && !reveals && clearance.may(kRenameCollectionSameDB, Resource::of(to.database))) {
    return;
  }
  require_all(clearance, {kFind, kDropCollection}, from);
  require_all(clearance, {kInsert, kCreateIndex}, to);
}

void clone_as_capped(const Clearance& clearance, const Arguments& args) {
  clearance.require(kFind, subject_of(args));
  require_all(clearance, {kInsert, kCreateIndex, kConvertToCapped},
              Resource::of(args.database(), args.string("toCollection")));
}

void list_collections(const Clearance& clearance, const Arguments& args) {
  const bool own_names = args.flag("authorizedCollections") && args.flag("nameOnly");
  if (own_names && clearance.may_do_anything_in(args.database())) return;
  clearance.require(kListCollections, Resource::of(args.database()));
}

void validate_metadata(const Clearance& clearance, const Arguments& args) {
  clearance.require(kValidate, Resource::of(args.string_or("db", "")));
}

void compact(const Clearance& clearance, const Arguments& args) {
  require_on_cluster_or(clearance, kCompact, subject_of(args));
}

void list_snapshot(const Clearance& clearance, const Arguments&) {
  clearance.require(kAppendOplogNote, Resource::cluster());
  clearance.require(kListCollections, Resource::any_database());
}

void check_metadata(const Clearance& clearance, const Arguments& args) {
  const bool whole = args.database() == kAdminDatabase;
  require_on_cluster_or(clearance, kCheckMetadataConsistency,
                        whole ? Resource::cluster() : subject_of(args));
}

void profile(const Clearance& clearance, const Arguments& args) {
  const bool only_asks = args.subject().to_exact_long() == -1 && own_fields(args).empty();
  if (only_asks && clearance.may(kFind, Resource::of(args.database(), "system.profile"))) return;
  clearance.require(kEnableProfiler, Resource::of(args.database()));
}

void current_op(const Clearance& clearance, const Arguments& args) {
  if (!args["$ownOps"].truthy()) clearance.require(kInprog, Resource::cluster());
}

void kill_op(const Clearance& clearance, const Arguments& args) {
  if (clearance.may(kKillop, Resource::cluster())) return;
  if (!is_own_operation(clearance.context(), args["op"])) {
    clearance.require(kKillop, Resource::cluster());
  }
}

void read_balancer(const Clearance& clearance, const Arguments&) {
  clearance.require(kFind, kBalancerSettings);
}

void steer_balancer(const Clearance& clearance, const Arguments&) {
  clearance.require(kUpdate, kBalancerSettings);
}

}  // namespace ostraca::auth::rules
