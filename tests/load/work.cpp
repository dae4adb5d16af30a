#include "tests/load/work.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <future>
#include <random>
#include <utility>

namespace ostraca::test {
namespace {

// So much that two pieces of it hardly ever overlap within one compressed block.
constexpr int kNoiseBytes = 32 * kMebibyte;
constexpr int kBatchBytes = kMebibyte;
constexpr int kShownFailures = 3;

std::string make_noise() {
  std::mt19937_64 random;
  std::string bytes(kNoiseBytes, '\0');
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(std::uint64_t)) {
    store<std::uint64_t>(&bytes[at], random());
  }
  return bytes;
}

}  // namespace

Programs small_programs(int memory_mebibytes) {
  Programs programs = Programs::ostraca();
  const std::string gigabytes = std::to_string(memory_mebibytes / 1024.0);
  programs.router.insert(programs.router.end(), {"--cacheSizeGB", gigabytes});
  for (Flags* node : {&programs.shard, &programs.configsvr}) {
    node->insert(node->end(), {"--cacheSizeGB", gigabytes, "--oplogSize", "32"});
  }
  return programs;
}

Binary noise(int bytes) {
  static const std::string all = make_noise();
  return {{all.data() + random_below(kNoiseBytes - bytes), static_cast<std::size_t>(bytes)}};
}

int random_below(int bound) {
  static std::atomic<unsigned> threads = 0;
  thread_local std::mt19937 random(threads++);
  return std::uniform_int_distribution(0, bound - 1)(random);
}

void insert_noise(Collection collection, int first, int end, int bytes_each) {
  std::vector<Document> batch;
  for (int id = first; id < end; ++id) {
    batch.push_back({{"_id", id}, {"key", random_below(INT32_MAX)}, {"noise", noise(bytes_each)}});
    if (std::ssize(batch) * bytes_each >= kBatchBytes || id + 1 == end) {
      collection.insert_many(std::exchange(batch, {}));
    }
  }
}

void stand_by(Client& client, int round) {
  Collection own = client.collection("bystander", "own");
  const Document id{{"_id", 0}};
  own.replace_one(id, Document{{"round", round}}, Document{{"upsert", true}});
  const std::optional<Document> read = own.find_one(id);
  if (!read || (*read)["round"].to_long() != round) {
    fail(ErrorCode::kInternalError, "the write of round {} is not there", round);
  }
}

void share_out(const Pool& pool, int threads, int count, FunctionRef<void(Client&, int)> step) {
  std::atomic<int> next = 0;
  const auto work = [&] {
    Client client(pool);
    for (int number = next++; number < count; number = next++) step(client, number);
  };
  std::vector<std::future<void>> workers;
  while (std::ssize(workers) < threads) workers.push_back(std::async(std::launch::async, work));
  for (std::future<void>& worker : workers) worker.get();
}

Pacer::Pacer(const Pool& pool, std::string name, double per_second, Step step)
    : client_(pool),
      name_(std::move(name)),
      step_(std::move(step)),
      thread_([this, per_second](const std::stop_token& stop) {
        run(stop, Seconds(1 / per_second));
      }) {}

Pacer::Tally Pacer::take_tally() {
  const std::lock_guard lock(mutex_);
  return std::exchange(tally_, {});
}

void Pacer::run(const std::stop_token& stop, Seconds interval) {
  std::condition_variable_any stopped;
  Clock::time_point due = Clock::now();
  for (int round = 0; !stop.stop_requested(); ++round) {
    take_step(round);
    due = std::max(due + std::chrono::ceil<Clock::duration>(interval), Clock::now());
    std::unique_lock lock(mutex_);
    stopped.wait_until(lock, stop, due, [] { return false; });
  }
}

void Pacer::take_step(int round) {
  try {
    const double seconds = seconds_taken([&] { step_(client_, round); });
    const std::lock_guard lock(mutex_);
    tally_.milliseconds.push_back(seconds * 1000);
  } catch (const Error& error) {
    const std::lock_guard lock(mutex_);
    if (++tally_.failures > kShownFailures) return;
    fmt::print(stderr, "{} failed with {}: {}\n", name_, code_name(error.code()), error.what());
  }
}

}  // namespace ostraca::test
