// Linearizable registers, and causal sessions that read from secondaries.
//
// registers: {_id, slot, value}. versions: {_id, slot, version}.
#include "tests/faults/checkers/register.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <thread>

#include "tests/faults/workloads/kinds.h"
#include "tests/faults/workloads/recording.h"

namespace ostraca::test {
namespace {

constexpr const char* kDatabase = "register";
constexpr int kRegisters = 4;
constexpr int kSpacing = 10;  // Between their keys, to leave room for chunks.
constexpr int kKeyLimit = kRegisters * kSpacing;
constexpr int kLagMillis = 500;  // For which a secondary may keep a causal read waiting.
constexpr std::chrono::milliseconds kPollInterval{40};
constexpr ErrorCode kTimeRefusals[] = {ErrorCode::kInvalidOptions,
                                       ErrorCode::kClusterTimeFailsRateLimiter};

Document keys_of(int index) {
  return {{"_id", index * kSpacing}, {"slot", kKeyLimit - 1 - index * kSpacing}};
}

// Either may be the shard key, so a router has to search for some of them.
Document filter_for(int index, Random& random) {
  return one_in(random, 2) ? keys_of(index) : Document{{"_id", index * kSpacing}};
}

class Registers final : public Workload {
 public:
  explicit Registers(Run& run) : run_(run) {}

  std::vector<Subject> subjects() const override {
    return {{"registers", {"_id", "slot"}, kKeyLimit, {"value"}},
            {"versions", {"slot", "_id"}, kKeyLimit, {"version"}}};
  }

  void set_up(Client& client) override {
    for (int index = 0; index < kRegisters; ++index) {
      registers(client).insert_one(Builder().add_all(keys_of(index)).add("value", 0).finish());
      client.collection(kDatabase, "versions")
          .insert_one(Builder().add_all(keys_of(index)).add("version", 0).finish());
    }
  }

  std::vector<Actor> actors() override {
    const Actor reader = paced(run_, [this](Client& client, Random& random) {
      read(client, below(random, kRegisters), random);
    });
    const Actor writer = paced(run_, std::bind_front(&Registers::change, this));
    std::vector<Actor> all{writer, writer, reader, std::bind_front(&Registers::be_causal, this)};
    if (run_.addresses().sharded()) return all;
    for (const std::string& host : run_.addresses().shards.front().members) {
      all.emplace_back([this, host](Client&, Random& random) { stay_with(host, random); });
    }
    return all;
  }

  void check(Client& client) override {
    Random random;
    for (int index = 0; index < kRegisters; ++index) {
      insist("a last read", [&] { return read(client, index, random).has_value(); });
      report(run_, fmt::format("register {}", index), check_register(histories_[index].get()));
    }
  }

 private:
  static Collection registers(Client& client) { return client.collection(kDatabase, "registers"); }

  std::optional<std::int64_t> read(Client& client, int index, Random& random,
                                   DocumentView options = {}) {
    RegisterOperation operation;
    operation.attempt = attempt(run_, "register: a read", [&] {
      const std::vector<Document> rows = registers(client).find(filter_for(index, random), options);
      if (rows.size() != 1) fail(ErrorCode::kNoMatchingDocument, "{} rows came", rows.size());
      operation.read = rows.front()["value"].to_long();
    });
    histories_[index].add(operation);
    return operation.read;
  }

  void write(Client& client, int index, Random& random) {
    RegisterOperation operation{.written = ++last_value_};
    const Document update{{"$set", Document{{"value", *operation.written}}}};
    operation.attempt = attempt(run_, "register: a write", [&] {
      require_count(registers(client).update_one(filter_for(index, random), update),
                    "matchedCount");
    });
    histories_[index].add(operation);
  }

