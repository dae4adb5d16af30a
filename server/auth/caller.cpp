#include "server/auth/caller.h"

#include <xxhash.h>

#include <cstring>

#include "proto/digest.h"
#include "proto/fields.h"
#include "server/net/task_tag.h"

namespace ostraca::auth {
namespace {

// The other ten bytes tell one user's sessions apart.
constexpr std::size_t kOwnerBytes = 6;

}  // namespace

Document Caller::describe(const Name& user, std::span<const Name> roles) {
  Builder out;
  out.add("uid", Binary{uid_of(user)}).add_all(user.encode(Kind::kUser)).open_array("roles");
  for (const Name& role : roles) {
    out.push_document().add("_id", role.id()).add_all(role.encode(Kind::kRole)).close();
  }
  return out.close().finish();
}

Caller Caller::current() {
  const std::string_view bytes = net::TaskTag::current();
  return Caller(bytes.empty() ? DocumentView() : DocumentView(bytes.data()));
}

std::string_view Caller::uid() const { return description_.front().value.bytes(); }

Name Caller::name() const { return Name::parse(Kind::kUser, description_, {}); }

DocumentView Caller::roles() const {
  return Fields(description_, "caller").array_or_empty("roles");
}

Document Caller::label_session(Value lsid) const {
  const Value id = lsid.is_document() ? lsid.as_document()["id"] : Value();
  return {{"_id", Document{{"id", id}, {"uid", Binary{is_nobody() ? anonymous_uid() : uid()}}}},
          {"user", is_nobody() ? Value() : Value(name().text())}};
}

std::string_view anonymous_uid() {
  static const std::string uid = Digest(Digest::Kind::kSha256).finish();
  return uid;
}

std::string uid_of(const Name& user) {
  std::string text = user.text();
  // Or "a" of "b@c" would be "a@b" of "c". No name holds a null character.
  if (user.database.find('@') != std::string::npos) text += '\0' + user.database;
  return Digest(Digest::Kind::kSha256).add(text).finish();
}

std::vector<std::string> uids_of(std::span<const DocumentView> users) {
  std::vector<std::string> uids;
  for (const DocumentView user : users) {
    const Fields fields(user, "user");
    uids.push_back(uid_of({std::string(fields.string("db")), std::string(fields.string("user"))}));
  }
  return uids;
}

Uuid scope_session(const Uuid& id, std::string_view uid) {
  if (uid.size() < kOwnerBytes || owns_session(uid, id)) return id;
  const XXH128_hash_t mixed = XXH3_128bits(id.bytes.data(), id.bytes.size());
  Uuid scoped;
  std::memcpy(scoped.bytes.data(), &mixed, sizeof mixed);
  uid.copy(scoped.bytes.data(), kOwnerBytes);
  return scoped;
}

bool owns_session(std::string_view uid, const Uuid& scoped) {
  return uid.starts_with(std::string_view(scoped.bytes.data(), kOwnerBytes));
}

}  // namespace ostraca::auth
