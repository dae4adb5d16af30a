// What nodes say to each other in commands, and what anyone may say before logging in.

#include <algorithm>
#include <string>
#include <vector>

#include "proto/error.h"
#include "proto/fields.h"
#include "server/auth/scram.h"
#include "server/cluster/config_messages.h"
#include "server/cluster/key_hold_message.h"
#include "server/cluster/survey_messages.h"
#include "server/cluster/transaction_messages.h"
#include "server/monitoring/node_report.h"
#include "shard/migration/copy_messages.h"
#include "shard/migration/load_messages.h"
#include "shard/migration/messages.h"
#include "shard/replication/greeting.h"
#include "shard/replication/set_config.h"
#include "shard/transaction/ledger.h"
#include "shard/view/messages.h"
#include "tests/fuzz/target.h"

namespace ostraca::fuzz {
namespace {

using namespace cluster;
using namespace shard;

struct MessageKind {
  Document example;
  Document (*recode)(DocumentView);
};

template <class Message>
MessageKind kind_of(const Message& example) {
  return {example.encode(), [](DocumentView bytes) { return Message::decode(bytes).encode(); }};
}

std::vector<MessageKind> make_message_kinds() {
  using replication::Greeting;
  using replication::SetConfig;
  const Namespace ns("db", "c");
  const Document key{{"k", 1}};
  const KeyRange range{"a", "b"};
  const KeyRanges ranges(range);
  const ShardEntry shard{"s", "rs/a:1", false, {"zone"}};
  const Definition definition{.indexes = {Document{{"key", key}, {"name", "k"}}}, .rollups = {key}};
  const CollectionEntry collection{.ns = ns, .key = key, .shard_versions = {{"s"}}};
  const SetCollectionPlacement placement{ns, {}, key, false, ranges, definition, {{"k"}}};
  const Share share{.ns = ns, .key = key, .ranges = ranges};
  const Document member{{"_id", 0}, {"host", "a:1"}, {"tags", Document{{"dc", "x"}}}};
  const Document modes{{"getLastErrorModes", Document{{"wide", Document{{"dc", 1}}}}}};
  const SetConfig config =
      SetConfig::parse(Document{{"_id", "rs"}, {"members", Array{member}}, {"settings", modes}});
  return {
      {config.to_document(1), [](auto bytes) { return SetConfig::parse(bytes).to_document(1); }},
      {Greeting().to_command("_"),
       [](auto bytes) { return Greeting::decode(bytes).to_command("_"); }},
      kind_of(replication::Standing{.server = replication::ServerId{1}}),
      kind_of(ShardRemoval{"s"}),
      kind_of(FetchDatabase{"db"}),
      kind_of(FetchDatabase::Reply{DatabaseEntry{"db", "s"}, {shard}, {"c"}}),
      kind_of(FetchCollection{ns, Uuid()}),
      kind_of(FetchCollection::Reply{collection, {shard}, {{.min = key, .max = key}}}),
      kind_of(ChangeShardedCollection{ns, key}),
      kind_of(CheckMetadata{"db", "c"}),
      kind_of(DropDatabase{"db"}),
      kind_of(ReadClock::Reply{}),
      kind_of(CoordinateCommit{{}, shard, {shard}}),
      kind_of(PrepareTransaction{{}, shard}),
      kind_of(PrepareTransaction::Reply{}),
      kind_of(DecideTransaction{{}, ClusterTime()}),
      kind_of(AskDecision{}),
      kind_of(AskDecision::Reply{ClusterTime()}),
      kind_of(HoldKeys{ns}),
      kind_of(SurveyCollections{}),
      kind_of(MapChunks{"db.c"}),
      kind_of(ReportNode{}),
      kind_of(ReportNode::Reply{key, {Workload()}, {key}, {key}}),
      kind_of(JoinCluster{"s"}),
      kind_of(LeaveCluster{}),
      kind_of(SetDatabasePlacement{"db"}),
      kind_of(placement),
      kind_of(DescribeCollection{ns}),
      kind_of(DescribeCollection::Reply{definition}),
      kind_of(PrepareSharding{ns, {}, key}),
      kind_of(ChangeIndexes{ns, {}, key}),
      kind_of(ChangeIndexes::Reply{key}),
      kind_of(Freeze{ns}),
      kind_of(FinishRename{ns, {}, ns}),
      kind_of(FindMedian{ns, range}),
      kind_of(FindMedian::Reply{key}),
      kind_of(DeleteOrphans{ns}),
      kind_of(ReceiveRange{ns, {}, range, key, definition}),
      kind_of(PullRange{ns, {}, range}),
      kind_of(PullRange::Reply{{1}, {key}, {"outcome"}}),
      kind_of(TakeInventory{"db", "c"}),
      kind_of(TakeInventory::Reply{}),
      kind_of(SampleKeys{ns, key}),
      kind_of(SampleKeys::Reply{{key}}),
      kind_of(CopyCollection{share, definition, {shard}}),
      kind_of(CopyCollection::Reply{}),
      kind_of(PullCopy{.share = share, .time = ClusterTime()}),
      kind_of(SwitchCollection{placement, key}),
      kind_of(SuspendDatabase{"db"}),
      kind_of(SwitchDatabase{.name = "db", .collections = {"c"}, .views = {key}}),
      kind_of(DiscardCopies{"db", "c"}),
      kind_of(ReportLoad{ns}),
      kind_of(ReportLoad::Reply{{{.ns = ns, .touched = {key}}}}),
      kind_of(MeasureRange{ns, range}),
      kind_of(MeasureRange::Reply{key}),
      kind_of(KeepRollups{ns, {{key}}}),
      kind_of(KeepRollups::Reply{{key}}),
      kind_of(AwaitRollups{ns}),
      kind_of(Placement{.key = ShardKey(key), .owned = ranges, .leaving = range}),
      kind_of(Preparation{key, 1, {"db.c"}}),
  };
}

const std::vector<MessageKind>& message_kinds() {
  static const std::vector<MessageKind> kinds = make_message_kinds();
  return kinds;
}

Seeds message_seeds() {
  Seeds seeds;
  for (const MessageKind& kind : message_kinds()) {
    expect_no_error([&kind] { kind.recode(kind.example); });
    const auto number = static_cast<std::int32_t>(seeds.size());
    seeds.emplace_back(Document{{"kind", number}, {"message", kind.example}}.bytes());
  }
  return seeds;
}

void check_message(DocumentView input) {
  const Fields fields(input, "input");
  const auto number = static_cast<std::size_t>(fields.integer("kind"));
  const MessageKind& kind = message_kinds()[number % message_kinds().size()];
  const Document once = kind.recode(fields.document("message"));
  expect_valid(once);
  expect_no_error(
      [&] { expect(kind.recode(once).bytes() == once.bytes(), "a message survives encoding"); });
}

// The four messages of a conversation. Nonces are random, so '#' stands for the right one.
Seeds scram_seeds() {
  const std::string key = std::string(43, 'A') + "=";
  const Document conversation{{"clientFirst", "n,a=u=2C,n=u=2C,r=nonce"},
                              {"serverFirst", "r=#more,s=c2FsdA==,i=4096"},
                              {"clientFinal", "c=bixhPXU9MkMs,r=#,p=" + key},
                              {"serverFinal", "v=" + key}};
  return {std::string(conversation.bytes())};
}

std::string with_nonce(std::string_view message, std::string_view nonce_source) {
  const std::string_view from_nonce = nonce_source.substr(nonce_source.find("r=") + 2);
  std::string result(message);
  const std::size_t place = result.find('#');
  if (place != result.npos) result.replace(place, 1, from_nonce.substr(0, from_nonce.find(',')));
  return result;
}

void check_scram(DocumentView input) {
  constexpr auto kMechanism = auth::Mechanism::kScramSha256;
  const Fields fields(input, "input");
  const std::string key = auth::hash(kMechanism, "a key that no input has");
  const bool trusts_server = succeeds([&] {
    auth::ScramClient client(kMechanism, "user");
    client.prove(with_nonce(fields.string("serverFirst"), client.greet()),
                 [&key](const auth::Salting&) { return auth::ClientKeys{key, key}; });
    client.verify(fields.string("serverFinal"));
  });
  auth::ScramServer server(fields.string("clientFirst"));
  const std::string challenge = server.challenge({{{kMechanism, "salt", 4096}, key, key}});
  const bool trusts_client =
      succeeds([&] { server.verify(with_nonce(fields.string("clientFinal"), challenge)); });
  expect(!trusts_server && !trusts_client, "nobody logs in without the key");
}

}  // namespace

std::vector<Target> node_targets() {
  using enum Target::Input;
  return {{"node-message", kDocument, message_seeds, on_document<check_message>},
          {"scram", kDocument, scram_seeds, on_document<check_scram>}};
}

}  // namespace ostraca::fuzz
