// The replication log: its messages, its files, and what its entries hold.

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "server/log.h"
#include "server/query/update/edits.h"
#include "shard/bucket/description.h"
#include "shard/catalog/catalog.h"
#include "shard/replication/message.h"
#include "shard/replication/segment.h"
#include "shard/transaction/outcomes.h"
#include "shard/transaction/write_set.h"
#include "tests/fuzz/target.h"
#include "tests/support/machine.h"

namespace ostraca::fuzz {
namespace {

using namespace replication;
using shard::Item;
using shard::ItemKind;

constexpr Term kTerm = 2;

Buffer example_membership() {
  const Array members{Document{{"_id", 0}, {"host", "a:1"}, {"tags", Document{{"dc", "x"}}}}};
  const Membership membership{
      .config = SetConfig::parse(Document{{"_id", "rs"}, {"members", members}}),
      .servers = {{ServerId{1}, "a:1", true}}};
  return membership.encode();
}

std::vector<Entry> example_entries() {
  std::vector<Entry> entries{Entry::make(EntryKind::kData, Buffer("data")),
                             Entry::make(EntryKind::kMembership, example_membership()),
                             Entry::make(EntryKind::kData, {})};
  Index index = 0;
  for (Entry& entry : entries) {
    entry.index = ++index;
    entry.term = kTerm;
  }
  return entries;
}

std::string frame_of(const Message& message) {
  Buffer frame;
  encode_head(message, frame);
  for (const Entry& entry : message.entries) frame.append(entry.payload);
  return std::string(frame.view());
}

Seeds message_seeds() {
  return {frame_of({.term = kTerm, .index_term = kFirstTerm, .entries = example_entries()}),
          frame_of({.kind = MessageKind::kVote, .term = kTerm, .index_term = kFirstTerm}),
          frame_of({.kind = MessageKind::kAppendReply, .term = kTerm, .granted = true})};
}

void check_message(std::string_view input) {
  Buffer frame(input);
  if (input.size() >= sizeof(std::uint32_t)) store<std::uint32_t>(frame.data(), input.size());
  const Message message = decode_message(frame.view(), nullptr);
  expect_no_error([&message] {
    const std::string again = frame_of(message);
    expect(frame_of(decode_message(again, nullptr)) == again, "a message survives encoding");
    // What a follower does with the entries, and a restart with the membership.
    LogOutline log({message.index, message.index_term});
    for (const Entry& entry : message.entries) log.append(entry);
    LogBase::decode(log.base_at(log.last()).encode().view());
  });
}

Seeds segment_seeds() {
  const test::TemporaryFolder folder;
  const std::string path = folder.path() + "/segment";
  const std::vector<Entry> entries = example_entries();
  Segment segment(File(path + ".new", O_RDWR | O_CREAT), path, {}, false);
  Seeds seeds;
  for (const Entry& entry : entries) {
    segment.append({&entry, 1}, entry.index, kMaxInputBytes);
    seeds.push_back(test::read_file(path).substr(0, segment.used_bytes()));
  }
  segment.seal(entries.size());
  seeds.push_back(test::read_file(path).substr(0, segment.used_bytes() + 100));
  return seeds;
}

// Makes the salts and checksums right, by the format in docs/replication.md.
Buffer repaired_segment(std::string_view input) {
  constexpr std::size_t kHeaderChecksumAt = 8;
  constexpr std::size_t kSaltAt = 16;
  constexpr std::size_t kBaseSizeAt = 28;
  constexpr std::size_t kHeaderBytes = 32;
  constexpr std::size_t kPayloadChecksumAt = 32;
  constexpr std::size_t kPayloadSizeAt = 40;
  constexpr std::size_t kRecordChecksumAt = 52;
  constexpr std::size_t kRecordBytes = 56;

  Buffer file(input);
  if (input.size() < kHeaderBytes) return file;
  std::size_t at = kHeaderBytes + load<std::uint32_t>(&input[kBaseSizeAt]);
  store(file.data() + kHeaderChecksumAt, checksum(input.substr(kSaltAt, at - kSaltAt)));
  while (at + kRecordBytes <= input.size()) {
    char* record = file.data() + at;
    const std::size_t payload_bytes = load<std::uint32_t>(record + kPayloadSizeAt);
    store(record, load<std::uint64_t>(&input[kSaltAt]));
    store(record + kPayloadChecksumAt, checksum(input.substr(at + kRecordBytes, payload_bytes)));
    store<std::uint32_t>(record + kRecordChecksumAt, checksum({record, kRecordChecksumAt}));
    at += kRecordBytes + payload_bytes;
  }
  return file;
}

void check_recovery(std::string_view contents, std::optional<Index> through) {
  const Descriptor memory(::memfd_create("segment", 0));
  const std::string path = fmt::format("/proc/self/fd/{}", memory.get());
  File(path, O_WRONLY).write(0, contents);
  Segment segment(path);
  LogOutline log(segment.base());
  segment.recover(through, log);
  expect_no_error([&] {
    const std::vector<Entry> entries = segment.read(log.base() + 1, log.last(), kMaxInputBytes);
    expect(entries.size() == log.last() - log.base(), "all that was recovered can be read");
    for (const Entry& entry : entries) {
      expect(entry.term == log.term_at(entry.index), "an entry has the term that was recovered");
      expect(entry.kind <= EntryKind::kMembership, "an entry is of a known kind");
    }
  });
}

void check_segment(std::string_view input) {
  // Each bit that is mended would be a warning.
  static std::once_flag silenced;
  std::call_once(silenced, [] { log::open({}, true, log::Level::kError); });
  const Buffer repaired = repaired_segment(input);
  succeeds([&] { check_recovery(input, std::nullopt); });
  succeeds([&] { check_recovery(repaired.view(), 2); });
  check_recovery(repaired.view(), std::nullopt);
}

Buffer example_outcomes() {
  shard::OutcomeTable table;
  const Stamp none;
  shard::OutcomeTable::Checkout session(table, Uuid(), TxnNumber{1}, none);
  Buffer outcomes(session.encode(StatementId{0}, {.upserted_id = 1, .document = DocumentView()}));
  const StatementId inserts[] = {StatementId{1}, StatementId{2}};
  outcomes.append(session.encode_inserts(inserts));
  return outcomes;
}

void add_example_events(shard::EventWriter& events) {
  const Document before{{"_id", 1}, {"text", std::string(60, 'x')}, {"a", 1}};
  const Document after{{"_id", 1}, {"text", before["text"]}, {"b", Array{2}}};
  Buffer edits;
  query::find_edits(before, after, edits);
  const shard::CatalogEntry entry{.collection = std::make_shared<shard::Collection>()};
  events.add_insert(entry, shard::RecordId(1));
  events.add_update(entry, shard::RecordId::of_key("key"), before, edits.view());
  events.add_update(entry, after, before, edits.view());
  events.add_delete(entry, before);
  const Document description = shard::BucketDescription{{"t", "m"}, 1, "bucket"}.encode();
  events.add_insert(entry, shard::RecordId::of_key("key"), description);
  events.add_bucket_update(entry, after, description, edits.view());
  events.add_bucket_delete(entry, description);
  events.add_database_drop("db");
}

Seeds entry_seeds() {
  shard::WriteSetBuilder plain;
  plain.put("b", "value");
  plain.erase("a");
  plain.add_totals({.table = 1, .documents = 1});
  plain.add_outcomes(example_outcomes().view());
  add_example_events(plain.events());
  const std::string step(plain.seal().bytes.view());
  shard::WriteSetBuilder transaction;
  transaction.add_item({ItemKind::kSteps, "id", shard::bytes_of(shard::StepsHeader())}, step);
  return {step, std::string(transaction.seal().bytes.view())};
}

void check_events(std::string_view bytes) {
  shard::EventReader reader(bytes);
  while (const shard::LoggedEvent* event = reader.next()) {
    expect(
        event->kind > shard::EventKind::kSubject && event->kind <= shard::EventKind::kDeleteBucket,
        "an event is of a known kind");
    expect_sound(event->subject.shard_key);
    expect_sound(event->document);
    expect_sound(event->new_document);
    Builder description;
    succeeds([&] { query::describe_edits(event->edits, event->new_document, true, description); });
  }
}

// As when a chunk moves, and a write is then retried.
void check_outcomes(std::string_view bytes) {
  shard::OutcomeTable donor;
  donor.apply(bytes, {1, 1});
  shard::OutcomeTable recipient;
  expect_no_error([&] {
    for (const Buffer& piece : donor.export_since({})) recipient.apply(piece.view(), {1, 1});
  });
  const Stamp none;
  shard::OutcomeTable::Checkout session(recipient, Uuid(), TxnNumber{1}, none);
  session.refresh();
  if (const auto outcome = session.find(StatementId{0})) {
    expect_sound(Document{{"id", outcome->upserted_id}, {"document", outcome->document}});
  }
}

void check_entry(std::string_view input) {
  for (ByteReader entry(input); !entry.done();) {
    for (ByteReader items(shard::LoggedWriteSet::read(entry).items); !items.done();) {
      const Item item = Item::read(items);
      if (item.kind == ItemKind::kEvents) check_events(item.value);
      if (item.kind == ItemKind::kOutcomes) check_outcomes(item.value);
      if (item.kind != ItemKind::kSteps) continue;
      ByteReader value(item.value);
      value.get<shard::StepsHeader>();
      const std::string_view steps = value.rest();
      const shard::Overlay changes = shard::changes_of_steps({&steps, 1});
      expect(std::ranges::is_sorted(changes, {}, &shard::Change::key), "changes are in order");
      check_entry(steps);
    }
  }
}

}  // namespace

std::vector<Target> log_targets() {
  using enum Target::Input;
  return {{"raft-message", kBytes, message_seeds, check_message},
          {"log-segment", kBytes, segment_seeds, check_segment},
          {"log-entry", kBytes, entry_seeds, check_entry}};
}

}  // namespace ostraca::fuzz
