#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <csignal>
#include <filesystem>

#include "tests/cluster/seeds.h"
#include "tests/faults/disk/cases/registers.h"

namespace ostraca::test {
namespace {

// Of the changes to paths with this name, the power fails at one of the next few.
struct Moment {
  const char* name;
  int within;
};

constexpr Moment kWhileWriting[] = {{"", 200},     {".log", 20},    {".spare", 8}, {".sst", 12},
                                    {"store", 20}, {"MANIFEST", 4}, {"/log", 400}};
constexpr int kChangesOfAStart = 45;
constexpr int kChangesOfAFirstStart = 110;

void await_kill(Machine& machine) { REQUIRE(machine.server.process().wait() == 128 + SIGKILL); }

void kill_at(Rack& rack, Machine& machine, const Moment& moment) {
  machine.disk.kill_at(1 + static_cast<int>(rack.below(moment.within)), moment.name);
}

// The power fails at that change, or else once the member serves. Returns whether at that change.
bool start_and_cut_power(Rack& rack, Machine& machine, int change, std::string_view name = "") {
  machine.disk.kill_at(change, name);
  machine.server.launch();
  machine.await_start();
  machine.server.process().signal(SIGKILL);
  await_kill(machine);
  const bool has_struck = !machine.disk.is_fault_pending();
  machine.disk.cancel_fault();
  machine.cut_power(rack.next_seed());
  return has_struck;
}

TEST_CASE("a disk that ignores syncs loses acknowledged writes", "[power]") {
  Rack rack(1, 0);
  Registers registers(rack);
  Machine& machine = rack.any();
  machine.server.stop();
  machine.disk.settle();
  machine.disk.ignore_syncs(true);
  bool has_lost = false;
  for (int attempt = 0; attempt < 20 && !has_lost; ++attempt) {
    rack.start_all();
    registers.write(10);
    registers.stop();
    machine.cut_power(rack.next_seed());
    machine.server.launch();
    has_lost = machine.await_start() || !registers.find_wrong_or_lost(machine).empty();
  }
  CHECK(has_lost);
}

TEST_CASE("a lone member loses nothing to power cuts, nor to more while it starts", "[power]") {
  const int seed = GENERATE(range(0, seeds(1)));
  CAPTURE(seed);
  Rack rack(1, seed);
  Registers registers(rack);
  Machine& machine = rack.any();
  for (const Moment& moment : kWhileWriting) {
    CAPTURE(moment.name);
    registers.write(static_cast<int>(rack.below(400)));
    kill_at(rack, machine, moment);
    await_kill(machine);
    // What a mere kill leaves unsynced must not be relied on by the next process.
    if (rack.below(3) != 0) machine.cut_power(rack.next_seed());
    start_and_cut_power(rack, machine, 1 + static_cast<int>(rack.below(kChangesOfAStart)));
    rack.start_all();
    registers.check();
  }
}

// As a secondary it would answer a direct client, and lack the last write until its election.
TEST_CASE("a lone member is not readable before it has committed its whole log", "[power]") {
  Rack rack(1, 0);
  Machine& machine = rack.any();
  machine.server.client().collection("disk", "last").insert_one({});
  const auto term =
      machine.server.client().admin(Document{{"replSetGetStatus", 1}})["term"].to_long();
  machine.cut_power(0);
  rack.start_all();
  CHECK(machine.has_logged(fmt::format("RECOVERING in term {}", term)));
  CHECK_FALSE(machine.has_logged(fmt::format("SECONDARY in term {}", term)));
}

TEST_CASE("a torn end of the MANIFEST is cut off", "[power]") {
  Rack rack(1, 0);
  Registers registers(rack);
  Machine& machine = rack.any();
  registers.write(400);
  machine.server.kill();
  const std::string manifest = machine.files("MANIFEST").front();
  // A record's header, and zeros where the rest never reached the disk.
  write_file(manifest, read_file(manifest) + std::string("crc!\x09\0\x01", 7) + std::string(9, 0));
  rack.start_all();
  registers.check();
}

TEST_CASE("the power may fail at any step of the first start", "[power]") {
  const int seed = GENERATE(range(0, seeds(1)));
  constexpr int kStride = 5;
  Rack rack(1, seed);
  Machine& machine = rack.any();
  for (int change = 1 + seed % kStride; change < kChangesOfAFirstStart; change += kStride) {
    CAPTURE(seed, change);
    machine.server.kill();
    std::filesystem::remove_all(machine.server.data_folder());
    machine.disk.settle();
    const bool has_struck = start_and_cut_power(rack, machine, change);
    rack.start_all();
    machine.server.client().collection("disk", "first").insert_one({});
    if (!has_struck) break;
  }
}

TEST_CASE("a set loses nothing when all its members lose power at once", "[power]") {
  const int seed = GENERATE(range(0, seeds(1)));
  CAPTURE(seed);
  Rack rack(3, seed);
  Registers registers(rack);
  for (int round = 0; round < 3; ++round) {
    registers.write(static_cast<int>(rack.below(400)));
    Machine& first = rack.secondary();
    if (round == 1) {
      kill_at(rack, first, {"identity", 5});
      rack.primary().server.client().admin(Document{{"replSetStepDown", 10}, {"force", true}});
    } else {
      kill_at(rack, first, kWhileWriting[rack.below(std::size(kWhileWriting))]);
    }
    poll_until("the moment", [&] { return !first.disk.is_fault_pending() || round == 1; });
    for (Machine& machine : rack.machines()) machine.server.process().signal(SIGKILL);
    first.disk.cancel_fault();
    for (Machine& machine : rack.machines()) {
      await_kill(machine);
      machine.cut_power(rack.next_seed());
    }
    // Any two must have all.
    Machine& late = rack.any();
    for (Machine& machine : rack.machines()) {
      if (&machine != &late) machine.server.launch();
    }
    registers.write(1);
    rack.start_all();
    registers.check();
  }
}

TEST_CASE("the power may fail at any step of copying a checkpoint", "[power]") {
  const int seed = GENERATE(range(0, seeds(1)));
  CAPTURE(seed);
  Rack rack(3, seed);
  Registers registers(rack);
  Machine& late = rack.secondary();
  for (const Moment& moment : {Moment{"incoming", 20}, {"installing", 5}, {"store/", 75}}) {
    CAPTURE(moment.name);
    late.cut_power(rack.next_seed());
    registers.write(kWritesBeyondTheLog);
    registers.stop();
    kill_at(rack, late, moment);
    late.server.launch();
    poll_until("the copy", [&] { return !late.server.running() || late.has_logged("installed"); });
    late.server.process().signal(SIGKILL);
    await_kill(late);
    late.disk.cancel_fault();
    if (rack.below(3) != 0) late.cut_power(rack.next_seed());
    start_and_cut_power(rack, late, 1 + static_cast<int>(rack.below(kChangesOfAStart)));
    rack.start_all();
    registers.check();
  }
}

}  // namespace
}  // namespace ostraca::test
