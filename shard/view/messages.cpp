#include "shard/view/messages.h"

#include "proto/fields.h"

namespace ostraca::shard {

Document KeepRollups::Reply::encode() const {
  Builder out;
  out.open_array("specs");
  for (const Document& spec : specs) out.push(spec);
  return out.close().finish();
}

KeepRollups::Reply KeepRollups::Reply::decode(DocumentView reply) {
  Reply decoded;
  for (const DocumentView spec : Fields(reply, kName).documents("specs")) {
    decoded.specs.emplace_back(spec);
  }
  return decoded;
}

Document KeepRollups::encode() const {
  Builder out;
  out.add(kName, ns.full());
  if (specs) out.add_all(Reply{*specs}.encode());
  return out.add("$db", "admin").finish();
}

KeepRollups KeepRollups::decode(DocumentView command) {
  KeepRollups decoded{Namespace::parse(Fields(command, kName).string(kName))};
  if (command.has("specs")) decoded.specs = Reply::decode(command).specs;
  return decoded;
}

Document AwaitRollups::encode() const { return {{kName, ns.full()}, {"$db", "admin"}}; }

AwaitRollups AwaitRollups::decode(DocumentView command) {
  return {Namespace::parse(Fields(command, kName).string(kName))};
}

}  // namespace ostraca::shard
