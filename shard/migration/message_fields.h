#pragma once

#include "proto/error.h"
#include "proto/fields.h"
#include "proto/namespace.h"
#include "server/cluster/key_ranges.h"

// What the encoders and the decoders of this folder's messages share.
namespace ostraca::shard {

inline Builder start_request(std::string_view name, Value subject) {
  Builder out;
  out.add(name, subject).add("$db", "admin");
  return out;
}

inline Builder start_request(std::string_view name, const Namespace& ns) {
  return start_request(name, ns.full());
}

inline Builder start_request(std::string_view name, const Namespace& ns,
                             const cluster::KeyRange& range) {
  Builder out = start_request(name, ns);
  out.add("min", Binary{range.min}).add("max", Binary{range.max});
  return out;
}

// Reads a request, a reply or a part of one.
class MessageFields : public Fields {
 public:
  MessageFields(DocumentView message, std::string_view name) : Fields(message, name), name_(name) {}

  // Each is a request's subject.
  Namespace ns() const { return Namespace::parse(string(name_)); }
  std::string database() const {
    require_valid_database_name(string(name_));
    return std::string(string(name_));
  }

  std::string_view binary(std::string_view name) const {
    return required(name, Type::kBinary).bytes();
  }
  cluster::KeyRange range() const {
    return {std::string(binary("min")), std::string(binary("max"))};
  }
  std::vector<Document> owned_documents(std::string_view name) const {
    const std::vector<DocumentView> views = documents(name);
    return {views.begin(), views.end()};
  }
  std::vector<std::string> owned_strings(std::string_view name) const {
    const std::vector<std::string_view> views = strings(name);
    return {views.begin(), views.end()};
  }

  template <class Enum>
  Enum choice(std::string_view name, Enum last) const {
    const std::int64_t number = integer(name);
    if (number < 0 || number > static_cast<std::int64_t>(last)) {
      fail(ErrorCode::kProtocolError, "{} has no {} {}", name_, name, number);
    }
    return static_cast<Enum>(number);
  }

 private:
  std::string_view name_;
};

}  // namespace ostraca::shard
