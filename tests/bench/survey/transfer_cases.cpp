// Data on its way out of and into a system: change streams and mongorestore.
#include "proto/json.h"
#include "tests/bench/survey/case.h"
#include "tests/support/machine.h"
#include "tests/support/process.h"

namespace ostraca::test {
namespace {

constexpr std::int64_t kChangedDocuments = 5000;

struct Stream {
  const char* name;
  const char* options;
  const char* filter;
  int events_for_each_document;
};
constexpr Stream kStreams[] = {
    {"stream-all", "{}", "{}", 2},
    {"stream-filtered", "{}", R"({"operationType": "update"})", 1},
    {"stream-lookup", R"({"fullDocument": "updateLookup"})", "{}", 2},
};

void read_events(Client& client, const Array& pipeline, std::int64_t count, Answer& answer) {
  const Session session = client.start_session();
  const auto run = [&](DocumentView command) {
    return client.run(kBenchDatabase, command, ReadPreference::kPrimary, session.options());
  };
  Document command{{"aggregate", kScratch}, {"pipeline", pipeline}, {"cursor", Document()}};
  const auto began = std::chrono::steady_clock::now();
  while (answer.rows() < count) {
    verify(std::chrono::steady_clock::now() - began < kPatience, "the number of events");
    const Document reply = run(command);
    for (const Element& row : batch_of(reply)) {
      const DocumentView event = row.value.as_document();
      answer.add(Array{event["operationType"], event["documentKey"], event["fullDocument"]});
    }
    command = {{"getMore", reply["cursor"].as_document()["id"]},
               {"collection", kScratch},
               {"maxTimeMS", 10}};
  }
  run(Document{{"killCursors", kScratch}, {"cursors", Array{command["getMore"]}}});
}

// Times catching up with an insert and an update of each document.
Outcome read_stream(const Stream& stream, Bench& bench) {
  const Dataset& orders = *find_dataset("orders");
  const std::int64_t count = bench.scaled(kChangedDocuments, orders.least_count);
  drop_collection(bench, kScratch);
  bench.create(kScratch);
  const Document first = bench.client().run(
      kBenchDatabase, Document{{"insert", kScratch}, {"documents", Array{Document{{"_id", -1}}}}});
  const ClusterTime start =
      ClusterTime::from_bits(first["operationTime"].as_timestamp().bits() + 1);
  std::vector<Document> documents;
  for (std::int64_t id = 0; id < count; ++id) documents.push_back(orders.make(id, count));
  bench.collection(kScratch).insert_many(documents, bulk_insert_options());
  bench.collection(kScratch).update_many(parse_json(R"({"_id": {"$gte": 0}})"),
                                         parse_json(R"({"$inc": {"cents": 1}})"));
  const Document options =
      Builder().add_all(parse_json(stream.options)).add("startAtOperationTime", start).finish();
  const Array pipeline{Document{{"$changeStream", options}},
                       Document{{"$match", parse_json(stream.filter)}}};

  const std::int64_t events = count * stream.events_for_each_document;
  // Through MongoDB's router the last events are held back until the idle servers log a no-op.
  Answer untimed;
  read_events(bench.client(), pipeline, events, untimed);
  Answer answer;
  wait_for_quiet(bench);
  const Cost cost = bench.share({kScratch}, 1, [&](Worker& worker, std::int64_t) {
    read_events(worker.client, pipeline, events, answer);
  });
  return {cost, answer.rows(), answer.digest()};
}

Outcome restore(const std::string& program, Bench& bench) {
  const Dataset& orders = *find_dataset("orders");
  const std::int64_t count = bench.size_of(orders);
  std::string dump;
  for (std::int64_t id = 0; id < count; ++id) dump += orders.make(id, count).bytes();
  const TemporaryFolder folder;
  const std::string path = folder.path() + "/scratch.bson";
  write_file(path, dump);
  write_file(folder.path() + "/scratch.metadata.json",
             R"({"indexes": [{"v": 2, "key": {"customer": 1}, "name": "customer"}]})");
  drop_collection(bench, kScratch);
  bench.create(kScratch);
  const Cost cost = time_writes(bench, {kScratch}, 1, [&](Worker&, std::int64_t) {
    const Finished finished = run_program(
        {program, "--uri", bench.uri(), "--db", kBenchDatabase, "--collection", kScratch, path});
    verify(finished.status == 0, finished.output);
  });
  Answer answer;
  answer.add_collection(bench, kScratch);
  answer.add(bench.collection(kScratch).count({}, Document{{"hint", "customer"}}));
  return {cost, answer.rows(), answer.digest()};
}

}  // namespace

std::vector<Case> stream_cases() {
  std::vector<Case> cases;
  for (const Stream& stream : kStreams) {
    cases.push_back({stream.name, [&stream](Bench& bench) { return read_stream(stream, bench); }});
  }
  return cases;
}

Case restore_case(const std::string& program) {
  return {"mongorestore", [program](Bench& bench) { return restore(program, bench); }};
}

}  // namespace ostraca::test
