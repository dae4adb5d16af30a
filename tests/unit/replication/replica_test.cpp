#include <algorithm>
#include <array>
#include <catch2/catch_test_macros.hpp>
#include <filesystem>

#include "proto/json.h"
#include "tests/unit/error_of.h"
#include "tests/unit/replication/toy.h"

namespace ostraca::replication {
namespace {

using test::error_of;
using enum MemberState;

struct Listed {
  ToyNode& node;
  Document fields;
};

Document make_config(int version, std::initializer_list<Listed> members, Document settings = {}) {
  Builder out;
  out.add("_id", "set").add("version", version).open_array("members");
  for (const auto& [node, fields] : members) {
    out.push_document().add("_id", node.address.port).add("host", node.host());
    out.add_all(fields).close();
  }
  out.close().open_document("settings").add("electionTimeoutMillis", 400).add_all(settings).close();
  return out.finish();
}

void initiate(ToyNode& node, const Document& config) {
  node.run([&] { node.member().initiate(config.view()); });
}

void reconfigure(ToyNode& node, const Document& config, bool force = false) {
  node.run([&] { node.member().reconfigure(config, force); });
}

Document hello(const ToyNode& node) {
  Builder out;
  node.replica->describe(out);
  return out.finish();
}

bool becomes(const ToyNode& node, MemberState state) {
  return eventually([&] { return node.is(state); });
}

bool catches_up(const ToyNode& node, const ToyNode& primary) {
  return eventually([&] { return node.machine->contents() == primary.machine->contents(); }) &&
         becomes(node, kSecondary);
}

bool has_voters(ToyNode& primary, std::size_t count) {
  return eventually([&] {
    const MembershipPtr membership = primary.member().description().membership;
    return membership->is_complete() && membership->voter_count() == count;
  });
}

// Enough to make a log with the default test retention drop its start.
void write_past_retention(ToyNode& node) {
  for (char letter = 'a'; letter < 'q'; ++letter) node.write(std::string(200'000, letter));
}

net::Deadline in_millis(int millis) {
  return net::Clock::now() + std::chrono::milliseconds(millis);
}

struct ThreeNodes {
  ThreeNodes() {
    initiate(a, make_config(1, {{a}, {b}, {c}}));
    REQUIRE(a.is(kPrimary));
    a.write("first");
    REQUIRE((catches_up(b, a) && catches_up(c, a)));
  }
  ToyNode& primary() {
    REQUIRE(eventually([this] { return a.is(kPrimary) || b.is(kPrimary) || c.is(kPrimary); }));
    if (a.is(kPrimary)) return a;
    return b.is(kPrimary) ? b : c;
  }

  ToyNode a;
  ToyNode b;
  ToyNode c;
};

}  // namespace

TEST_CASE("a lone member is primary at once, and replays its log wherever it restarts") {
  ToyNode node("");
  REQUIRE(node.is(kPrimary));
  const Term first_term = node.machine->term();
  node.replica->confirm_primary(first_term);
  write_past_retention(node);
  node.write("unflushed");
  const std::string contents = node.machine->contents();
  node.stop();
  node.address.port = 0;
  node.start();
  CHECK(node.is(kPrimary));
  CHECK((node.machine->contents() == contents));
  CHECK(node.replica->connection_string() == "ostraca/" + node.host());
  CHECK(error_of([&] { node.replica->propose(first_term, "x"); }) ==
        ErrorCode::kNotWritablePrimary);
  CHECK(error_of([&] { node.replica->confirm_primary(first_term); }) ==
        ErrorCode::kNotWritablePrimary);
}

TEST_CASE("a lone member's data can become that of a replica set") {
  ToyNode old("");
  old.write("kept");
  old.stop();
  old.set_name = "set";
  old.start();
  CHECK(old.is(kStartup));
  ToyNode fresh;
  const Document config = make_config(1, {{old}, {fresh}});
  CHECK(error_of([&] { initiate(fresh, config); }) == ErrorCode::kCannotInitializeNodeWithData);
  initiate(old, config);
  CHECK(catches_up(fresh, old));
  CHECK(fresh.machine->contents() == "kept");
  old.stop();
  old.set_name = "";
  CHECK(error_of([&] { old.start(); }) == ErrorCode::kInvalidOptions);
}

TEST_CASE_METHOD(ThreeNodes, "proposals reach every member in order, a huge one too") {
  std::string expected = "first";
  for (int i = 0; i < 5000; ++i) {
    std::string bytes = std::to_string(i);
    if (i == 2500) bytes.assign(20'000'000, 'x');
    a.replica->propose(a.machine->term(), bytes);
    if (i % 7 == 0) a.replica->flush();
    expected += bytes;
  }
  a.replica->flush();
  for (ToyNode* node : {&a, &b, &c}) {
    CHECK(eventually([&] { return node->machine->contents() == expected; }));
  }
  CHECK(hello(b)["primary"].as_string() == a.host());
  CHECK(hello(a).has("electionId"));
}

TEST_CASE_METHOD(ThreeNodes, "a stopping primary hands over, and the set survives a full restart") {
  a.replica->propose(a.machine->term(), " last");
  a.stop();
  CHECK(a.machine->contents() == "first last");
  primary().write(" more");
  b.stop();
  c.stop();
  for (ToyNode* node : {&a, &b, &c}) node->start();
  CHECK(primary().machine->contents() == "first last more");
}

TEST_CASE_METHOD(ThreeNodes, "a member catches up from the disk, or else from a checkpoint") {
  c.stop();
  for (int i = 0; i < 20; ++i) a.write("entry");
  c.start();
  CHECK(catches_up(c, a));
  CHECK(c.machine->installs() == 0);
  c.stop();
  write_past_retention(a);
  c.start();
  CHECK(catches_up(c, a));
  CHECK(c.machine->installs() == 1);
  a.write("after");
  c.stop();
  c.start();
  CHECK(catches_up(c, a));
}

TEST_CASE_METHOD(ThreeNodes, "a wiped member rejoins, and so does one seeded with a copy") {
  c.stop();
  std::filesystem::remove_all(c.folder.path());
  SECTION("wiped") { create_folder(c.folder.path()); }
  SECTION("copied") {
    std::filesystem::copy(b.folder.path(), c.folder.path(),
                          std::filesystem::copy_options::recursive);
  }
  c.start();
  a.write(" second");
  CHECK(catches_up(c, a));
  CHECK(eventually([&] {
    const Description set = c.member().description();
    return set.membership->is_voter(set.self) && set.membership->is_complete();
  }));
  b.stop();
  a.write(" third");
}

TEST_CASE_METHOD(ThreeNodes, "a write concern counts the members that have applied") {
  const Document east{{"tags", Document{{"dc", "east"}}}};
  const Document west{{"tags", Document{{"dc", "west"}}}};
  const Document modes{{"getLastErrorModes", Document{{"both", Document{{"dc", 2}}}}}};
  reconfigure(a, make_config(2, {{a, east}, {b, east}, {c, west}}, modes));
  a.write(" second");
  CHECK(a.replica->wait_for_members(3, in_millis(5000)));
  CHECK(c.machine->contents() == "first second");
  c.stop();
  a.write(" third");
  CHECK(a.replica->wait_for_members(2, in_millis(5000)));
  CHECK_FALSE(a.replica->wait_for_members("both", in_millis(30)));
  CHECK(error_of([&] { a.replica->check_write_concern(4); }) ==
        ErrorCode::kUnsatisfiableWriteConcern);
  CHECK(error_of([&] { a.replica->check_write_concern("x"); }) ==
        ErrorCode::kUnknownReplWriteConcern);
}

TEST_CASE_METHOD(ThreeNodes, "step-down, freeze, step-up and priority move the role") {
  b.member().freeze(60'000);
  c.member().freeze(60'000);
  net::sleep_for(std::chrono::milliseconds(200));
  CHECK(error_of([&] { a.member().step_down(1000, 20, false); }) == ErrorCode::kExceededTimeLimit);
  a.write(" still");
  c.member().freeze(0);
  a.member().step_down(60'000, 5000, false);
  CHECK(a.machine->term() == 0);
  CHECK(becomes(c, kPrimary));
  CHECK(error_of([&] { a.member().step_up(); }) == ErrorCode::kCommandFailed);
  a.member().freeze(0);
  b.member().freeze(0);
  reconfigure(c, make_config(2, {{a, {{"priority", 2}}}, {b}, {c}}));
  CHECK(becomes(a, kPrimary));
  b.member().step_up();
  CHECK(b.is(kPrimary));
}

TEST_CASE("a sole voter that is forced to step down returns in a new term") {
  ToyNode node;
  node.run([&] { node.member().initiate(std::nullopt); });
  const Term term = node.machine->term();
  node.member().step_down(200, 0, true);
  CHECK(node.is(kSecondary));
  CHECK(becomes(node, kPrimary));
  CHECK(node.machine->term() > term);
}

TEST_CASE_METHOD(ThreeNodes, "members are added and removed, several in one change") {
  write_past_retention(a);
  ToyNode d;
  ToyNode e;
  const Document standby{{"votes", 0}, {"priority", 0}, {"hidden", true}};
  c.stop();
  reconfigure(a, make_config(2, {{a}, {d}, {e, standby}}));
  CHECK(has_voters(a, 2));
  CHECK((catches_up(d, a) && catches_up(e, a)));
  CHECK(hello(a)["hosts"].as_document().count() == 2);
  CHECK(becomes(b, kRemoved));
  c.start();
  CHECK(becomes(c, kRemoved));
  Document status;
  d.run([&] { status = d.member().status(); });
  CHECK(status["members"].as_document()["0"].as_document()["stateStr"].as_string() == "PRIMARY");
}

TEST_CASE_METHOD(ThreeNodes,
                 "a forced change revives a minority, and the old majority cannot undo it") {
  c.stop();
  a.write(" lost");
  b.stop();
  a.stop();
  c.start();
  const Document alone = make_config(2, {{c}});
  CHECK(error_of([&] { reconfigure(c, alone); }) == ErrorCode::kNotWritablePrimary);
  reconfigure(c, alone, true);
  REQUIRE(becomes(c, kPrimary));
  c.write(" kept");
  a.start();
  b.start();
  net::sleep_for(std::chrono::milliseconds(800));
  reconfigure(c, make_config(1'000'000, {{a}, {b}, {c}}));
  CHECK(c.machine->contents() == "first kept");
  CHECK((catches_up(a, c) && catches_up(b, c)));
  CHECK(has_voters(c, 3));
}

TEST_CASE_METHOD(ThreeNodes, "a forced change takes members away from a live primary") {
  reconfigure(c, make_config(2, {{b}, {c}}), true);
  REQUIRE(eventually([&] { return b.is(kPrimary) || c.is(kPrimary); }));
  CHECK(becomes(a, kRemoved));
  primary().write(" second");
}

TEST_CASE("bad configurations are refused with MongoDB's codes") {
  const auto code = [](std::string_view members, std::string_view rest = "") {
    const auto json = fmt::format(R"({{"_id": "set", "members": [{}] {}}})", members, rest);
    return error_of([&] { SetConfig::parse(parse_json(json)); });
  };
  const std::string one = R"({"_id": 0, "host": "a"})";
  CHECK(code(one) == ErrorCode::kOk);
  for (const char* member :
       {R"({"_id": 0, "host": "b"})", R"({"_id": 1, "host": "a:27017"})", R"({"host": "b"})",
        R"({"_id": 1, "host": "b", "votes": 0})", R"({"_id": 1, "host": "b", "hidden": true})",
        R"({"_id": 1, "host": "b", "votes": 2})", R"({"_id": 1, "host": "b", "colour": 1})"}) {
    CHECK(code(one + "," + member) == ErrorCode::kInvalidReplicaSetConfig);
  }
  CHECK(code("") == ErrorCode::kInvalidReplicaSetConfig);
  CHECK(code(one, R"(, "settings": {"getLastErrorModes": {"m": {"dc": 1}}})") ==
        ErrorCode::kInvalidReplicaSetConfig);
  CHECK(code(R"({"_id": 0, "host": "a", "arbiterOnly": true})") == ErrorCode::kCommandNotSupported);
  CHECK(code(R"({"_id": 0, "host": "a", "secondaryDelaySecs": 5})") ==
        ErrorCode::kCommandNotSupported);

  ToyNode node;
  ToyNode absent;
  absent.stop();
  CHECK(error_of([&] { initiate(node, make_config(1, {{node}, {absent}})); }) ==
        ErrorCode::kNodeNotFound);
  CHECK(error_of([&] { initiate(node, make_config(1, {{absent}})); }) ==
        ErrorCode::kInvalidReplicaSetConfig);
  initiate(node, make_config(1, {{node}}));
  CHECK(error_of([&] { initiate(node, make_config(1, {{node}})); }) ==
        ErrorCode::kAlreadyInitialized);
  CHECK(error_of([&] { reconfigure(node, make_config(1, {{node}})); }) ==
        ErrorCode::kNewReplicaSetConfigurationIncompatible);
}

TEST_CASE("a malformed message is an error") {
  Message message{.term = 3, .index = 1, .index_term = 2};
  message.entries.push_back({.term = 3, .payload = "abc"});
  Buffer frame;
  encode_head(message, frame);
  frame.append("abc");
  CHECK(decode_message(frame.view(), nullptr).entries.at(0).payload == "abc");
  for (std::size_t size = sizeof(std::uint32_t); size < frame.size(); ++size) {
    store(frame.data(), static_cast<std::uint32_t>(size));
    const std::string_view cut = frame.view().substr(0, size);
    CHECK(error_of([&] { decode_message(cut, nullptr); }) == ErrorCode::kProtocolError);
  }
}

}  // namespace ostraca::replication
