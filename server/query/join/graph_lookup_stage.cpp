#include <limits>

#include "proto/error.h"
#include "server/query/expression/expression.h"
#include "server/query/expression/frame.h"
#include "server/query/expression/names.h"
#include "server/query/join/join_table.h"
#include "server/query/pipeline/set_field.h"
#include "server/query/pipeline/stage_source.h"
#include "server/query/pipeline/subquery.h"

namespace ostraca::query {
namespace {

constexpr ErrorCode kSearchTooLarge{40099};

struct GraphSpec {
  Environment nested;
  std::optional<Expression> start;
  FieldPath from_field;
  FieldPath to_field;
  FieldPath as;
  std::optional<FieldPath> depth_field;
  std::int64_t max_depth = std::numeric_limits<std::int64_t>::max();
  Document restriction;  // Stages.
};

// One search from all the rows of a batch fills the table, with a query for each depth. Each row's
// own search then runs in memory.
class GraphSource final : public StreamingSource {
 public:
  GraphSource(std::shared_ptr<const GraphSpec> spec, Opening& opening)
      : StreamingSource("GRAPH_LOOKUP", opening),
        spec_(std::move(spec)),
        table_({&spec_->nested, spec_->to_field, false, spec_->restriction}) {}

 private:
  using Visit = FunctionRef<void(DocumentView document, std::int64_t depth)>;

  std::size_t process(std::span<const Row> rows, Batch& out) override {
    if (covered_rows_ == 0) cover(rows);
    // It may go where the batch's search did not, if two documents of a view have one _id.
    while (!collect(rows.first(1))) cover(rows.first(1));
    --covered_rows_;
    copy_with_field(rows.front().document, spec_->as, Value::array(array_.finish_view()), built_);
    emit_row(built_, out);
    require_bounded_nesting(out.rows.back().document);
    return 1;
  }

  void cover(std::span<const Row> rows) {
    covered_rows_ = table_.cover(rows, [this](std::span<const Row> some) {
      return search(some, [](DocumentView, std::int64_t) {});
    });
    if (covered_rows_ > 0) return;
    fail(kSearchTooLarge, "$graphLookup reaches more than its memory of at most {} bytes can hold",
         environment().memory_budget_bytes);
  }

  bool collect(std::span<const Row> row) {
    array_.reset();
    return search(row, [this](DocumentView found, std::int64_t depth) {
      if (spec_->depth_field) {
        copy_with_field(found, *spec_->depth_field, depth, array_.push_document());
        array_.close();
      } else {
        array_.push(found);
      }
    });
  }

  // Breadth first, visiting each document once. False if the table could not fetch.
  bool search(std::span<const Row> rows, Visit visit) {
    scratch_.clear();
    std::vector<Value> frontier;
    for (const Row& row : rows) add_start(row.document, frontier);
    ValueTable followed(environment().collator);
    ValueTable visited(nullptr);
    MemoryClaim claim(environment().memory);
    for (std::int64_t depth = 0; !frontier.empty() && depth <= spec_->max_depth; ++depth) {
      std::erase_if(frontier, [&](Value key) { return !followed.insert(key).is_new; });
      if (!fetch(frontier)) return false;
      std::vector<Value> next;
      for (const Value key : frontier) {
        for (const std::uint32_t number : table_.matches(key)) {
          environment().cooperate();
          const DocumentView document = table_.document(number);
          const Value id = document["_id"];
          if (!visited.insert(id.is_missing() ? Value(document) : id).is_new) continue;
          visit(document, depth);
          add_edges(document, next);
          claim.hold("$graphLookup", (followed.size() + visited.size()) * KeyTable::kBytesPerKey +
                                         (frontier.size() + next.size()) * sizeof(Value) +
                                         array_.byte_size());
        }
      }
      frontier = std::move(next);
    }
    return true;
  }

  void add_start(DocumentView document, std::vector<Value>& keys) {
    const Value start = spec_->start->evaluate(document, scratch_);
    if (start.is_array()) {
      for (const Element& element : start.as_document()) keys.push_back(element.value);
    } else if (!start.is_missing()) {
      keys.push_back(start);
    }
  }

