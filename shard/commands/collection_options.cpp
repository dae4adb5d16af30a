#include "shard/commands/collection_options.h"

#include <algorithm>
#include <optional>

#include "proto/error.h"
#include "proto/json.h"
#include "server/query/collation.h"
#include "server/query/match/validator.h"
#include "server/query/pipeline/time_series_options.h"
#include "shard/index/spec.h"

namespace ostraca::shard {
namespace {

constexpr ErrorCode kClusteredNotUnique{5979700};
constexpr ErrorCode kClusteredNeedsSpec{5979703};
constexpr ErrorCode kClusteredVersion{5979704};
constexpr ErrorCode kClusteredView{6026500};
constexpr ErrorCode kClusteredWithSize{6049200};
constexpr ErrorCode kClusteredWithMax{6049204};

constexpr std::string_view kValidationLevels[] = {"strict", "moderate", "off"};
constexpr std::string_view kValidationActions[] = {"error", "warn", "errorAndLog"};
// What scripts written for MongoDB pass to its storage engine. They tune nothing here.
constexpr std::string_view kEngineSettings[] = {
    "access_pattern_hint",    "allocation_size",    "block_allocation", "block_compressor",
    "cache_resident",         "checksum",           "dictionary",       "internal_key_max",
    "internal_page_max",      "leaf_key_max",       "leaf_page_max",    "leaf_value_max",
    "memory_page_max",        "os_cache_dirty_max", "os_cache_max",     "prefix_compression",
    "prefix_compression_min", "split_pct"};

// One field of a create or collMod.
struct Given {
  const Namespace& ns;
  const Fields& command;
  std::string_view field;
  std::optional<DocumentView> earlier;  // For collMod: the options as they are.

