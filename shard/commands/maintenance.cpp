#include "shard/commands/maintenance.h"

#include <algorithm>

#include "proto/digest.h"
#include "proto/hex.h"
#include "server/commands/query.h"
#include "server/monitoring/monitoring.h"
#include "server/query/match/validator.h"
#include "server/server.h"
#include "shard/bucket/sealing.h"
#include "shard/bucket/series_audit.h"
#include "shard/catalog/listing.h"
#include "shard/commands/data_service.h"
#include "shard/commands/routing.h"
#include "shard/index/audit.h"
#include "shard/planner/records.h"
#include "shard/storage/store.h"
#include "shard/transaction/sequencer.h"

namespace ostraca::shard {
namespace {

// A smaller collection shares its files with others, and has nothing to give back.
constexpr std::int64_t kWorthCompactingBytes = std::int64_t{1} << 20;
constexpr std::chrono::milliseconds kFlushPoll{10};

// The applier flushes after an entry, so one is logged.
void flush_store(Engine& engine) {
  const std::uint64_t flushed = engine.store().flushed_marker();
  engine.store().request_flush();
  if (engine.sequencer().term() != 0) {
    engine.wait(engine.sequencer().stamp_no_op());
  } else {
    engine.catch_up_to(engine.clock().tick());
  }
  while (engine.store().flushed_marker() == flushed) net::sleep_for(kFlushPoll);
}

void check_validate_options(const Arguments& args) {
  const auto asks = [&args](std::string_view option) { return args[option].truthy(); };
  if (asks("repair") || asks("fixMultikey")) {
    fail(ErrorCode::kInvalidOptions, "A member of a replica set cannot repair its own copy");
  }
  if (asks("metadata") && (asks("full") || asks("checkBSONConformance") || asks("background"))) {
    fail(ErrorCode::kInvalidOptions, "validate takes no other option with metadata");
  }
  if (asks("background") && asks("full")) {
    fail(ErrorCode::kInvalidOptions, "validate cannot be both full and in the background");
  }
}

void add_list(Builder& out, std::string_view name, const std::vector<Document>& examples) {
  out.open_array(name);
  for (const Document& example : examples) out.push(example);
  out.close();
}

// Gives whether there are none.
bool add_errors(Builder& out, const Audit& audit) {
  Builder errors;
  if (audit.invalid_records != 0) {
    errors.push(fmt::format("{} records are corrupt", audit.invalid_records));
  }
  if (audit.stray_segments != 0) {
    errors.push(fmt::format("{} segments of arrays belong to no record", audit.stray_segments));
  }
  for (const Audit::OfIndex& found : audit.indexes) {
    if (found.valid()) continue;
    errors.push(fmt::format("The index {} lacks {} entries and has {} too many{}",
                            found.index->name, found.missing, found.extra,
                            found.lacks_multikey ? ", and is not marked multikey" : ""));
  }
  const bool valid = errors.empty();
  out.add("errors", errors.finish_array());
  add_list(out, "extraIndexEntries", audit.extra_entries);
  add_list(out, "missingIndexEntries", audit.missing_entries);
  add_list(out, "corruptRecords", audit.corrupt_records);
  return valid;
}

void add_indexes(Builder& out, const Audit& audit) {
  Builder counts;
  Builder details;
  for (const Audit::OfIndex& found : audit.indexes) {
    const Index& index = *found.index;
    counts.add(index.name, Value::narrowest(found.entries));
    details.add(index.name, Document{{"valid", found.valid()},
                                     {"spec", index.spec},
                                     {"isMultikey", index.multikey_fields != 0}});
  }
  out.add("nIndexes", Value::narrowest(std::ssize(audit.indexes)));
  out.add("keysPerIndex", counts.finish()).add("indexDetails", details.finish());
}

// A sum of hashes, since sealing changes the order of measurements.
std::string hash_measurements(const ReadView& view) {
  unsigned __int128 sum = 0;
  RecordStream records = find_records(view.snapshot, view.entry.collection, {});
  for (auto batch = records.next(); !batch.empty(); batch = records.next()) {
    for (const Record& record : batch) {
      Digest digest(Digest::Kind::kMd5);
      digest.add(record.document.bytes());
      sum += load<unsigned __int128>(digest.finish().data());
    }
  }
  return to_hex(bytes_of(sum));
}

// In the order of _id, so that members and MongoDB agree whatever the order of insertion.
std::string hash_documents(const ReadView& view) {
  if (view.entry.collection->series) return hash_measurements(view);
  const Document by_id{{"_id", 1}};
  Digest digest(Digest::Kind::kMd5);
  RecordStream records = find_records(view.snapshot, view.entry.collection, {.hint = by_id});
  for (auto batch = records.next(); !batch.empty(); batch = records.next()) {
    for (const Record& record : batch) digest.add(record.document.bytes());
  }
  return to_hex(digest.finish());
}

std::vector<std::string_view> names_to_hash(const Arguments& args) {
  std::vector<std::string_view> names;
  if (!args["collections"].is_array()) return names;
  for (const Element& name : args.array("collections")) {
    if (!name.value.is_string()) fail(ErrorCode::kBadValue, "collections must hold only strings");
    names.push_back(name.value.as_string());
  }
  return names;
}

Document run_db_hash(Engine& engine, Context& context, const Arguments& args) {
  const net::Deadline began = net::Clock::now();
  const std::vector<std::string_view> wanted = names_to_hash(args);
  const std::optional<ClusterTime> time = context.read_concern.at;
  const Snapshot snapshot = time ? engine.snapshot_at(*time) : engine.store().latest();
  Digest total(Digest::Kind::kMd5);
  Builder hashes;
  Builder capped;
  Builder uuids;
  for (const CatalogEntry& listed : engine.catalog().list(args.database())) {
    const Namespace& ns = listed.collection->name;
    const std::string_view name = ns.collection();
    if (!wanted.empty() && std::ranges::count(wanted, name) == 0) continue;
    const ReadView view{snapshot, engine.entry_at(snapshot, ns)};
    if (!view.entry.collection) continue;
    const std::string hash = hash_documents(view);
    total.add(hash);
    hashes.add(name, hash);
    uuids.add(name, view.entry.collection->uuid);
    if (view.entry.collection->is_capped()) capped.push(name);
  }
  const std::int64_t millis = (net::Clock::now() - began) / std::chrono::milliseconds(1);
  return {{"host", context.server.monitoring().host},
          {"collections", hashes.finish()},
          {"capped", capped.finish_array()},
          {"uuids", uuids.finish()},
          {"md5", to_hex(total.finish())},
          {"timeMillis", Value::narrowest(millis)}};
}

constexpr Command<Engine> kCommands[] = {
    {"dbHash",
     "Hashes the documents of a database.",
     {Action::kDbHash, Scope::kDatabase},
     Access::kRead,
     kAnyFields,
     run_db_hash},
};

}  // namespace

// It blocks no reads or writes, so `force` has nothing to override.
Document LocalData::compact(Context& context, const Arguments& args) {
  const Namespace name = args.collection();
  const std::optional<std::int64_t> target = args.optional_integer("freeSpaceTargetMB");
  if (target && *target < 1) fail(ErrorCode::kBadValue, "freeSpaceTargetMB must be at least 1");
  const CatalogEntry entry = read_routed(engine_, context, name).entry;
  std::vector<TableId> tables{entry.require_collection(name).table,
                              entry.collection->segment_table};
  for (const Index& index : entry.collection->indexes) {
    if (!index.clustered) tables.push_back(index.table);
  }

  // Records are compressed, so this falls short.
  const std::int64_t stored =
      engine_.approximate_bytes(tables[0]) + engine_.approximate_bytes(tables[1]);
  const bool is_large = stored >= kWorthCompactingBytes;
  const std::int64_t estimate =
      is_large ? std::max<std::int64_t>(stored - entry.collection->totals->bytes, 0) : 0;
  if (args.flag("dryRun")) return {{"estimatedBytesFreed", Value::narrowest(estimate)}};
  if (entry.collection->series && engine_.sequencer().term() != 0) {
    net::run_blocking([&] { seal_collection(engine_, engine_.read(name)); });
  }
  std::int64_t freed = 0;
  if (is_large && estimate >> 20 >= target.value_or(0)) {
    // A flush gives up only the history that the one before it has put on disk.
    flush_store(engine_);
    flush_store(engine_);
    net::run_blocking([&] {
      for (const TableId table : tables) freed += engine_.store().compact(table);
    });
  }
  return {{"bytesFreed", Value::narrowest(freed)}};
}

// It reads a snapshot and always checks everything, so `background`, `full` and
// `checkBSONConformance` ask for what it does anyway.
Document LocalData::validate(Context& context, const Arguments& args) {
  const Namespace name = args.collection();
  check_validate_options(args);
  const ReadView view = read_routed(engine_, context, name);
  const Collection& collection = view.entry.require_collection(name);
  const Fields options(collection.options, "options");
  query::Environment environment;
  prepare_environment(environment, command_time(context), {},
                      options.document_or_empty("collation"));
  const query::Validator validator(options.document_or_empty("validator"), environment);

  Builder out;
  out.add("ns", name.full()).add("uuid", collection.uuid);
  Audit audit;
  std::int64_t noncompliant = 0;
  if (args["metadata"].truthy()) {
    for (const Index& index : listed_indexes(collection)) audit.indexes.push_back({&index});
  } else {
    net::run_blocking([&] {
      audit = (collection.series ? audit_series : audit_collection)(
          view.snapshot, collection,
          [&](DocumentView document) { noncompliant += validator.accepts(document) ? 0 : 1; });
    });
    out.add("nInvalidDocuments", Value::narrowest(audit.invalid_records));
    out.add("nNonCompliantDocuments", Value::narrowest(noncompliant));
    out.add("nrecords", Value::narrowest(audit.records));
  }
  add_indexes(out, audit);
  out.open_array("warnings");
  if (noncompliant != 0) out.push("Some documents do not pass the collection's validator");
  const bool valid = add_errors(out.close(), audit);
  return out.add("valid", valid).add("repaired", false).add("repairMode", "None").finish();
}

void add_maintenance_commands(CommandTable& table, Engine& engine) { table.add(kCommands, engine); }

}  // namespace ostraca::shard
