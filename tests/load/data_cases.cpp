// Data that is too much, in too many pieces, or never at rest.
#include <algorithm>
#include <utility>

#include "proto/json.h"
#include "tests/load/trial.h"

namespace ostraca::test {
namespace {

using namespace std::chrono_literals;

constexpr int kPeriods = 10;
constexpr int kThreads = 8;
// On an idle machine a server polls for up to 300 us after each request, and on a busy one yields.
constexpr Tolerance kCpuTolerance{1.5, 300};
constexpr double kLongestRestartSeconds = 5;

// Half are in one database, and the others ten to a database.
Collection numbered_collection(Client& client, int number) {
  const std::string database = number % 2 == 0 ? kDatabase : fmt::format("tenant{}", number / 20);
  return client.collection(database, fmt::format("collection{}", number));
}

// Until the last collection has been read and written.
void judge_restart(Trial& trial, std::string_view what, void (Server::*end)(), int last) {
  const std::vector<Server*> servers = trial.deployment().servers();
  // A router goes first, so that it does not look for the others.
  for (auto server = servers.rbegin(); server != servers.rend(); ++server) ((*server)->*end)();
  const double seconds = seconds_taken([&] {
    trial.deployment().start_all();
    poll_until("a write", [&] {
      Client client = trial.entrance().client();
      const Document result =
          numbered_collection(client, last).update_one({}, parse_json(R"({"$inc": {"n": 1}})"));
      return result["modifiedCount"].to_long() == 1;
    });
  });
  trial.at_most(fmt::format("restart after {}, s", what), seconds, kLongestRestartSeconds);
  trial.show("  CPU seconds", cpu_seconds(servers));
  trial.at_most("  peak MiB", peak_memory(trial.primary()), trial.memory_mebibytes());
}

struct Queue {
  const char* collection;
  std::string_view filter;
  std::string_view order;
};

// New jobs have ever higher `_id` and `due`, and ever lower `rank`.
constexpr Queue kQueues[] = {
    {"natural", "{}", "{}"},
    {"oldest", "{}", R"({"_id": 1})"},
    {"due", R"({"state": "ready"})", R"({"due": 1})"},
    {"ranked", "{}", R"({"rank": -1})"},
};
constexpr int kJobsInPush = 50;

void push(Collection queue, int first) {
  std::vector<Document> jobs;
  for (int id = first; id < first + kJobsInPush; ++id) {
    jobs.push_back(
        {{"_id", id}, {"state", "ready"}, {"due", id}, {"rank", -id}, {"noise", noise(4000)}});
  }
  queue.insert_many(jobs);
}

// The queue gets some jobs, and gives up as many of those before. Returns the CPU seconds of that.
double turn_over(Trial& trial, const Queue& kind, int first) {
  Collection queue = trial.collection(kind.collection);
  push(queue, first + kJobsInPush);
  const Document filter = parse_json(kind.filter);
  const Document pop{{"remove", true}, {"sort", parse_json(kind.order)}};
  return trial.cpu_taken([&] {
    for (int id = first; id < first + kJobsInPush; ++id) {
      const Document reply = queue.find_and_modify(filter, pop);
      trial.expect("next job", reply["value"].as_document()["_id"].to_long(), id);
    }
  });
}

}  // namespace

void many_collections(Trial& trial) {
  constexpr double kKeptMebibytesForEach = 1.5 / kKibibyte;
  const int count = trial.size(100'000, 2000);
  std::vector<double> micros;
  for (int first = 0; first < count; first += count / kPeriods) {
    const double cpu = trial.cpu_taken([&] {
      share_out(trial.pool(), kThreads, count / kPeriods, [first](Client& client, int number) {
        numbered_collection(client, first + number).insert_one(Document{{"n", 0}});
      });
    });
    micros.push_back(1e6 * cpu * kPeriods / count);
  }
  trial.time_levels_off("CPU to create one, us", micros, kCpuTolerance);
  const Document listing{{"listCollections", 1}, {"nameOnly", true}};
  trial.expect("collections listed", std::ssize(trial.client().drain(kDatabase, listing)),
               count / 2);
  trial.judge(count * kKeptMebibytesForEach);
  judge_restart(trial, "kill -9", &Server::kill, count - 1);
  judge_restart(trial, "a clean stop", &Server::stop, count - 1);
}

// The full size is paced to last several times as long as history is kept.
void endless_queue(Trial& trial) {
  const int turns_in_period = trial.size(60, 2);
  const auto turn_length = trial.size(500, 0) * 1ms;
  for (const Queue& queue : kQueues) push(trial.collection(queue.collection), 0);
  trial.client().run(kDatabase, parse_json(R"({"createIndexes": "due", "indexes": [
                                                {"key": {"state": 1, "due": 1}, "name": "due"}]})"));
  trial.client().run(kDatabase, parse_json(R"({"createIndexes": "ranked", "indexes": [
                                                {"key": {"rank": 1}, "name": "rank"}]})"));
  std::vector<std::vector<double>> pops(std::size(kQueues));
  std::vector<double> disk(kPeriods);
  int first = 0;
  for (double& peak : disk) {
    std::vector<std::vector<double>> micros(pops.size());
    for (int turn = 0; turn < turns_in_period; ++turn, first += kJobsInPush) {
      const Clock::time_point next = Clock::now() + turn_length;
      for (std::size_t at = 0; at < pops.size(); ++at) {
        micros[at].push_back(1e6 * turn_over(trial, kQueues[at], first) / kJobsInPush);
      }
      peak = std::max(peak, disk_space(trial.primary()));
      std::this_thread::sleep_until(next);
    }
    for (std::size_t at = 0; at < pops.size(); ++at) pops[at].push_back(quantile(micros[at], 0.25));
  }
  for (std::size_t at = 0; at < pops.size(); ++at) {
    trial.time_levels_off(fmt::format("CPU for a pop of {}, us", kQueues[at].collection), pops[at],
                          kCpuTolerance);
  }
  if (!trial.is_small()) trial.size_levels_off("disk MiB", disk, {1.5});
  trial.judge();
}

