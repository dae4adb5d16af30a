#include "server/commands/rename_request.h"

#include "proto/error.h"

namespace ostraca {
namespace {

Uuid uuid_in(const Fields& command, std::string_view field) {
  const Value value = command.required(field, Type::kBinary);
  if (!value.is_uuid()) fail(ErrorCode::kInvalidUUID, "{} is not a UUID", field);
  return value.as_uuid();
}

Namespace renamable(std::string_view full) {
  const auto refuse = [full](std::string_view why) {
    fail(ErrorCode::kIllegalOperation, "Cannot rename from or to {}: {}", full, why);
  };
  if (full.find('$') != std::string_view::npos) refuse("it has a '$'");
  Namespace name = Namespace::parse(full);
  if (name.collection().starts_with("system.") || full.starts_with("local.oplog.")) {
    refuse("it is a system collection");
  }
  try {
    name.require_creatable();
  } catch (const Error& error) {
    refuse(error.what());
  }
  return name;
}

}  // namespace

RenameRequest RenameRequest::parse(DocumentView command) {
  const Fields fields(command, "renameCollection");
  RenameRequest request{.from = renamable(fields.string("renameCollection")),
                        .to = renamable(fields.string("to")),
                        .source_uuid = expected_uuid(fields)};
  const Value drop = fields["dropTarget"];
  if (drop.type() == Type::kBinary) {
    request.target_uuid = uuid_in(fields, "dropTarget");
  } else if (!drop.is_missing() && drop.type() != Type::kBool) {
    fields.fail_type("dropTarget", drop, "[bool, binData]");
  }
  request.drop_target = drop.truthy();
  if (request.from == request.to) {
    fail(ErrorCode::kIllegalOperation, "Cannot rename {} to itself", request.from.full());
  }
  if (request.from.database() != request.to.database() &&
      (request.source_uuid || request.target_uuid)) {
    fail(ErrorCode::kInvalidOptions, "A rename to another database takes no UUIDs");
  }
  return request;
}

Document RenameRequest::encode() const {
  return {{"renameCollection", from.full()},
          {"to", to.full()},
          {"dropTarget", target_uuid ? Value(*target_uuid) : Value(drop_target)},
          {"collectionUUID", source_uuid ? Value(*source_uuid) : Value()}};
}

std::optional<Uuid> expected_uuid(const Fields& command) {
  if (!command.has("collectionUUID")) return std::nullopt;
  return uuid_in(command, "collectionUUID");
}

void fail_uuid_mismatch(const Namespace& name, const Uuid& expected, Value holder) {
  throw Error(kCollectionUuidMismatch, fmt::format("{} does not have that UUID", name.full()),
              Document{{"db", name.database()},
                       {"collectionUUID", expected},
                       {"expectedCollection", name.collection()},
                       {"actualCollection", holder}});
}

void require_uuid(const Namespace& name, std::optional<Uuid> expected, std::optional<Uuid> actual) {
  if (expected && expected != actual) fail_uuid_mismatch(name, *expected, Value::null());
}

}  // namespace ostraca
