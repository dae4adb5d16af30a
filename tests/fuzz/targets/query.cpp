// Each target parses a query and runs it on the documents that come with it.

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/query/expression/expression.h"
#include "server/query/machine.h"
#include "server/query/match/bounds.h"
#include "server/query/match/validator.h"
#include "server/query/pipeline/materialization.h"
#include "server/query/shape.h"
#include "server/query/update/edits.h"
#include "server/query/update/update.h"
#include "tests/fuzz/targets/query_seeds.h"
#include "tests/fuzz/targets/setting.h"
#include "tests/unit/query/memory_cluster.h"

namespace ostraca::fuzz {
namespace {

using namespace query;

constexpr std::size_t kSpillingBudgetBytes = 200;

template <class Reader>
Document part_needed_by(const Reader& reader, DocumentView document) {
  NeededFields needed;
  reader.add_needed_fields(needed);
  Builder part;
  needed.copy_needed(document, part);
  return part.finish();
}

// The paths that a filter or an update names outright.
std::vector<FieldPath> paths_in(DocumentView spec) {
  std::vector<FieldPath> paths;
  for (const auto& [name, value] : spec) {
    if (!name.starts_with('$')) succeeds([&] { paths.emplace_back(name); });
  }
  return paths;
}

struct IndexKeys {
  IndexKeys(DocumentView document, const FieldPath& path, const Collator* collator) {
    is_multikey =
        0 != for_each_key(document, {&path, 1}, [&](auto values) {
          keys.push_back(encode_key(values[0].is_missing() ? Value::null() : values[0], collator));
        });
  }

  std::vector<std::string> keys;
  bool is_multikey = false;
};

void check_bounds(const Filter& filter, const KeyField& field, DocumentView document) {
  const IndexKeys index(document, field.path, field.collator);
  const Bounds bounds = bounds_for(filter, {field.path, index.is_multikey, field.collator});
  const bool is_inside = std::ranges::any_of(
      index.keys, [&bounds](const std::string& key) { return bounds.keys.contains(key); });
  if (filter.matches(document)) return expect(is_inside, "a match has a key within the bounds");
  expect(!bounds.exact || !is_inside || !without_path(filter, field.path).matches(document),
         "exact bounds admit only matches");
}

void check_filter(DocumentView input) {
  const Setting setting(input);
  const DocumentView spec = setting.fields.document("filter");
  const Filter filter = parse_filter(spec, setting.environment);
  expect_valid(filter.to_document());
  std::optional<Validator> validator;
  succeeds([&] {
    check_validator(spec);
    validator.emplace(spec, setting.environment);
  });
  if (setting.is_random()) return;
  for (const DocumentView document : setting.documents) {
    const bool matches = filter.matches(document);
    int position = kNoPosition;
    expect(filter.matches(document, position) == matches, "asking for a position changes nothing");
    expect(filter.matches(part_needed_by(filter, document)) == matches,
           "a filter reads only the fields that it says it needs");
    if (validator && !matches) expect_valid(validator->explain(document));
    for (const FieldPath& path : paths_in(spec)) {
      check_bounds(filter, {path, false, setting.environment.collator}, document);
    }
  }
}

void check_expression(DocumentView input) {
  const Setting setting(input);
  const Expression expression =
      Expression::parse(setting.fields.required("expression"), setting.environment);
  for (const DocumentView document : setting.documents) {
    succeeds([&] {
      Arena arena;
      const Value result = expression.evaluate(document, arena);
      expect_valid(Document{{"result", result}});
      if (setting.is_random()) return;
      expect(expression.evaluate(part_needed_by(expression, document), arena).identical(result),
             "an expression reads only the fields that it says it needs");
    });
  }
}

void check_applying(const Update& update, const Filter& filter, DocumentView document) {
  Buffer edits;
  UpdateContext context{.time = {1, 1}, .edits = &edits};
  filter.matches(document, context.matched_position);
  Builder out;
  const Update::Result result = update.apply(document, context, out);
  expect_valid(result.document);
  expect(result.changed || result.document.bytes() == document.bytes(), "a change is reported");
  Builder description;
  describe_edits(edits.view(), result.document, true, description);
  expect_valid(description.finish_view());
  for (const FieldPath& path : paths_in(document)) {
    if (update.may_change(path)) continue;
    expect(
        IndexKeys(document, path, nullptr).keys == IndexKeys(result.document, path, nullptr).keys,
        "an update keeps the index keys that it says it keeps");
  }
}

void check_update(DocumentView input) {
  const Setting setting(input);
  const Fields& fields = setting.fields;
  const Filter filter = parse_filter(fields.document_or_empty("q"), setting.environment);
  const Update update(
      fields.required("u"),
      {fields.array_or_empty("arrayFilters"), fields.optional("c", Type::kDocument)},
      setting.environment);
  for (const DocumentView document : setting.documents) {
    // A stored document always has an _id.
    const Document stored =
        Builder().add("_id", document.has("_id") ? Value() : 1).add_all(document).finish();
    succeeds([&] { check_applying(update, filter, stored); });
  }
  succeeds([&] {
    check_upsert_filter(filter);
    expect_valid(update.upsert(filter, {.time = {1, 1}}));
  });
}

// One core, and spill files in memory.
class SmallMachine final : public Machine {
 public:
  std::unique_ptr<SpillFile> create_spill_file() const override { return std::make_unique<File>(); }
  std::size_t cores() const override { return 1; }
  bool is_large_scan(std::int64_t) const override { return false; }
  void run_aside(std::size_t, FunctionRef<void()> work) const override { work(); }
  void give_way() const override {}
  void return_freed_memory() const override {}