  void add_edges(DocumentView document, std::vector<Value>& keys) const {
    spec_->from_field.any_value(document, LeafArray::kElements, [&keys](Value value, int) {
      if (!value.is_missing()) keys.push_back(value);
      return false;
    });
  }

  bool fetch(std::span<const Value> keys) {
    for (const Value key : keys) {
      table_.want(key);
      if (table_.wants_many() && !table_.fetch()) return false;
    }
    return table_.fetch();
  }

  std::shared_ptr<const GraphSpec> spec_;
  JoinTable table_;
  std::size_t covered_rows_ = 0;  // Of those to come.
  Arena scratch_;
  Builder array_;
  Builder built_;
};

class GraphStage final : public Stage {
 public:
  GraphStage(const StageSpec& written, GraphSpec spec)
      : Stage(written.name, written.value),
        spec_(std::make_shared<GraphSpec>(std::move(spec))),
        namespaces_(Subquery(spec_->nested, spec_->restriction).namespaces()) {}

  std::unique_ptr<Source> open(Opening opening) const override {
    return std::make_unique<GraphSource>(spec_, opening);
  }
  void trace_needs(NeededFields& needed) const override { spec_->start->add_needed_fields(needed); }
  std::optional<Halves> halves() const override { return only_on_merger(); }
  bool preserves(std::string_view path) const override {
    return !is_within(path, spec_->as.front());
  }
  bool is_one_to_one() const override { return true; }
  void add_namespaces(std::vector<Namespace>& others) const override {
    others.insert(others.end(), namespaces_.begin(), namespaces_.end());
  }

 private:
  std::shared_ptr<const GraphSpec> spec_;
  std::vector<Namespace> namespaces_;
};

std::int64_t read_max_depth(Value depth) {
  if (!depth.is_number()) fail(ErrorCode{40100}, "maxDepth must be a number");
  if (depth.to_long() < 0) fail(ErrorCode{40101}, "maxDepth may not be negative");
  if (!depth.to_exact_long()) fail(ErrorCode{40102}, "maxDepth must be a whole number");
  return depth.to_long();
}

Document read_restriction(Value filter) {
  if (!filter.is_document()) fail(ErrorCode{40185}, "restrictSearchWithMatch must be an object");
  if (filter.as_document().has("$text")) {
    fail(ErrorCode::kBadValue, "restrictSearchWithMatch may not use $text");
  }
  return {{"0", Document{{"$match", filter}}}};
}

std::string_view read_text(const Element& option) {
  if (!option.value.is_string()) fail(ErrorCode{40103}, "{} must be a string", option.name);
  return option.value.as_string();
}

FieldPath required_path(DocumentView options, std::string_view name) {
  const Value path = options[name];
  if (path.is_missing() || read_text({name, path}).empty()) {
    fail(ErrorCode{40105}, "$graphLookup needs '{}'", name);
  }
  return parse_field_path(path.as_string());
}

}  // namespace

void parse_graph_lookup(const StageSpec& spec) {
  const DocumentView options = spec.document(static_cast<int>(ErrorCode::kFailedToParse));
  const Environment& environment = spec.environment;
  if (!options["from"].is_string()) {
    fail(ErrorCode::kFailedToParse, "$graphLookup needs the name of a collection as 'from'");
  }
  GraphSpec graph{
      nested_environment(spec, joined_namespace(environment, options["from"].as_string()))};
  for (const Element& option : options) {
    const auto& [name, value] = option;
    if (name == "startWith") {
      graph.start = Expression::parse(value, environment);
    } else if (name == "maxDepth") {
      graph.max_depth = read_max_depth(value);
    } else if (name == "restrictSearchWithMatch") {
      graph.restriction = read_restriction(value);
    } else if (name == "depthField") {
      graph.depth_field = parse_field_path(read_text(option));
    } else if (name != "from" && name != "as" && name != "connectFromField" &&
               name != "connectToField") {
      fail(ErrorCode{40104}, "$graphLookup has no option '{}'", name);
    }
  }
  if (!graph.start) fail(ErrorCode{40105}, "$graphLookup needs 'startWith'");
  graph.as = required_path(options, "as");
  graph.from_field = required_path(options, "connectFromField");
  graph.to_field = required_path(options, "connectToField");
  spec.out.push_back(std::make_shared<GraphStage>(spec, std::move(graph)));
}

}  // namespace ostraca::query
