#pragma once

#include <functional>
#include <map>
#include <span>
#include <string_view>

#include "proto/fields.h"
#include "proto/namespace.h"
#include "proto/wire.h"
#include "server/auth/action.h"

// A command is a row. The dispatcher reads the row to authorize, to reject unknown, missing or
// mistyped fields and to answer listCommands. It handles the generic fields (lsid...) once.
//
//   constexpr Field kFreezeFields[] = {{.name = "force", .type = FieldType::kFlag}};
//   Document run_freeze(Replica& replica, Context& context, const Arguments& args) { ... }
//   constexpr Command<Replica> kCommands[] = {
//       {.name = "replSetFreeze", .help = "...",
//        .privilege = {Action::kReplSetStateChange, Scope::kCluster},
//        .fields = kFreezeFields, .run = run_freeze}};
//   table.add(kCommands, replica);
namespace ostraca {

class Arguments;
class Context;
namespace auth {
class Clearance;
}

// A value of another type is a TypeMismatch. Null counts as absent, except for the strict types.
enum class FieldType {
  kAny,
  kString,
  kDocument,
  kArray,
  kNumber,
  kFlag,  // A boolean or a number.
  kBool,
  kUuid,
  kStrictBool,
  kStrictDocument,
  kStrictArray,
  kHint,    // A string or a document; anything else, even null, is FailedToParse.
  kUpdate,  // A document or an array of them; otherwise as kHint.
};

// Whether a client that sends apiStrict may use it.
enum class Api { kUnstable, kVersion1 };

struct Field {
  std::string_view name;
  FieldType type = FieldType::kAny;
  bool required = false;
  Api api = Api::kVersion1;
};

// For a command that takes whatever it is given, as hello must.
inline constexpr Field kAnyFields[] = {{.name = "*"}};

// What a command works on, and so the resource on which its caller needs the action.
enum class Scope : std::uint8_t {
  kCollection,  // The one that the first field names.
  kDatabase,
  kProcess,   // The resource "cluster", from any database.
  kCluster,   // The same, only from admin.
  kNamespace  // Only from admin: the first field is "database.collection", or a database.
};

struct Privilege {
  // Demands of the clearance what the arguments call for. See server/auth/rules.h.
  using Rule = void (*)(const auth::Clearance&, const Arguments&);

  // With a rule, the action says only what kind of command this is.
  constexpr Privilege(Action action, Scope scope, Rule rule = nullptr)
      : action(action), scope(scope), purpose(purpose_of(action)), rule(rule) {}

  constexpr bool is_admin_only() const { return scope >= Scope::kCluster; }

  Action action;
  Scope scope;
  Purpose purpose;
  Rule rule;
};

// What a member checks before the command, and waits for after it.
enum class Access {
  kNone,           // Runs in any state.
  kRead,           // Needs the primary, or a secondary if the read preference allows one.
  kWrite,          // Needs the primary; waits for commit and the write concern at its end.
  kRetryableWrite  // The same, and accepts a txnNumber.
};

// A command as it arrived. It refers to the request's bytes, which last until the handler returns.
class Arguments : public Fields {
 public:
  Arguments(DocumentView body, std::string_view database,
            std::span<const wire::Sequence> sequences = {})
      : Fields(body, body.front().name), database_(database), sequences_(sequences) {}

  std::string_view name() const { return all().front().name; }
  Value subject() const { return all().front().value; }  // The value of the first field.
  std::string_view database() const { return database_; }
  // The subject as a collection of this database, or as "database.collection".
  Namespace collection() const;
  Namespace full_namespace() const;

  std::span<const wire::Sequence> sequences() const { return sequences_; }
  // An array of documents, whether it came in the body or as a sequence.
  std::vector<DocumentView> batch(std::string_view name) const;

 private:
  std::string_view database_;
  std::span<const wire::Sequence> sequences_;
};

// `Service` is what a family of commands works on. A handler returns the reply without "ok",
// $clusterTime and operationTime, or throws Error. It runs in a fiber on a request loop.
template <class Service>
struct Command {
  std::string_view name;
  std::string_view help;
  Privilege privilege;
  Access access = Access::kNone;
  std::span<const Field> fields;  // Besides the first one and the generic ones.
  Document (*run)(Service&, Context&, const Arguments&);
  Api api = Api::kUnstable;
};

// How statistics and the profiler class a command.
enum class Traffic { kQuery, kGetMore, kInsert, kUpdate, kRemove, kCommand };

// Filled before the server starts; read-only after that.
class CommandTable {
 public:
  struct Row {
    std::string_view name;
    std::string_view help;
    Privilege privilege;
    Access access;
    std::span<const Field> fields;
    std::function<Document(Context&, const Arguments&)> run;
    Api api = Api::kUnstable;
    Traffic traffic = Traffic::kCommand;  // Set by add().
  };

  template <class Service, std::size_t kCount>
  void add(const Command<Service> (&commands)[kCount], std::type_identity_t<Service>& service) {
    for (const Command<Service>& command : commands) {
      add({command.name, command.help, command.privilege, command.access, command.fields,
           [&service, run = command.run](Context& context, const Arguments& args) {
             return run(service, context, args);
           },
           command.api});
    }
  }
  void add(Row row);  // The name must be new.

  const Row* find(std::string_view name) const;
  const std::map<std::string_view, Row>& rows() const { return rows_; }

 private:
  std::map<std::string_view, Row> rows_;
};

}  // namespace ostraca
