#include <catch2/catch_test_macros.hpp>
#include <string>
#include <vector>

#include "proto/error.h"
#include "proto/json.h"
#include "server/http/host_check.h"
#include "server/http/message.h"
#include "server/log.h"
#include "server/monitoring/exposition.h"
#include "server/monitoring/history.h"
#include "server/net/socket.h"

namespace ostraca {
namespace {

std::string logged(std::string_view text) {
  log::write(log::Level::kError, text);
  return std::string(parse_json(log::recent().lines.back())["msg"].as_string());
}

TEST_CASE("a log line stays one line of text") {
  CHECK(logged("a\nb\r\x1b[2J") == R"(a\x0ab\x0d\x1b[2J)");
  CHECK(logged("a\xC2\x85z") == R"(a\xc2\x85z)");
  CHECK(logged("a\xE2\x80\xA8z") == R"(a\xe2\x80\xa8z)");
  CHECK(logged("cut \xE2\x80") == R"(cut \xe2\x80)");
  CHECK(logged("\xFF\x80 é 語 🏺") == R"(\xff\x80 é 語 🏺)");
}

TEST_CASE("an exposition escapes label values and describes each family once") {
  constexpr Exposition::Family kFamily{"jars_total", Exposition::Type::kCounter, "Jars."};
  Exposition out;
  out.add(kFamily, {{"kind", "a\"b\\c\nd"}, {"size", "1"}}, 3);
  out.add(kFamily, {}, 0.25);
  CHECK(out.finish() == R"(# HELP jars_total Jars.
# TYPE jars_total counter
jars_total{kind="a\"b\\c\nd",size="1"} 3
jars_total 0.25
)");
}

TEST_CASE("a percentile lies in the bucket that holds its rank") {
  Workload::Histogram histogram{};
  CHECK_FALSE(percentile(histogram, 0.5).has_value());
  histogram[6] = 98;
  histogram[10] = 2;
  CHECK(percentile(histogram, 0.49) > 64);
  CHECK(percentile(histogram, 0.98) <= 128);
  CHECK(percentile(histogram, 0.99) > 1024);
  CHECK(percentile(histogram, 1) == 2048);
}

TEST_CASE("history is summed into bins, and survives a message") {
  History history;
  const std::int64_t before = current_slice();
  history.at(net::Clock::now()).operations[2] += 5;
  history.at(net::Clock::now()).latencies[1][27] += 7;
  const Bins bins{before - 10, before + 9, 10};
  CHECK(bins.length(1) == 9 * kSliceLength);
  std::vector<Workload> sums(bins.count());
  history.add_to(sums, bins);
  REQUIRE(sums.size() == 2);
  CHECK(sums[0].encode().empty());
  const Workload decoded = Workload::decode(sums[1].encode());
  CHECK(decoded.operations[2] == 5);
  CHECK(decoded.latencies[1][27] == 7);

  CHECK_THROWS_AS(Workload::decode(Document{{"reads", Array{28, 1}}}), Error);
  CHECK_THROWS_AS(Bins::decode(Bins{0, kKeptSlices + 1, 1}.encode()), Error);
  CHECK_THROWS_AS(Bins::decode(Bins{0, 1, 0}.encode()), Error);
}

TEST_CASE("only addresses and the operator's names pass as a Host") {
  const http::HostCheck check({.bind_hosts = {"bound.test"}, .http_hosts = {"Proxy.test"}});
  for (const char* host : {"127.0.0.1:1", "[::1]:80", "LOCALHOST.", "bound.test:9", "proxy.TEST"}) {
    CHECK(check.allows(host));
  }
  CHECK(check.allows(net::host_name()));
  for (const char* host : {"other.test", "localhost.other.test", "127.0.0.1.other.test",
                           "a.proxy.test", "localhost:80@other.test", "[", ":80"}) {
    CHECK_FALSE(check.allows(host));
  }
}

TEST_CASE("the parameters of a request are decoded and checked") {
  const http::Request request{.query = "ns=a%2Bb+%C3%A9&n=7&empty=&cut=%4&nul=%00&raw=%FF"};
  CHECK(request.parameter("ns") == "a+b é");
  CHECK(request.parameter("empty") == "");
  CHECK_FALSE(request.parameter("s").has_value());
  CHECK(request.number("n", 7) == 7);
  CHECK_THROWS_AS(request.number("n", 6), Error);
  CHECK_THROWS_AS(request.number("empty", 6), Error);
  for (const char* name : {"cut", "nul", "raw"}) CHECK_THROWS_AS(request.parameter(name), Error);
}

}  // namespace
}  // namespace ostraca
