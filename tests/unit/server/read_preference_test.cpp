#include "server/cluster/read_preference.h"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>

#include "proto/json.h"
#include "server/cluster/replica_set_client.h"

namespace ostraca::cluster {
namespace {

using namespace std::chrono_literals;
using Role = MemberState::Role;

struct Set {
  // The positions of the suitable members, as digits.
  std::string suitable(std::string preference) const {
    std::ranges::replace(preference, '\'', '"');
    const Document bytes = parse_json(preference);
    std::vector<const MemberState*> states;
    for (const MemberState& member : members) states.push_back(&member);
    std::string digits;
    for (const std::size_t i : suitable_members(states, ReadPreference::parse(bytes))) {
      digits += std::to_string(i);
    }
    std::ranges::sort(digits);
    return digits;
  }

  std::vector<MemberState> members{{Role::kPrimary, {{"dc", "east"}}},
                                   {Role::kSecondary, {{"dc", "east"}, {"use", "reports"}}},
                                   {Role::kSecondary, {{"dc", "west"}}},
                                   {Role::kUnusable, {{"dc", "north"}}}};
};

TEST_CASE("each read preference mode has its own fallback") {
  Set set;
  CHECK(set.suitable("{}") == "0");
  CHECK(set.suitable("{'mode': 'primaryPreferred'}") == "0");
  CHECK(set.suitable("{'mode': 'secondary'}") == "12");
  CHECK(set.suitable("{'mode': 'secondaryPreferred'}") == "12");
  CHECK(set.suitable("{'mode': 'nearest'}") == "012");
  set.members[0].role = Role::kUnusable;
  CHECK(set.suitable("{'mode': 'primary'}").empty());
  CHECK(set.suitable("{'mode': 'primaryPreferred'}") == "12");
}

TEST_CASE("the first tag set that a member has decides") {
  const Set set;
  CHECK(set.suitable("{'mode': 'secondary', 'tags': [{'dc': 'north'}, {'dc': 'west'}, {}]}") ==
        "2");
  CHECK(set.suitable("{'mode': 'nearest', 'tags': [{'dc': 'east'}]}") == "01");
  CHECK(set.suitable("{'mode': 'nearest', 'tags': [{'dc': 'east', 'use': 'reports'}]}") == "1");
  CHECK(set.suitable("{'mode': 'secondary', 'tags': [{'dc': 'north'}]}").empty());
  CHECK(set.suitable("{'mode': 'secondaryPreferred', 'tags': [{'dc': 'north'}]}") == "0");
}

TEST_CASE("stale and distant members are passed over") {
  Set set;
  set.members[0].last_write = {200'000};
  set.members[1].last_write = {190'000};
  set.members[2].last_write = {50'000};
  const std::string fresh = "{'mode': 'secondary', 'maxStalenessSeconds': 90}";
  CHECK(set.suitable(fresh) == "1");
  set.members[0].role = Role::kUnusable;
  CHECK(set.suitable(fresh) == "1");
  set.members[1].round_trip = 40ms;
  CHECK(set.suitable("{'mode': 'nearest'}") == "2");
}

TEST_CASE("contradictory read preferences are refused") {
  const Set set;
  for (const char* bad :
       {"{'mode': 'closest'}", "{'mode': 'primary', 'tags': [{'dc': 'east'}]}",
        "{'mode': 'nearest', 'maxStalenessSeconds': 10}", "{'mode': 'nearest', 'tags': [1]}"}) {
    CHECK_THROWS_AS(set.suitable(bad), Error);
  }
}

TEST_CASE("a connection string names a set and its hosts") {
  CHECK(ConnectionString::parse("rs/a:1,b").to_string() == "rs/a:1,b:27017");
  for (const char* bad : {"a:1", "/a:1", "rs/", "rs/a:1,"}) {
    CHECK_THROWS_AS(ConnectionString::parse(bad), Error);
  }
}

}  // namespace
}  // namespace ostraca::cluster