  Value value() const { return command[field]; }
};

// Each of these gives the stored form, or a missing value for an option that asks for nothing.

OwnedValue true_or_nothing(const Given& given) {
  return OwnedValue(given.command.flag(given.field) ? Value(true) : Value());
}

OwnedValue capped_size(const Given& given) {
  const std::int64_t bytes = given.command.integer(given.field);
  if (bytes < 1 || bytes > kMaxCappedBytes) {
    fail(ErrorCode::kBadValue, "{} must be from 1 to {}", given.field, kMaxCappedBytes);
  }
  return OwnedValue(Value::narrowest(bytes));
}

OwnedValue capped_count(const Given& given) {
  const std::int64_t count = given.command.integer(given.field);
  if (count > INT32_MAX) fail(ErrorCode::kBadValue, "{} must be below 2^31", given.field);
  return OwnedValue(count > 0 ? Value::narrowest(count) : INT32_MAX);
}

OwnedValue images(const Given& given) {
  const Fields fields(given.command.document(given.field), given.field);
  if (!fields.allow_only({"enabled"}).required("enabled", Type::kBool).as_bool()) return {};
  return OwnedValue(given.value());
}

void check_engine_settings(std::string_view settings) {
  if (settings.find('\0') != std::string_view::npos) {
    fail(ErrorCode::kFailedToParse, "configString cannot hold a null character");
  }
  while (!settings.empty()) {
    const std::string_view setting = settings.substr(0, settings.find(','));
    settings.remove_prefix(std::min(setting.size() + 1, settings.size()));
    const std::string_view name = setting.substr(0, setting.find('='));
    if (name.empty() || std::ranges::count(kEngineSettings, name) != 0) continue;
    fail(ErrorCode::kBadValue, "configString has the unknown setting '{}'", name);
  }
}

OwnedValue storage_engine(const Given& given) {
  const DocumentView engines = given.command.document(given.field);
  for (const auto& [engine, options] : engines) {
    if (!options.is_document()) fail(ErrorCode::kBadValue, "'{}' must be a document", engine);
    if (engine != "wiredTiger") fail(ErrorCode::kInvalidOptions, "Unknown engine '{}'", engine);
    for (const Element& option : options.as_document()) {
      if (option.name == "configString") continue;
      fail(ErrorCode::kInvalidOptions, "'{}' is not an option of {}", option.name, engine);
    }
    check_engine_settings(Fields(options.as_document(), engine).string_or("configString", ""));
  }
  return engines.empty() ? OwnedValue() : OwnedValue(engines);
}

OwnedValue index_defaults(const Given& given) {
  const Fields fields(given.command.document(given.field), given.field);
  if (!fields.allow_only({"storageEngine"}).has("storageEngine")) return {};
  storage_engine({given.ns, fields, "storageEngine"});
  return OwnedValue(given.value());
}

void refuse_internal(const Given& given) {
  if (is_internal_database(given.ns.database()) || given.ns.collection().starts_with("system.")) {
    fail(ErrorCode::kInvalidOptions, "The internal {} cannot have the option {}", given.ns.full(),
         given.field);
  }
}

OwnedValue validator(const Given& given) {
  const DocumentView filter = given.command.document(given.field);
  if (filter.empty()) return {};
  refuse_internal(given);
  query::check_validator(filter);
  return OwnedValue(filter);
}

template <const auto& kChoices>
OwnedValue one_of(const Given& given) {
  const std::string_view choice = given.command.string(given.field);
  if (std::ranges::count(kChoices, choice) == 0) {
    fail(ErrorCode::kBadValue, "{} is not a value of {}", describe(choice), given.field);
  }
  return OwnedValue(choice);
}

OwnedValue collation(const Given& given) {
  const DocumentView spec = given.command.document(given.field);
  Fields(spec, given.field).required("locale");
  const Collator* collator = query::parse_collation(spec);
  return collator == nullptr ? OwnedValue() : OwnedValue(query::collation_spec(collator));
}

OwnedValue clustered_index(const Given& given) {
  if (!given.value().is_document()) {
    if (!given.command.flag(given.field)) return {};
    fail(kClusteredNeedsSpec, "clusteredIndex must be {{key: {{_id: 1}}, unique: true}}");
  }
  const Fields spec(given.value().as_document(), given.field);
  const Document key{{"_id", 1}};
  if (!spec.allow_only({"key", "unique", "name", "v"}).has("unique")) spec.fail_missing("unique");
  if (!equal(spec.document("key"), key)) {
    fail(ErrorCode::kInvalidIndexSpecificationOption, "A collection is clustered only by _id");
  }
  if (!spec.flag("unique")) fail(kClusteredNotUnique, "clusteredIndex must be unique");
  if (spec.optional_integer("v").value_or(2) != 2) {
    fail(kClusteredVersion, "The version of clusteredIndex must be 2");
  }
  const std::string_view name = spec.string_or("name", kIdIndexName);
  // Statistics have it as the name of a field.
  if (name.find('\0') != std::string_view::npos) {
    fail(ErrorCode::kCannotCreateIndex, "an index name cannot hold a NUL");
  }
  return OwnedValue(Document{{"v", 2}, {"key", key}, {"name", name}, {"unique", true}});
}

OwnedValue expiry(const Given& given) {
  const bool is_word = given.earlier && given.value().is_string();
  if (is_word && given.value().identical("off")) return {};
  const std::int64_t seconds = is_word ? -1 : given.command.integer(given.field);
  if (seconds < 0 || seconds > Date::now().millis / 1000) {
    fail(ErrorCode::kInvalidOptions, "{} must be from 0 to the seconds since 1970, or \"off\"",
         given.field);
  }
  return OwnedValue(seconds);
}

OwnedValue time_series(const Given& given) {
  using query::TimeSeriesOptions;
  const DocumentView asked = given.command.document(given.field);
  refuse_internal(given);
  if (!given.earlier) return OwnedValue(TimeSeriesOptions::parse(asked).encode());
  const Value current = (*given.earlier)[given.field];
  if (current.is_missing()) {
    fail(ErrorCode::kInvalidOptions, "{} is not a time-series collection", given.ns.full());
  }
  return OwnedValue(TimeSeriesOptions::parse(current.as_document()).modified(asked).encode());
}

OwnedValue view_source(const Given& given) {
  if (given.command.string(given.field).empty()) fail(ErrorCode::kBadValue, "viewOn is empty");
  return OwnedValue(given.value());
}

OwnedValue view_stages(const Given& given) {
  Builder stages;
  for (const auto& [position, stage] : given.command.array(given.field)) {
    if (stage.is_nullish()) continue;
    if (!stage.is_document()) given.command.fail_type(given.field, stage, "object");
    stages.push(stage);
  }
  return OwnedValue(stages.finish_array());
}

enum class Of : std::uint8_t { kCollections, kViews, kBoth };

struct Option {
  std::string_view name;
  OwnedValue (*normalize)(const Given&);
  std::string_view in_coll_mod;  // Its name there; empty if it cannot be changed.
  std::string_view needs;        // Another option, without which it is refused.
  Of of = Of::kCollections;
  std::string_view or_needs;  // One that will do in place of `needs`.