void large_data(Trial& trial) {
  constexpr int kBytes = kKibibyte;
  constexpr int kInPiece = 4096;
  const int pieces =
      trial.size(10 * trial.memory_mebibytes(), 32) * (kMebibyte / kBytes) / kInPiece;
  const int count = pieces * kInPiece;
  const int reads = trial.size(50'000, 1000);
  const auto phase = [&trial](std::string_view what, FunctionRef<void()> work) {
    trial.show(fmt::format("{}: CPU seconds", what), trial.cpu_taken(work));
    trial.show("  peak MiB so far", peak_memory(trial.primary()));
  };
  const auto count_rows = [&trial, count](Client& client, std::string_view pipeline) {
    const std::vector<Document> rows =
        client.collection(kDatabase, "large").aggregate(Array(parse_json(pipeline)));
    trial.expect(pipeline, rows.at(0)["n"].to_long(), count);
  };

  phase("load", [&] {
    share_out(trial.pool(), 2, pieces, [](Client& client, int piece) {
      const int first = piece * kInPiece;
      insert_noise(client.collection(kDatabase, "large"), first, first + kInPiece, kBytes);
    });
  });
  phase(fmt::format("{} point reads", reads), [&] {
    share_out(trial.pool(), kThreads, reads, [&trial, count](Client& client, int) {
      const int id = random_below(count);
      const auto found = client.collection(kDatabase, "large").find_one(Document{{"_id", id}});
      trial.expect("_id read", found ? (*found)["_id"].to_long() : -1, id);
    });
  });
  phase("scan", [&] {
    count_rows(trial.client(), R"([{"$match": {"key": {"$gte": 0}}}, {"$count": "n"}])");
  });
  phase("sort of everything", [&] {
    std::int64_t rows = 0;
    std::int64_t last = 0;
    trial.collection("large").find_each({}, parse_json(R"({"sort": {"key": 1}})"), [&](auto row) {
      const std::int64_t key = row["key"].to_long();
      rows += std::exchange(last, key) <= key ? 1 : 0;
    });
    trial.expect("rows in order", rows, count);
  });
  phase("four groups at once", [&] {
    share_out(trial.pool(), 4, 4, [&](Client& client, int) {
      count_rows(client, R"([{"$group": {"_id": "$key", "n": {"$sum": 1}}},
                             {"$group": {"_id": null, "n": {"$sum": "$n"}}}])");
    });
  });
  phase("index build", [&] {
    trial.client().run(kDatabase, parse_json(R"({"createIndexes": "large", "indexes": [
                                                  {"key": {"key": 1}, "name": "key"}]})"));
    const Document all = parse_json(R"({"key": {"$gte": 0}})");
    trial.expect("entries", trial.collection("large").count(all), count);
  });
  trial.judge();
}

void many_series(Trial& trial) {
  constexpr int kInBatch = 1000;
  constexpr int kReadings = 3;
  const int batches = trial.size(1000, 10);
  trial.client().run(kDatabase, parse_json(R"({"create": "readings",
      "timeseries": {"timeField": "at", "metaField": "sensor"}})"));
  const auto write = [batches](Client& client, int batch) {
    std::vector<Document> readings;
    for (int sensor = batch % batches * kInBatch; std::ssize(readings) < kInBatch; ++sensor) {
      readings.push_back({{"at", Date::now()}, {"sensor", sensor}, {"value", random_below(1000)}});
    }
    client.collection(kDatabase, "readings").insert_many(readings);
  };
  trial.show("CPU seconds",
             trial.cpu_taken([&] { share_out(trial.pool(), 4, kReadings * batches, write); }));
  trial.expect("measurements", trial.collection("readings").count(),
               std::int64_t{kReadings} * batches * kInBatch);
  // The cache is left full of tiny rows, and counts them without what the allocator adds.
  trial.judge(trial.memory_mebibytes() / 8.0);
}

}  // namespace ostraca::test
