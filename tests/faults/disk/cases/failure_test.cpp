#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <cerrno>
#include <thread>

#include "tests/cluster/seeds.h"
#include "tests/faults/disk/cases/registers.h"

namespace ostraca::test {
namespace {

using std::chrono::milliseconds;

constexpr const char* kWritten[] = {".log", ".sst", "MANIFEST", ".seal", ".spare", "store", "/log"};

// Some failures need not stop it, as that of a spare file does not.
void write_until_struck(Machine& machine, Registers& registers) {
  registers.start();
  poll_until("the fault", [&] { return !machine.disk.is_fault_pending(); });
  poll_until("an exit or more writes", [&, goal = registers.acknowledged() + 200] {
    return !machine.server.running() || registers.acknowledged() >= goal;
  });
  if (machine.server.running()) return;
  machine.server.process().wait();
  REQUIRE(machine.has_logged("cannot go on"));
  REQUIRE(machine.has_logged("Input/output error"));
}

TEST_CASE("a failed sync or write loses nothing, though the cache hides it", "[failure]") {
  const int seed = GENERATE(range(0, seeds(1)));
  const auto fault = GENERATE(&SimulatedDisk::fail_next_sync, &SimulatedDisk::fail_next_write);
  CAPTURE(seed, fault == &SimulatedDisk::fail_next_sync);
  Rack rack(1, seed);
  Registers registers(rack);
  Machine& machine = rack.any();
  for (const char* name : kWritten) {
    CAPTURE(name);
    registers.write(static_cast<int>(rack.below(300)));
    (machine.disk.*fault)(name);
    write_until_struck(machine, registers);
    // The next process reads from the cache what the disk lacks, and builds on it.
    rack.start_all();
    registers.write(5);
    machine.cut_power(rack.next_seed());
    rack.start_all();
    REQUIRE_FALSE(machine.has_logged("damage"));
    registers.check();
  }
}

TEST_CASE("a read that the disk fails counts as damage", "[failure]") {
  Rack rack(3, 0);
  Registers registers(rack);
  registers.write(kWritesBeyondTheLog);
  registers.check();
  Machine& machine = rack.secondary();
  machine.server.restart();
  rack.start_all();
  machine.disk.fail_next_read(".sst", EIO);
  registers.check();
  CHECK(machine.files("/reason").size() == 1);
}

TEST_CASE("a read that fails for another reason is no damage", "[failure]") {
  Rack rack(3, 0);
  Registers registers(rack);
  registers.write(kWritesBeyondTheLog);
  registers.check();
  Machine& machine = rack.secondary();
  for (const char* name : {".sst", "MANIFEST", ".log"}) {
    CAPTURE(name);
    machine.server.stop();
    machine.disk.fail_next_read(name, ENOMEM);
    machine.server.launch();
    machine.await_start();
    REQUIRE_FALSE(machine.disk.is_fault_pending());
    REQUIRE_FALSE(machine.has_logged("damage"));
    rack.start_all();
  }
  registers.check();
}

TEST_CASE("a disk that fills and empties at any moment stops no member", "[failure]") {
  const int seed = GENERATE(range(0, seeds(1)));
  const int size = GENERATE(1, 3);
  CAPTURE(seed, size);
  Rack rack(size, seed);
  Registers registers(rack);
  for (int round = 0; round < 4; ++round) {
    registers.write(static_cast<int>(rack.below(300)));
    Machine& machine = rack.any();
    machine.disk.set_full(true);
    const bool restarts = rack.below(4) == 0;
    std::this_thread::sleep_for(milliseconds(rack.below(100)));
    if (restarts) {
      machine.cut_power(rack.next_seed());
      machine.server.launch();
    }
    std::this_thread::sleep_for(milliseconds(rack.below(200)));
    machine.disk.set_full(false);
    REQUIRE_FALSE(machine.await_start());
    REQUIRE_FALSE(machine.has_logged("damage"));
  }
  registers.check();
}

TEST_CASE("a primary whose disk hangs gives way, unless the others hang too", "[failure]") {
  Rack rack(3, 0);
  Registers registers(rack);
  Machine& primary = rack.primary();
  Machine& follower = rack.secondary();
  registers.write(10);
  follower.disk.stall(kPatience);
  registers.write(10);
  primary.disk.stall(kPatience);
  std::this_thread::sleep_for(milliseconds(2500));
  CHECK_FALSE(primary.has_logged("stepping down"));

  follower.disk.stall({});
  registers.write(50);
  CHECK(primary.has_logged("the disk does not answer"));
  CHECK_FALSE(primary.is_primary());
  primary.disk.stall({});
  registers.check();
}

}  // namespace
}  // namespace ostraca::test
