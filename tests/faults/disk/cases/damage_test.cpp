#include <algorithm>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <filesystem>
#include <fstream>
#include <thread>

#include "tests/cluster/seeds.h"
#include "tests/faults/disk/cases/registers.h"

namespace ostraca::test {
namespace {

namespace fs = std::filesystem;

constexpr int kExitDamaged = 62;
constexpr const char* kKindsOfFile[] = {".log",    ".sst",    "identity", "MANIFEST", "CURRENT",
                                        ".format", "OPTIONS", "IDENTITY", ".seal"};

void flip_bit_at(const std::string& path, std::uint64_t offset, std::uint64_t bit) {
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
  const auto at = static_cast<std::streamoff>(offset);
  const int byte = file.seekg(at).get();
  REQUIRE(file.seekp(at).put(static_cast<char>(byte ^ 1 << bit)).flush().good());
}

// A stopped member's files, to go back to.
class Spare {
 public:
  explicit Spare(Machine& machine) : machine_(machine) {
    fs::copy(machine.server.data_folder(), copy_.path(), fs::copy_options::recursive);
  }

  void restore() {
    machine_.server.kill();
    fs::remove_all(machine_.server.data_folder());
    fs::copy(copy_.path(), machine_.server.data_folder(), fs::copy_options::recursive);
    machine_.disk.settle();
  }

