#include <fcntl.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>

#include "tests/unit/error_of.h"
#include "tests/unit/replication/toy.h"

namespace ostraca::replication {
namespace {

using test::error_of;

constexpr std::uint64_t kSegmentBytes = Log::kMinSegmentBytes;

std::string payload_of(Index index, Term term, std::size_t size) {
  std::string payload = fmt::format("<{}/{}>", index, term);
  payload.resize(std::max(size, payload.size()), '.');
  return payload;
}

// One write, and so one sync.
void append(Log& log, Index first, Index last, Term term = 2, std::size_t size = 100) {
  std::vector<Entry> entries;
  for (Index index = first; index <= last; ++index) {
    entries.push_back(Entry::make(EntryKind::kData, Buffer(payload_of(index, term, size))));
    entries.back().index = index;
    entries.back().term = term;
  }
  log.append(entries, first - 1);
}

bool holds(const Log& log, Index first, Index last, Term term = 2, std::size_t size = 100) {
  while (first <= last) {
    const std::vector<Entry> entries = log.read(first, last, 100'000);
    if (entries.empty()) return false;
    for (const Entry& entry : entries) {
      if (entry.index != first || entry.payload != payload_of(first++, term, size)) return false;
    }
  }
  return true;
}

std::vector<std::string> files(const std::string& directory, std::string_view suffix) {
  std::vector<std::string> paths;
  for (const std::string& name : list_folder(directory)) {
    if (name.ends_with(suffix)) paths.push_back(directory + "/" + name);
  }
  return paths;
}

void damage(const std::string& directory, std::string_view text) {
  for (const std::string& path : files(directory, ".log")) {
    const std::size_t at = read_file(path)->find(text);
    if (at != std::string::npos) return File(path, O_RDWR).write(at, "!!");
  }
  FAIL("no segment holds " << text);
}

struct LogFolder {
  Log& open(Index durable = 0) {
    log.reset();
    return log.emplace(folder.path(), kSegmentBytes, LogBase{.index = durable});
  }
  ErrorCode open_error() {
    return error_of([this] { open(); });
  }

  ScratchFolder folder;
  std::optional<Log> log;
};

// Dies during install_checkpoint(), before or after taking effect.
class DyingMachine : public ToyMachine {
 public:
  DyingMachine(const std::string& directory, bool takes_effect)
      : ToyMachine(directory), takes_effect_(takes_effect) {}
  void install_checkpoint(const std::string& directory) override {
    if (takes_effect_) ToyMachine::install_checkpoint(directory);
    fail(ErrorCode::kInternalError, "crash");
  }

 private:
  bool takes_effect_;
};

}  // namespace

TEST_CASE_METHOD(LogFolder, "the log keeps entries of any size across segments and restarts") {
  append(open(), 1, 5000);
  append(*log, 5001, 5002, 2, 3 * kSegmentBytes);
  append(open(), 5003, 5010, 3);
  open();
  CHECK(log->outline().last() == 5010);
  CHECK(log->outline().term_at(5002) == 2);
  CHECK(log->recovered_commit() == 5002);
  CHECK(holds(*log, 1, 5000));
  CHECK(holds(*log, 2777, 2777));
  CHECK(holds(*log, 5001, 5002, 2, 3 * kSegmentBytes));
  CHECK(holds(*log, 5003, 5010, 3));
  CHECK(log->read(5011, 5011, 1).empty());
}

TEST_CASE_METHOD(LogFolder, "a torn last write is dropped, and its later pieces never come back") {
  append(open(), 1, 3);
  append(*log, 4, 6);
  damage(folder.path(), "<5/2>");
  CHECK(open().outline().last() == 4);
  append(*log, 5, 5);
  CHECK(open().outline().last() == 5);
  CHECK(holds(*log, 1, 5));
}

TEST_CASE_METHOD(LogFolder, "damage that no crash explains stops the log from opening") {
  append(open(), 1, 3);
  append(*log, 4, 6);
  SECTION("before a later write") { damage(folder.path(), "<2/2>"); }
  SECTION("in the last write before a clean stop") {
    log->seal(6);
    damage(folder.path(), "<6/2>");
  }
  SECTION("in the last write and all that follows it, after a clean stop") {
    log->seal(6);
    const std::string path = files(folder.path(), ".log").back();
    File(path, O_RDWR).write(read_file(path)->find("<6/2>"), std::string(512, '!'));
  }
  SECTION("in the last write, once a read has met it") {
    damage(folder.path(), "<6/2>");
    CHECK(error_of([this] { log->read(6, 6, 1); }) == ErrorCode::kChecksumMismatch);
  }
  SECTION("the last segment missing after a clean stop") {
    append(open(), 7, 7);
    log->seal(7);
    remove_file(files(folder.path(), ".log").back());
  }
  SECTION("in an earlier segment") {
    open();
    damage(folder.path(), "<6/2>");
  }
  SECTION("in a segment's header") { damage(folder.path(), "LOG1"); }
  SECTION("a missing segment") {
    append(*log, 7, 5000);
    remove_file(files(folder.path(), ".log").at(1));
  }
  CHECK(open_error() == ErrorCode::kChecksumMismatch);
}

TEST_CASE_METHOD(LogFolder, "a log may get shorter after a clean stop") {
  append(open(), 1, 6);
  log->seal(1);
  append(open(), 3, 3, 3);
  CHECK(open().outline().last() == 3);
}

TEST_CASE_METHOD(LogFolder, "no flipped bit in the last write passes for a tear") {
  constexpr std::size_t kRecordHeadBytes = 56;
  // The locator of the largest wraps round.
  for (const std::size_t size : {std::size_t{10}, std::size_t{1000}, std::size_t{17} << 20U}) {
    const std::size_t total = kRecordHeadBytes + size;
    for (std::size_t from_end = 1; from_end <= total; from_end += size < 100 ? 5 : total / 3 + 7) {
      CAPTURE(size, from_end);
      open().reset({.term = 2});
      append(*log, 1, 1, 2, size);
      const File file(files(folder.path(), ".log").back(), O_RDWR);
      const std::uint64_t at = log->used_bytes() - from_end;
      char byte = 0;
      file.read(at, {&byte, 1});
      file.write(at, std::string(1, static_cast<char>(byte ^ 1 << from_end % 8)));
      CHECK(holds(open(), 1, 1, 2, size));
    }
  }
}

TEST_CASE_METHOD(LogFolder, "damaged entries that the state has flushed are cut") {
  append(open(), 1, 8000);
  SECTION("a record") { damage(folder.path(), "<2500/2>"); }
  SECTION("a header") { File(files(folder.path(), ".log").at(1), O_RDWR).write(0, "!!"); }
  SECTION("a missing segment") { remove_file(files(folder.path(), ".log").at(1)); }
  CHECK(error_of([this] { open(2600); }) == ErrorCode::kChecksumMismatch);
  const Index base = open(7000).base();
  CHECK((2500 <= base && base <= 7000));
  CHECK(holds(open(), base + 1, 8000));
}

TEST_CASE_METHOD(LogFolder, "a replaced suffix stays replaced, even if its files outlive a crash") {
  append(open(), 1, 5000);
  std::vector<std::pair<std::string, std::string>> before;
  for (const std::string& path : files(folder.path(), ".log")) {
    before.emplace_back(path, *read_file(path));
  }
  append(*log, 100, 110, 3);
  CHECK(holds(*log, 100, 110, 3));
  for (const auto& [path, contents] : before) write_file(path, contents);
  CHECK(open().outline().last() == 110);
  CHECK(holds(*log, 1, 99));
  CHECK(holds(*log, 100, 110, 3));
}

TEST_CASE_METHOD(LogFolder, "cut segments are reused, and their old records are not entries") {
  append(open(), 1, 8000);
  const Index cut = log->plan_cut({.durable = 7000, .held_by_responsive = 8000});
  CHECK((5000 < cut && cut <= 7000));
  log->cut(cut);
  CHECK(log->read(cut, cut, 1).empty());
  REQUIRE_FALSE(files(folder.path(), ".spare").empty());
  log->reset({.index = 0, .term = 2});
  CHECK(open().outline().last() == 0);
  append(*log, 1, 3);
  log->drop_surplus();
  CHECK(files(folder.path(), ".spare").empty());
  CHECK(open().outline().last() == 3);
}

TEST_CASE_METHOD(LogFolder, "retention keeps more for members that need it") {
  append(open(), 1, 10'000);
  Retention retention{.durable = 10'000, .bytes = kSegmentBytes, .max_bytes = 4 * kSegmentBytes};
  const Index for_responsive = log->plan_cut(retention);
  retention.held_by_responsive = 10'000;
  const Index for_absent = log->plan_cut(retention);
  CHECK(0 < for_responsive);
  CHECK(for_responsive < for_absent);
  log->cut(for_absent);
  CHECK(log->used_bytes() >= kSegmentBytes);
  retention.durable = 10;
  CHECK(log->plan_cut(retention) == log->base());
}

TEST_CASE("a crash while installing a checkpoint leaves the old state and log, or the new") {
  for (const bool takes_effect : {false, true}) {
    const ScratchFolder scratch;
    const std::string path = scratch.path() + "/replication";
    {
      Folder folder(path, "here", kSegmentBytes, 0);
      append(folder.log(), 1, 3);
      ToyMachine source(scratch.path());
      for (Index index = 1; index <= 9; ++index) source.apply({{{index, "x"}}});
      source.create_checkpoint(folder.incoming_path());
      DyingMachine machine(scratch.path(), takes_effect);
      CHECK_THROWS_AS(folder.install({.index = 9, .term = 4}, machine), Error);
    }
    const Index durable = ToyMachine(scratch.path()).durable_index();
    const auto recovered = Folder(path, "here", kSegmentBytes, durable).recovered();
    CHECK(recovered.log.last() == (takes_effect ? 9 : 3));
    CHECK(recovered.vote.term == (takes_effect ? 4 : 2));
  }
}

TEST_CASE("the vote survives a restart, and a folder with parts missing is refused") {
  const ScratchFolder scratch;
  const auto open = [&](Index durable) {
    return std::make_unique<Folder>(scratch.path(), "here", kSegmentBytes, durable);
  };
  const Vote vote{7, ServerId{3}};
  open(0)->save_vote(vote);
  CHECK(open(0)->recovered().vote == vote);
  CHECK(error_of([&] { open(5); }) == ErrorCode::kChecksumMismatch);
  remove_folder(scratch.path() + "/log");
  CHECK(error_of([&] { open(0); }) == ErrorCode::kChecksumMismatch);
}

}  // namespace ostraca::replication
