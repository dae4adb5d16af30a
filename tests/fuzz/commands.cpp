// fuzz-commands single|cluster SECONDS [SEED]
// Sends mutations of the query tests' commands to servers of its own, to reach the handlers.

#include <fmt/core.h>

#include <chrono>
#include <cstdio>
#include <memory>
#include <random>
#include <set>
#include <string>

#include "proto/json.h"
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/scripts.h"
#include "tests/support/deployment.h"

namespace ostraca::fuzz {
namespace {

constexpr int kMutantsOfOneCommand = 6;
constexpr int kMutationsInARow = 3;
constexpr int kTimeLimitMillis = 500;
constexpr const char* kHang = "socketTimeoutMS=120000";

Seeds seeds_of(const std::vector<Commands>& scripts) {
  Seeds seeds;
  for (const Commands& script : scripts) {
    for (const Document& command : script) seeds.emplace_back(command.bytes());
  }
  return seeds;
}

class Trial {
 public:
  Trial(const std::string& uri, std::uint64_t seed)
      : client_(test::with_option(uri, kHang)), random_(seed) {}

  // Mutants run between the script's own commands, so that they find data to work on.
  void run_script() {
    database_ = fmt::format("fuzz{}", ++scripts_run_);
    sharded_.clear();
    for (const Document& command : scripts_[random_() % scripts_.size()]) {
      if (is_cluster_) shard_once(command);
      send(command);
      send_mutants(command);
    }
    validate_collections();
    send(Document{{"dropDatabase", 1}});
  }

  bool report() const {
    fmt::print("{} commands, of which {} succeeded; {} findings\n", sent_, succeeded_, findings_);
    return findings_ == 0;
  }

 private:
  void shard_once(DocumentView command) {
    const Value collection = command["insert"];
    if (!collection.is_string() || !sharded_.emplace(collection.as_string()).second) return;
    client_.try_run("admin", Document{{"shardCollection",
                                       fmt::format("{}.{}", database_, collection.as_string())},
                                      {"key", Document{{"_id", "hashed"}}}});
  }

  void send_mutants(DocumentView command) {
    std::string bytes;
    for (int count = 0; count < kMutantsOfOneCommand; ++count) {
      if (count % kMutationsInARow == 0) bytes = command.bytes();
      bytes =
          mutator_.mutate(bytes, random_(), [this](std::string& text) { scramble(text, random_); });
      const DocumentView mutant(bytes.data());
      // Under another name it could stop a server, or make it call on another host.
      if (mutant.front().name != command.front().name) continue;
      send(random_() % 8 == 0 ? Document{{"explain", mutant}}.view() : mutant);
    }
  }

  void validate_collections() {
    const Document list{{"listCollections", 1}, {"filter", Document{{"type", "collection"}}}};
    for (const Document& collection : client_.drain(database_, list)) {
      const Document command{{"validate", collection["name"]}};
      const Document reply = send(command);
      if (reply["valid"].identical(false)) note_finding(command, to_json(reply));
    }
  }

  Document send(DocumentView command) {
    Builder limited;
    limited.add_all(command);
    if (!command.has("maxTimeMS")) limited.add("maxTimeMS", kTimeLimitMillis);
    ++sent_;
    try {
      Document reply = client_.try_run(database_, limited.finish_view());
      succeeded_ += reply["ok"].truthy() ? 1 : 0;
      if (has_internal_error(reply)) note_finding(command, to_json(reply));
      return reply;
    } catch (const Error& error) {
      // Anything else is the driver's own refusal to send it.
      if (error.code() != ErrorCode::kHostUnreachable) return {};
      note_finding(command, error.what());
      throw;
    }
  }

  static bool has_internal_error(DocumentView reply) {
    const Value failures = reply["writeErrors"];
    if (failures.is_array()) reply = failures.as_document().front().value.as_document();
    return reply["code"].identical(static_cast<std::int32_t>(ErrorCode::kInternalError));
  }

  void note_finding(DocumentView command, std::string_view outcome) {
    ++findings_;
    fmt::print("{}\n  {}\n", to_json(command), outcome);
    std::fflush(stdout);
  }

  const std::vector<Commands> scripts_ = written_scripts();
  const DocumentMutator mutator_{seeds_of(all_scripts())};
  test::Client client_;
  const bool is_cluster_ = test::is_router(client_);
  std::mt19937_64 random_;
  std::string database_;
  std::set<std::string> sharded_;
  int scripts_run_ = 0;
  int sent_ = 0;
  int succeeded_ = 0;
  int findings_ = 0;
};

bool run(const test::Deployment& servers, std::chrono::seconds duration, std::uint64_t seed) {
  Trial trial(servers.uri(), seed);
  const auto end = std::chrono::steady_clock::now() + duration;
  while (std::chrono::steady_clock::now() < end) trial.run_script();
  return trial.report();
}

}  // namespace
}  // namespace ostraca::fuzz

int main(int count, char** arguments) {
  using namespace ostraca;
  const std::string_view shape = count > 2 ? arguments[1] : "";
  if (shape != "single" && shape != "cluster") {
    fmt::print(stderr, "usage: fuzz-commands single|cluster SECONDS [SEED]\n");
    return 2;
  }
  try {
    const std::chrono::seconds duration(std::stoi(arguments[2]));
    const std::uint64_t seed = count > 3 ? std::stoull(arguments[3]) : 1;
    const bool is_clean = shape == "single" ? fuzz::run(test::Single(), duration, seed)
                                            : fuzz::run(test::Cluster(), duration, seed);
    return is_clean ? 0 : 1;
  } catch (const std::exception& error) {
    fmt::print(stderr, "fuzz-commands: {}\n", error.what());
    return 1;
  }
}