  // The comparison is in the update, so that one which fails says what it found.
  void compare_and_set(Client& client, int index, std::int64_t expected, Random& random) {
    RegisterOperation operation{.read = expected, .written = ++last_value_};
    const Document matches{{"$eq", Array{"$value", expected}}};
    const Document choice{{"$cond", Array{matches, *operation.written, "$value"}}};
    const Document fields{{"update", Array{Document{{"$set", Document{{"value", choice}}}}}}};
    operation.attempt = attempt(run_, "register: a compare-and-set", [&] {
      const Document before = modify(registers(client), filter_for(index, random), fields);
      operation.read = before["value"].to_long();
      if (operation.read != expected) operation.written.reset();
    });
    histories_[index].add(operation);
  }

  void change(Client& client, Random& random) {
    const int index = below(random, kRegisters);
    if (one_in(random, 2)) return write(client, index, random);
    const std::optional<std::int64_t> value = read(client, index, random);
    if (value && run_.pace(random)) compare_and_set(client, index, *value, random);
  }

  // Writes as soon as this member is elected, and then only reads, so that it is not kept waiting
  // when the member is cut off and another takes over. On a direct connection the driver lets a
  // secondary answer, which `linearizable` forbids: that needs the lease, as any primary read does.
  void stay_with(const std::string& host, Random& random) {
    const Document options = read_concern("linearizable");
    while (!run_.closing()) {
      // After an error a driver would wait half a second before it asked the same server again.
      Client member = connect_to(host);
      if (!await_election(member)) continue;
      for (int index = 0; index < kRegisters; ++index) write(member, index, random);
      while (run_.pace(random) && read(member, below(random, kRegisters), random, options)) {
        run_.count("register: a read of one member");
      }
    }
  }

  bool await_election(Client& member) {
    try {
      while (!run_.closing()) {
        std::this_thread::sleep_for(kPollInterval);
        if (member.admin(Document{{"hello", 1}})["isWritablePrimary"].truthy()) return true;
      }
    } catch (const Error&) {
      run_.count("register: a member was down");
    }
    return false;
  }

  // A server does not take a client's word for a time far ahead of its own clock.
  void attempt_causally(const char* activity, FunctionRef<void()> operation) {
    const auto unless_too_far_ahead = [&] {
      try {
        operation();
      } catch (const Error& error) {
        if (run_.count_of("fault: clocks") == 0 ||
            std::ranges::count(kTimeRefusals, error.code()) == 0) {
          throw;
        }
        run_.count("register: a session's time was refused");
      }
    };
    attempt(run_, activity, unless_too_far_ahead, {ErrorCode::kMaxTimeMSExpired});
  }

  void be_causal(Client& client, Random& random) {
    std::optional<Session> session;
    insist("a session", [&] { return (session = client.start_session()).has_value(); });
    Collection versions =
        client.collection(kDatabase, "versions", ReadPreference::kSecondaryPreferred);
    const Document increment{{"update", Document{{"$inc", Document{{"version", 1}}}}},
                             {"new", true}};
    const Document impatient{{"maxTimeMS", kLagMillis}};
    std::vector<SessionStep> steps;
    const auto record = [&steps](DocumentView row, bool wrote) {
      steps.push_back({row["_id"].as_int(), row["version"].to_long(), wrote});
    };
    while (run_.pace(random)) {
      const Document filter = filter_for(below(random, kRegisters), random);
      const auto write = [&] {
        record(modify(versions, filter, session->options(increment)), true);
      };
      const auto read = [&] {
        const bool all = one_in(random, 2);
        const std::vector<Document> rows =
            versions.find(all ? DocumentView() : filter.view(), session->options(impatient));
        if (rows.size() != (all ? kRegisters : 1)) {
          fail(ErrorCode::kNoMatchingDocument, "{} rows came", rows.size());
        }
        for (const Document& row : rows) record(row, false);
      };
      if (one_in(random, 2)) attempt_causally("register: a causal write", write);
      attempt_causally("register: a causal read", read);
    }
    report(run_, "a causal session", check_session(steps));
  }

  Run& run_;
  std::atomic<std::int64_t> last_value_ = 0;
  std::array<Shared<std::vector<RegisterOperation>>, kRegisters> histories_;
};

}  // namespace

std::unique_ptr<Workload> make_register_workload(Run& run, Random&) {
  return std::make_unique<Registers>(run);
}

}  // namespace ostraca::test
