#include "tests/bench/bench.h"

#include <algorithm>
#include <atomic>
#include <ctime>
#include <future>
#include <thread>

#include "tests/support/deployment.h"

namespace ostraca::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kLoadClients = 4;
constexpr std::int64_t kLoadBatch = 1000;
constexpr double kWarmUpShare = 0.2;
constexpr double kQuietShareOfCore = 0.2;

double read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

// A thread for each worker, unless it is alone. Rethrows the first failure after all have ended.
void in_parallel(std::vector<Worker>& workers, FunctionRef<void(Worker&)> work) {
  if (workers.size() == 1) return work(workers.front());
  std::vector<std::future<void>> threads;
  for (Worker& worker : workers) {
    threads.push_back(std::async(std::launch::async, work, std::ref(worker)));
  }
  for (std::future<void>& thread : threads) thread.get();
}

}  // namespace

std::uint64_t mix(std::uint64_t bits) {
  // SplitMix64.
  bits = (bits + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

void verify(bool right, std::string_view what) {
  if (!right) fail(ErrorCode::kOperationFailed, "wrong result: {}", what);
}

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

DocumentView insert_options() {
  static const Document options{{"validate", false}};
  return options;
}

DocumentView bulk_insert_options() {
  static const Document options{{"validate", false}, {"ordered", false}};
  return options;
}

Bench::Bench(const std::string& uri, Settings settings, std::optional<Owned> owned)
    : uri_(uri),
      settings_(settings),
      owned_(std::move(owned)),
      pool_(uri),
      client_(pool_),
      sharded_(is_router(client_)) {
  if (!owned_) client_.run(kBenchDatabase, Document{{"dropDatabase", 1}});
  collection("first").insert_one(Document{{"_id", 1}});
  if (owned_) first_write_seconds_ = seconds_since(owned_->launched);
}

void Bench::create(const std::string& name, DocumentView key, DocumentView options) {
  client_.run(kBenchDatabase, Builder().add("create", name).add_all(options).finish());
  if (!sharded_) return;
  const std::string full_name = fmt::format("{}.{}", kBenchDatabase, name);
  client_.admin(Document{{"shardCollection", full_name}, {"key", key}});
}

void Bench::create_index(const std::string& collection, const std::string& name, DocumentView key) {
  const Document index{{"key", key}, {"name", name}};
  client_.run(kBenchDatabase, Document{{"createIndexes", collection}, {"indexes", Array{index}}});
}

std::int64_t Bench::scaled(std::int64_t full_count, std::int64_t least) const {
  return std::max(least,
                  static_cast<std::int64_t>(static_cast<double>(full_count) * settings_.scale));
}

std::int64_t Bench::load(const Dataset& dataset, DocumentView key) {
  const std::int64_t count = size_of(dataset);
  if (loaded_.insert(dataset.collection).second) fill(dataset.collection, dataset, count, key);
  return count;
}

void Bench::fill(const std::string& name, const Dataset& dataset, std::int64_t count,
                 DocumentView key) {
  dataset.create != nullptr ? dataset.create(*this, name) : create(name, key);
  std::vector<Worker> workers = make_workers({name, kLoadClients});
  std::atomic<std::int64_t> next = 0;
  in_parallel(workers, [&](Worker& worker) {
    for (std::int64_t first = 0; (first = next.fetch_add(kLoadBatch)) < count;) {
      std::vector<Document> batch;
      for (std::int64_t id = first; id < std::min(count, first + kLoadBatch); ++id) {
        batch.push_back(dataset.make(id, count));
      }
      worker.collection.insert_many(batch, bulk_insert_options());
    }
  });
}

void Bench::settle(double quiet_seconds, double longest_in_rows) const {
  const double window = std::min(quiet_seconds, seconds());
  const Clock::time_point start = Clock::now();
  while (seconds_since(start) < longest_in_rows * seconds()) {
    const double before = server_cpu_seconds().value_or(0);
    std::this_thread::sleep_for(std::chrono::duration<double>(window));
    if (server_cpu_seconds().value_or(0) - before < kQuietShareOfCore * window) return;
  }
}

std::vector<Worker> Bench::make_workers(const Load& load) {
  std::vector<Worker> workers;
  for (int i = 0; i < load.clients; ++i) {
    Client client(pool_);
    Collection collection = client.collection(kBenchDatabase, load.collection);
    workers.push_back({std::move(client), std::move(collection), mix(++workers_made_)});
  }
  return workers;
}

Timed Bench::run(const Load& load, std::vector<Worker>& workers, double seconds,
                 FunctionRef<void(Worker&)> operation) const {
  return run_while(
      load, workers, [seconds](double elapsed) { return elapsed < seconds; }, operation);
}

Timed Bench::run_while(const Load& load, std::vector<Worker>& workers,
                       FunctionRef<bool(double)> goes_on,
                       FunctionRef<void(Worker&)> operation) const {
  const std::optional<double> server_before = server_cpu_seconds();
  const double client_before = read_clock(CLOCK_PROCESS_CPUTIME_ID);
  const Clock::time_point start = Clock::now();
  in_parallel(workers, [&](Worker& worker) {
    worker.latencies.clear();
    double began = seconds_since(start);
    do {
      operation(worker);
      const double ended = seconds_since(start);
      worker.latencies.push_back(static_cast<float>(ended - began));
      began = ended;
    } while (goes_on(began));
  });
  const double elapsed = seconds_since(start);
  const double client_used = read_clock(CLOCK_PROCESS_CPUTIME_ID) - client_before;
  const std::optional<double> server_after = server_cpu_seconds();

  std::vector<float> latencies;
  for (const Worker& worker : workers) {
    latencies.insert(latencies.end(), worker.latencies.begin(), worker.latencies.end());
  }
  std::sort(latencies.begin(), latencies.end());
  Timed timed{.units = std::ssize(latencies) * load.units_per_call, .longest = latencies.back()};
  const auto units = static_cast<double>(timed.units);
  timed.measurement = {.value = units / elapsed,
                       .p50 = latencies[latencies.size() / 2],
                       .p99 = latencies[latencies.size() * 99 / 100],
                       .client_cpu = client_used / units};
  if (owned_) timed.measurement.server_cpu = (*server_after - *server_before) / units;
  return timed;
}

Timed Bench::repeat(const Load& load, FunctionRef<void(Worker&)> operation) {
  std::vector<Worker> workers =
      make_workers({load.collection, settings_.clients.value_or(load.clients)});
  settle();
  // Opens the connections, the router's to the shards included.
  const Timed warm_up = run(load, workers, kWarmUpShare * seconds(), operation);
  Timed timed = run(load, workers, seconds(), operation);
  timed.units += warm_up.units;
  return timed;
}

Timed Bench::repeat_during(const Load& load, FunctionRef<void(Client&)> disturbance,
                           FunctionRef<void(Worker&)> operation) {
  std::vector<Worker> workers = make_workers(load);
  Client own(pool_);
  settle();
  run(load, workers, kWarmUpShare * seconds(), operation);
  const std::shared_future<void> running =
      std::async(std::launch::async, disturbance, std::ref(own));
  const auto goes_on = [&running](double) {
    return running.wait_for(Clock::duration()) != std::future_status::ready;
  };
  Timed timed = run_while(load, workers, goes_on, operation);
  running.get();
  return timed;
}

Measurement Bench::once(const Load& load, FunctionRef<void(Worker&)> operation) {
  std::vector<Worker> workers = make_workers(load);
  settle();
  return run(load, workers, 0, operation).measurement;
}

Cost Bench::share(const Load& load, std::int64_t count,
                  FunctionRef<void(Worker&, std::int64_t)> operation) {
  std::vector<Worker> workers = make_workers(load);
  for (Worker& worker : workers) worker.client.admin(Document{{"ping", 1}});  // Connects.
  const double before = server_cpu_seconds().value_or(0);
  const Clock::time_point start = Clock::now();
  in_parallel(workers, [&](Worker& worker) {
    for (std::int64_t number = &worker - workers.data(); number < count; number += load.clients) {
      operation(worker, number);
    }
  });
  return {seconds_since(start), server_cpu_seconds().value_or(0) - before};
}

std::optional<double> Bench::server_cpu_seconds() const {
  if (!owned_) return std::nullopt;
  double total = 0;
  for (const int pid : owned_->pids) {
    clockid_t clock = 0;
    if (clock_getcpuclockid(pid, &clock) != 0) fail(ErrorCode::kOperationFailed, "a server died");
    total += read_clock(clock);
  }
  return total;
}

std::optional<double> Bench::server_mebibytes() const {
  if (!owned_) return std::nullopt;
  constexpr std::string_view kLabel = "\nPss:";
  double kibibytes = 0;
  for (const int pid : owned_->pids) {
    const std::string rollup = read_file(fmt::format("/proc/{}/smaps_rollup", pid));
    const std::size_t label = rollup.find(kLabel);
    if (label == std::string::npos) fail(ErrorCode::kOperationFailed, "a server died");
    kibibytes += std::stod(rollup.substr(label + kLabel.size()));
  }
  return kibibytes / 1024;
}

}  // namespace ostraca::test
