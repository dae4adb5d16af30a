#include "server/auth/redaction.h"

#include <algorithm>

#include "server/auth/names.h"

namespace ostraca::auth {
namespace {

constexpr std::string_view kSecretFields[] = {"pwd", "payload", "speculativeAuthenticate"};
// What is written to these holds credentials. mongorestore fills the second.
constexpr std::string_view kUserCollections[] = {"system.users", "tempusers"};
constexpr std::string_view kWritingFields[] = {"documents", "updates", "update", "ops"};

bool is_user_collection(std::string_view name) {
  return std::ranges::count(kUserCollections, name) != 0;
}

bool may_write_users(const Arguments& args) {
  if (args.database() != kAdminDatabase) return false;
  if (args.name() != "bulkWrite") return is_user_collection(args.subject().bytes());
  const auto names_users = [](DocumentView entry) {
    const std::string_view name = entry["ns"].bytes();
    return name.starts_with("admin.") && is_user_collection(name.substr(name.find('.') + 1));
  };
  const auto in_sequence = [&](const wire::Sequence& sequence) {
    return sequence.name == "nsInfo" && std::ranges::any_of(sequence.documents, names_users);
  };
  const auto in_array = [&](const Element& entry) {
    return entry.value.is_document() && names_users(entry.value.as_document());
  };
  const Value listed = args["nsInfo"];
  return std::ranges::any_of(args.sequences(), in_sequence) ||
         (listed.is_array() && std::ranges::any_of(listed.as_document(), in_array));
}

}  // namespace

std::optional<Document> without_secrets(const Arguments& args) {
  const Value subject = args.subject();
  const std::optional<Document> explained =
      args.name() == "explain" && subject.is_document()
          ? without_secrets(Arguments(subject.as_document(), args.database()))
          : std::nullopt;
  const bool hides_writes = may_write_users(args);
  const auto is_secret = [&](const Element& field) {
    return std::ranges::count(kSecretFields, field.name) != 0 ||
           (hides_writes && std::ranges::count(kWritingFields, field.name) != 0);
  };
  if (!explained && !hides_writes && std::ranges::none_of(args.all(), is_secret)) {
    return std::nullopt;
  }
  Builder out;
  out.add(args.name(), explained ? Value(*explained) : subject);
  for (auto field = ++args.all().begin(); field != args.all().end(); ++field) {
    out.add(field->name, is_secret(*field) ? Value("xxx") : field->value);
  }
  return out.finish();
}

}  // namespace ostraca::auth
