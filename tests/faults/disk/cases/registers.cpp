#include "tests/faults/disk/cases/registers.h"

#include <optional>

namespace ostraca::test {
namespace {

constexpr const char* kDatabase = "disk";
constexpr const char* kCollection = "registers";
constexpr std::size_t kMaxWords = 1000;

Document make_register(int id, int version) {
  std::mt19937_64 random(id * 1'000'003 + version);
  std::vector<std::uint64_t> words(1 + random() % kMaxWords);
  for (std::uint64_t& word : words) word = random();
  const std::string_view bytes(reinterpret_cast<const char*>(words.data()), words.size() * 8);
  return {{"_id", id}, {"version", version}, {"noise", Binary{bytes}}};
}

std::vector<Document> read_all(const Machine& machine, std::string_view index) {
  const Document command{{"find", kCollection}, {"hint", index}};
  return machine.server.client().drain(kDatabase, command, ReadPreference::kNearest);
}

}  // namespace

Registers::Registers(Rack& rack) : rack_(rack) {
  const Document index{{"key", Document{{"version", 1}}}, {"name", "version"}};
  rack.primary().server.client().run(
      kDatabase, Document{{"createIndexes", kCollection}, {"indexes", Array{index}}});
  start();
}

void Registers::start() {
  while (writers_.size() < kWriters) {
    writers_.emplace_back([this, writer = static_cast<int>(writers_.size())](
                              const std::stop_token& stop) { run(stop, writer); });
  }
}

void Registers::stop() { writers_.clear(); }

void Registers::run(const std::stop_token& stop, int writer) {
  std::minstd_rand random(acknowledged_ + writer + 1);
  std::optional<Client> client;
  while (!stop.stop_requested()) {
    const int id = static_cast<int>(random() % (kCount / kWriters)) * kWriters + writer;
    const int version = ++versions_[id].attempted;
    // A write that was given up for lost may yet arrive, and must not undo a later one.
    const Document filter{{"_id", id}, {"version", Document{{"$lt", version}}}};
    try {
      if (!client) {
        const Machine& machine = rack_.machines()[random() % rack_.machines().size()];
        client = Client::direct(machine.server.address(), "retryWrites=false&socketTimeoutMS=1000");
      }
      client->collection(kDatabase, kCollection)
          .replace_one(filter, make_register(id, version), Document{{"upsert", true}});
      versions_[id].acknowledged = version;
      ++acknowledged_;
    } catch (const Error&) {
      client.reset();
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }
}

void Registers::write(int count) {
  start();
  poll_until("writes", [this, goal = acknowledged_ + count] { return acknowledged_ >= goal; });
}

std::string Registers::judge(const Machine& machine, bool must_be_current) const {
  for (const char* index : {"_id_", "version"}) {
    std::array<int, kCount> found{};
    for (const Document& document : read_all(machine, index)) {
      const auto id = static_cast<int>(document["_id"].to_long());
      const auto version = static_cast<int>(document["version"].to_long());
      if (found.at(id) != 0 || version > versions_[id].attempted ||
          document.bytes() != make_register(id, version).bytes()) {
        return fmt::format("version {} of {} is wrong, by the index {}", version, id, index);
      }
      found[id] = version;
    }
    for (int id = 0; must_be_current && id < kCount; ++id) {
      const int wanted = versions_[id].acknowledged;
      if (found[id] < wanted) return fmt::format("version {} of {} is lost", wanted, id);
    }
  }
  return {};
}

std::string Registers::find_wrong(const Machine& machine) const { return judge(machine, false); }

std::string Registers::find_wrong_or_lost(const Machine& machine) const {
  return judge(machine, true);
}

void Registers::check() {
  stop();
  const Document everywhere{{"w", static_cast<int>(rack_.machines().size())}, {"wtimeout", 5000}};
  poll_until("a write to reach every member", [&] {
    rack_.primary()
        .server.client()
        .collection(kDatabase, "marks")
        .insert_one({}, Document{{"writeConcern", everywhere}});
    return true;
  });
  for (const Machine& machine : rack_.machines()) {
    INFO(machine.server.address());
    std::string fault;
    poll_until("a member to answer", [&] {
      fault = find_wrong_or_lost(machine);
      return true;
    });
    CAPTURE(fault);
    REQUIRE(fault.empty());
  }
}

}  // namespace ostraca::test