 private:
  struct File final : SpillFile {
    void append(std::string_view more) override {
      interrupt_if_late();
      bytes += more;
    }
    void read(std::uint64_t offset, std::span<char> into) override {
      expect(bytes.copy(into.data(), into.size(), offset) == into.size(), "a spill is read whole");
    }

    std::string bytes;
  };
};

// Returns the rows as keys, sorted.
std::vector<std::string> drain(const Pipeline& pipeline, MemoryCluster& cluster,
                               std::size_t batch_rows) {
  std::vector<std::string> rows;
  const std::unique_ptr<Source> source = cluster.open(pipeline);
  Batch batch{.wanted = batch_rows};
  for (bool more = true; more; interrupt_if_late()) {
    more = source->next(batch);
    expect(batch.rows.size() <= batch_rows, "a batch has no more rows than were asked for");
    for (const Row& row : batch.rows) {
      expect_valid(row.document);
      rows.push_back(encode_key(row.document, pipeline.environment().collator));
    }
  }
  Builder plan;
  source->explain(plan, Verbosity::kExecutionStats);
  expect_valid(plan.finish_view());
  std::ranges::sort(rows);
  return rows;
}

// Groups and sets come in no promised order, which later stages may turn into different rows. A
// deviation's last digit depends on how its parts are merged.
bool has_one_answer(const Pipeline& pipeline, const Setting& setting) {
  const DocumentView stages = pipeline.stages_as_written();
  bool is_grouped = false;
  for (const Element& stage : stages) {
    if (is_grouped) return false;
    is_grouped = mentions(stage.value.bytes(), {"$group", "$sortByCount", "$bucket"});
  }
  return !setting.is_random() &&
         !mentions(stages.bytes(), {"$facet", "$graphLookup", "$addToSet", "$setUnion", "$stdDev"});
}

void check_materializing(DocumentView stages, const Setting& setting) {
  if (why_not_materializable(stages)) return;
  const Materialization view(stages_through_group(stages).view(),
                             setting.fields.document_or_empty("collation"), interrupt_if_late);
  for (const DocumentView document : setting.documents) view.for_each_row(document, &expect_valid);
}

void check_pipeline(DocumentView input) {
  Setting setting(input);
  Environment& environment = setting.environment;
  MemoryCluster cluster;
  environment.collections = &cluster;
  command_shape_hash(input, environment.ns);
  const Pipeline pipeline = setting.parse_query();
  Builder stages;
  pipeline.explain_stages(stages);
  expect_valid(stages.finish_view());
  if (pipeline.change_stream() != nullptr) return;  // Its input is a shard's log.
  succeeds([&] { check_materializing(pipeline.stages_as_written(), setting); });

  const std::vector<DocumentView> others = setting.fields.documents("others");
  for (const Namespace& name : pipeline.other_namespaces()) {
    cluster.collections[std::string(name.collection())] =
        std::vector<Document>(others.begin(), others.end());
  }
  cluster.collections["c"] =
      std::vector<Document>(setting.documents.begin(), setting.documents.end());
  const std::vector<std::string> rows = drain(pipeline, cluster, Batch::kMaxRows);

  // Again, by the other paths: split between shards, row by row, and spilling.
  const SmallMachine machine;
  environment.machine = &machine;
  environment.allows_disk = true;
  environment.memory_budget_bytes = kSpillingBudgetBytes;
  cluster.shards = 2;
  succeeds([&] {
    const bool is_same = drain(setting.parse_query(), cluster, 1) == rows;
    expect(is_same || !has_one_answer(pipeline, setting), "splitting and spilling change no row");
  });
  expect(setting.used_bytes == 0, "a query gives back the memory that it claimed");
}

}  // namespace

std::vector<Target> query_targets() {
  constexpr auto kDocument = Target::Input::kDocument;
  return {{"filter", kDocument, filter_seeds, on_document<check_filter>},
          {"expression", kDocument, expression_seeds, on_document<check_expression>},
          {"update", kDocument, update_seeds, on_document<check_update>},
          {"pipeline", kDocument, pipeline_seeds, on_document<check_pipeline>}};
}

}  // namespace ostraca::fuzz