 private:
  Machine& machine_;
  TemporaryFolder copy_;
};

void require_right_unless_stopped(Machine& machine, const Registers& registers) {
  std::string fault;
  poll_until("an answer or an exit", [&] {
    if (machine.server.running()) fault = registers.find_wrong_or_lost(machine);
    return true;
  });
  CAPTURE(fault);
  REQUIRE(fault.empty());
}

// Either every answer is right, or it stops and names the file. Returns whether it stopped.
bool serves_or_stops(Machine& machine, const Registers& registers, const std::string& harmed) {
  CAPTURE(harmed);
  const std::vector<std::string> tables = machine.files(".sst");
  machine.server.launch();
  machine.await_start();
  require_right_unless_stopped(machine, registers);
  if (machine.server.running() && !machine.has_logged("Found damage")) return false;
  // A compaction may have found it just now.
  if (!machine.await_start()) return false;
  REQUIRE(machine.server.process().wait() == kExitDamaged);
  const bool is_table = harmed.ends_with(".sst");
  // For a table that it cannot open, RocksDB names the MANIFEST that lists it.
  REQUIRE((machine.has_logged(fs::path(harmed).stem().string()) ||
           (is_table && machine.has_logged("MANIFEST"))));
  REQUIRE(machine.files("damaged").empty());
  REQUIRE(fs::exists(harmed));
  // With a wrong idea of which tables are live, RocksDB would delete the others.
  if (!is_table && harmed.find("/store/") != std::string::npos)
    REQUIRE(machine.files(".sst") == tables);
  return true;
}

// Leaves several table files in one level.
void fill_and_compact(Rack& rack, Registers& registers) {
  registers.write(1500);
  registers.check();
  for (Machine& machine : rack.machines()) {
    machine.server.client().run("disk", Document{{"compact", "registers"}, {"force", true}},
                                ReadPreference::kNearest);
  }
}

void harm_every_table(Rack& rack, Machine& machine) {
  for (const std::string& path : machine.files(".sst")) {
    flip_bit_at(path, rack.below(fs::file_size(path) / 2), rack.below(8));
  }
}

// Reads all until it has met its damage, and allows no wrong answer meanwhile.
void read_until_found(Machine& machine, const Registers& registers) {
  poll_until("the damage to be found", [&] {
    if (machine.has_logged("Found damage")) return true;
    const std::string fault = registers.find_wrong(machine);
    CAPTURE(fault);
    REQUIRE(fault.empty());
    return false;
  });
}

std::int64_t identity_of(const Machine& machine) {
  return machine.server.client().admin(Document{{"_replSetProbe", 1}})["server"].to_long();
}

// A new identity gets its vote a moment after it has caught up.
void await_all_votes(Rack& rack) {
  poll_until("the set to settle", [&] {
    Client client = rack.primary().server.client();
    const Document command{{"replSetGetConfig", 1}, {"commitmentStatus", true}};
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    return client.admin(command)["commitmentStatus"].truthy();
  });
}

TEST_CASE("a lone member with a harmed file is right, or stops and says why", "[damage]") {
  const int seed = GENERATE(range(0, seeds(1)));
  CAPTURE(seed);
  Rack rack(1, seed);
  Registers registers(rack);
  Machine& machine = rack.any();
  registers.write(1000 + static_cast<int>(rack.below(500)));
  registers.stop();
  machine.server.kill();
  Spare spare(machine);
  int stops = 0;
  for (const char* kind : kKindsOfFile) {
    spare.restore();
    stops += serves_or_stops(machine, registers, machine.disk.flip_bit(rack.next_seed(), kind));
  }
  CHECK(stops >= 5);

  // After a clean stop, no damage to the log can pass for a tear.
  spare.restore();
  machine.server.start();
  registers.write(50);
  registers.stop();
  machine.server.stop();
  Spare sealed(machine);
  for (const char* kind : kKindsOfFile) {
    sealed.restore();
    serves_or_stops(machine, registers, machine.disk.scramble_sector(rack.next_seed(), kind));
  }
}

TEST_CASE("a bit that flips under a running member gives no wrong answer", "[damage]") {
  const int seed = GENERATE(range(0, seeds(1)));
  const char* kind = GENERATE(from_range(kKindsOfFile));
  CAPTURE(seed, kind);
  Rack rack(1, seed);
  Registers registers(rack);
  Machine& machine = rack.any();
  poll_until("a flush", [&] { return !machine.files(".sst").empty(); });
  registers.write(static_cast<int>(rack.below(50)));
  registers.stop();
  std::string harmed;
  poll_until("a file with contents", [&] {
    harmed = machine.disk.flip_bit(rack.next_seed(), kind);
    return !harmed.empty();
  });
  registers.start();
  poll_until("an exit or more writes", [&, goal = registers.acknowledged() + 20] {
    return !machine.server.running() || registers.acknowledged() >= goal;
  });
  registers.stop();
  require_right_unless_stopped(machine, registers);
  if (!machine.server.running()) REQUIRE(machine.server.process().wait() == kExitDamaged);
  machine.server.kill();
  serves_or_stops(machine, registers, harmed);
}

TEST_CASE("no part of a table file can be damaged and give a wrong answer", "[damage]") {
  const int seed = GENERATE(range(0, seeds(1)));
  CAPTURE(seed);
  Rack rack(1, seed);
  Registers registers(rack);
  Machine& machine = rack.any();
  fill_and_compact(rack, registers);
  machine.server.stop();
  Spare spare(machine);
  const std::vector<std::string> tables = machine.files(".sst");
  REQUIRE(tables.size() >= 2);
  for (const std::string& path : tables) {
    // The first block, which a scan enters from the file before; then the footer, the properties,
    // the index and the filter.
    spare.restore();
    const std::uint64_t size = fs::file_size(path);
    for (const std::uint64_t reach : {0, 53, 53, 1200, 4000}) {
      const std::uint64_t offset = reach == 0 ? 10 : size - 1 - rack.below(std::min(reach, size));
      CAPTURE(size, offset);
      spare.restore();
      flip_bit_at(path, offset, rack.below(8));
      serves_or_stops(machine, registers, path);
    }
  }
}

TEST_CASE("a lone member that has lost a file keeps the others", "[damage]") {
  Rack rack(1, 0);
  Registers registers(rack);
  Machine& machine = rack.any();
  registers.write(kWritesBeyondTheLog);
  registers.stop();
  machine.server.stop();
  Spare spare(machine);
  for (const char* kind : {"CURRENT", "MANIFEST", ".sst"}) {
    CAPTURE(kind);
    spare.restore();
    fs::remove(machine.files(kind).front());
    const std::vector<std::string> tables = machine.files(".sst");
    machine.server.launch();
    REQUIRE(machine.await_start() == kExitDamaged);
    CHECK(machine.has_logged("Restore a backup"));
    CHECK(machine.files(".sst") == tables);
  }
}

TEST_CASE("a member of a set repairs whichever file was harmed", "[damage]") {
  const int seed = GENERATE(range(0, seeds(1)));
  CAPTURE(seed);
  Rack rack(3, seed);
  Registers registers(rack);
  registers.write(kWritesBeyondTheLog);
  for (const std::string_view kind : {"MANIFEST", "identity", ".log", ".sst", "CURRENT"}) {
    Machine& machine = rack.any();
    const std::int64_t identity = identity_of(machine);
    machine.cut_power(rack.next_seed());
    const std::string harmed = machine.disk.scramble_sector(rack.next_seed(), kind);
    CAPTURE(harmed);
    // The power may fail during the repair too.
    machine.disk.kill_at(1 + static_cast<int>(rack.below(12)), "damaged");
    machine.server.launch();
    if (machine.await_start()) machine.cut_power(rack.next_seed());
    machine.disk.cancel_fault();
    rack.start_all();
    registers.write(100);
    registers.check();
    if (kind != ".log") CHECK((identity_of(machine) != identity) == (kind == "identity"));
    if (kind != ".log" && kind != ".sst") CHECK_FALSE(machine.files("/reason").empty());
    await_all_votes(rack);
  }
}

TEST_CASE("two running members of three, the primary one of them, repair their data", "[damage]") {
  const int seed = GENERATE(range(0, seeds(1)));
  CAPTURE(seed);
  Rack rack(3, seed);
  Registers registers(rack);
  fill_and_compact(rack, registers);
  // Nothing is then in their caches.
  for (Machine& machine : rack.machines()) machine.server.stop();
  rack.start_all();
  Machine& primary = rack.primary();
  Machine& follower = rack.secondary();
  harm_every_table(rack, primary);
  harm_every_table(rack, follower);

  // The primary finds its own as it sends the follower a copy.
  read_until_found(follower, registers);
  poll_until("the primary's damage", [&] { return primary.has_logged("Found damage"); });
  registers.write(100);
  rack.start_all();
  registers.check();
  for (Machine* machine : {&primary, &follower}) CHECK(machine->files("/reason").size() == 1);
}

TEST_CASE("a primary sends no damaged entry from its log", "[damage]") {
  Rack rack(3, 0);
  Registers registers(rack);
  Machine& primary = rack.primary();
  Machine& late = rack.secondary();
  registers.check();
  late.server.stop();
  registers.write(60);
  registers.stop();
  // Its memory then has no copy of the entries.
  std::this_thread::sleep_for(std::chrono::milliseconds(300));
  std::vector<std::string> segments = primary.files("/log/");
  std::erase_if(segments, [](const std::string& path) { return !path.ends_with(".log"); });
  const std::string newest = segments.back();
  const std::size_t document = read_file(newest).rfind("noise");
  REQUIRE(document != std::string::npos);
  flip_bit_at(newest, document, 0);
  flip_bit_at(newest, document + 1, 0);
  // It is in the last write, where a restart could take it for a tear.
  late.server.start();
  poll_until("the damage", [&] { return primary.has_logged("new identity"); });
  rack.start_all();
  registers.check();
}

TEST_CASE("a damaged member of a set that is started alone does not serve an empty folder",
          "[damage]") {
  Rack rack(3, 0);
  Machine& machine = rack.any();
  machine.server.stop();
  machine.disk.flip_bit(0, "identity");
  const Finished alone =
      run_program({program_path("ostraca-shard"), "--port", std::to_string(machine.server.port()),
                   "--dbpath", machine.server.data_folder()});
  CHECK(alone.status == kExitDamaged);
  CHECK(machine.files("damaged").empty());
}

TEST_CASE("one voter of two keeps a damaged log, which the other could not replace", "[damage]") {
  Rack rack(2, 0);
  Machine& machine = rack.any();
  machine.server.stop();
  machine.disk.flip_bit(0, "identity");
  machine.server.launch();
  REQUIRE(machine.await_start() == kExitDamaged);
  CHECK(machine.has_logged("force a reconfiguration"));
  CHECK(machine.files("damaged").empty());
}

}  // namespace
}  // namespace ostraca::test