  bool is_allowed_by(DocumentView options) const {
    return needs.empty() || options.has(needs) || (!or_needs.empty() && options.has(or_needs));
  }
};

constexpr Option kOptions[] = {
    {"capped", true_or_nothing, "", "size"},
    {"size", capped_size, "cappedSize", "capped"},
    {"max", capped_count, "cappedMax", "capped"},
    {kImagesOption, images, kImagesOption},
    {"storageEngine", storage_engine},
    {"indexOptionDefaults", index_defaults},
    {"validator", validator, "validator"},
    {"validationLevel", one_of<kValidationLevels>, "validationLevel"},
    {"validationAction", one_of<kValidationActions>, "validationAction"},
    {"viewOn", view_source, "viewOn", "", Of::kViews},
    {"pipeline", view_stages, "pipeline", "viewOn", Of::kViews},
    {"materialized", true_or_nothing, "materialized", "viewOn", Of::kViews},
    {"collation", collation, "", "", Of::kBoth},
    {"clusteredIndex", clustered_index},
    {"expireAfterSeconds", expiry, "expireAfterSeconds", "clusteredIndex", Of::kCollections,
     "timeseries"},
    {"timeseries", time_series, "timeseries"},
};

// Fields of a create command that may not come together.
struct Conflict {
  std::string_view first;
  std::string_view second;
  ErrorCode code = ErrorCode::kInvalidOptions;
};

constexpr Conflict kConflicts[] = {
    {"clusteredIndex", "size", kClusteredWithSize},
    {"clusteredIndex", "max", kClusteredWithMax},
    {"clusteredIndex", "viewOn", kClusteredView},
    {"clusteredIndex", "idIndex"},
    {"viewOn", "idIndex"},
    {"timeseries", "clusteredIndex"},
    {"timeseries", "idIndex"},
    {"timeseries", "size"},
    {"timeseries", "viewOn"},
};

// Other kinds of collection, and what only they take.
constexpr std::string_view kRefusedOptions[] = {"encryptedFields", "temp", "flags"};

bool suits(const Option& option, bool is_view) {
  return option.of != (is_view ? Of::kCollections : Of::kViews);
}

void check_id_index(const Fields& command, DocumentView options) {
  if (!command.flag("autoIndexId", true)) unsupported("a collection without an _id index");
  if (!command.has("idIndex")) return;
  const Fields spec(command.document("idIndex"), "idIndex");
  for (const std::string_view field : {"key", "name"}) {
    if (spec[field].is_null()) spec.fail_type(field, Value::null(), "not null");
  }
  if (spec["key"].is_document() && !equal(spec["key"], Document{{"_id", 1}})) {
    fail(ErrorCode::kBadValue, "the key of idIndex must be {{_id: 1}}");
  }
  normalize_index_spec(spec.all());
  if (spec.all().has("background")) {
    fail(ErrorCode::kInvalidIndexSpecificationOption, "idIndex cannot have 'background'");
  }
  if (spec.has("collation") &&
      query::parse_collation(spec.document("collation")) !=
          query::parse_collation(Fields(options, "create").document_or_empty("collation"))) {
    fail(ErrorCode::kBadValue, "idIndex must have the collation of its collection");
  }
}

// In the stored order. `choose` gives each option's value.
Document assemble(FunctionRef<OwnedValue(const Option&)> choose) {
  Builder out;
  for (const Option& option : kOptions) out.add(option.name, choose(option));
  return out.finish();
}

Document view_options(DocumentView options) {
  if (options.has(kImagesOption)) {
    fail(ErrorCode::kInvalidOptions, "A view has no changes, and so no {}", kImagesOption);
  }
  return assemble([options](const Option& option) {
    if (option.name == "pipeline" && !options.has("pipeline")) return OwnedValue(Array());
    return suits(option, true) ? OwnedValue(options[option.name]) : OwnedValue();
  });
}

}  // namespace

Document options_for_create(const Namespace& name, const Fields& command) {
  for (const std::string_view option : kRefusedOptions) {
    if (command[option].truthy()) unsupported(fmt::format("the collection option {}", option));
  }
  if (command["clusteredIndex"].is_null()) {
    command.fail_type("clusteredIndex", Value::null(), "[bool, object]");
  }
  Document options = assemble([&](const Option& option) {
    return command.has(option.name) ? option.normalize({name, command, option.name}) : OwnedValue();
  });
  for (const auto& [first, second, code] : kConflicts) {
    if (!command.has(first) || !command.has(second)) continue;
    fail(code, "The options {} and {} cannot go together", first, second);
  }
  for (const Option& option : kOptions) {
    if (!options.has(option.name) || option.is_allowed_by(options)) continue;
    fail(ErrorCode::kInvalidOptions, "The option {} needs {}", option.name, option.needs);
  }
  check_id_index(command, options);
  return options.has("viewOn") ? view_options(options) : std::move(options);
}

Document modify_options(const Namespace& name, DocumentView options, const Fields& command) {
  const bool is_view = options.has("viewOn");
  if (command["expireAfterSeconds"].is_null()) {
    command.fail_type("expireAfterSeconds", Value::null(), "[string, number]");
  }
  if (is_view && command.has("index")) {
    fail(ErrorCode::kInvalidOptions, "{} is not of a kind that takes this change", name.full());
  }
  // Any one of these three spells out the defaults of the last two.
  const bool validates =
      command.has("validator") || command.has("validationLevel") || command.has("validationAction");
  const Document defaults{{"validationLevel", kValidationLevels[0]},
                          {"validationAction", kValidationActions[0]}};
  return assemble([&](const Option& option) {
    if (option.in_coll_mod.empty() || !command.has(option.in_coll_mod)) {
      const bool takes_default = validates && !options.has(option.name);
      return OwnedValue(takes_default ? defaults[option.name] : options[option.name]);
    }
    OwnedValue value = option.normalize({name, command, option.in_coll_mod, options});
    if (!suits(option, is_view) || !option.is_allowed_by(options)) {
      fail(ErrorCode::kInvalidOptions, "{} is not of a kind that takes {}", name.full(),
           option.in_coll_mod);
    }
    return value;
  });
}

Document changes_in(const Fields& command) {
  Builder out;
  out.add("index", command["index"]);
  for (const Option& option : kOptions) {
    if (!option.in_coll_mod.empty()) out.add(option.in_coll_mod, command[option.in_coll_mod]);
  }
  return out.finish();
}

Document capped_options(DocumentView options, std::int64_t bytes) {
  const Document cap{{"capped", true}, {"size", Value::narrowest(bytes)}};
  return assemble([&](const Option& option) {
    if (cap.has(option.name)) return OwnedValue(cap[option.name]);
    const bool of_clustering = option.name == "clusteredIndex" || option.needs == "clusteredIndex";
    return of_clustering ? OwnedValue() : OwnedValue(options[option.name]);
  });
}

}  // namespace ostraca::shard
