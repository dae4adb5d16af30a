#include "server/commands/arguments_check.h"

#include <algorithm>

#include "server/cluster/read_preference.h"
#include "server/commands/refused_commands.h"
#include "server/parameters.h"
#include "server/server.h"

namespace ostraca {
namespace {

constexpr ErrorCode kApiVersionRequired{4886600};
constexpr ErrorCode kUnversionedClient{498870};

struct Reading {
  Context& context;
  Envelope envelope;
  bool has_api_version = false;
  bool has_api_options = false;
};

struct GenericField {
  std::string_view name;
  FieldType type;
  void (*read)(Reading&, Value);
};

void read_session(Reading& reading, Value session) {
  reading.context.session = Fields(session.as_document(), "lsid").uuid("id");
}

void read_txn_number(Reading& reading, Value number) {
  if (number.type() != Type::kLong) fail(ErrorCode::kTypeMismatch, "txnNumber must be a long");
  if (number.as_long() < 0) fail(ErrorCode::kInvalidOptions, "txnNumber cannot be negative");
  reading.context.txn_number = TxnNumber{number.to_long()};
}

void read_cluster_time(Reading& reading, Value gossip) {
  // A stranger must not push the clock ahead.
  const Connection& connection = reading.context.connection;
  const bool is_known = connection.logged_in || connection.multiplexed;
  if (!is_known && reading.context.server.options().access_control) return;
  const Fields fields(gossip.as_document(), "$clusterTime");
  ClusterClock& clock = reading.context.server.clock();
  // A router passes on its client's time too, among the client's other bytes.
  if (!fields.has("own")) return clock.observe_gossip(fields.time("clusterTime"));
  if (!connection.multiplexed) {
    fail(ErrorCode::kUnauthorized, "$clusterTime.own is only for commands between nodes");
  }
  clock.advance(fields.time("own"));
}

void read_preference(Reading& reading, Value preference) {
  using cluster::ReadPreference;
  const ReadPreference::Mode mode = ReadPreference::parse(preference.as_document()).mode;
  reading.context.read_preference = preference.as_document();
  reading.context.secondary_ok = mode != ReadPreference::Mode::kPrimary;
}

void read_time_limit(Reading& reading, Value limit) {
  reading.envelope.time_limit = parse_max_time(limit);
}

void read_route(Reading& reading, Value route) {
  if (!reading.context.connection.multiplexed) {
    fail(ErrorCode::kUnauthorized, "$route is only for commands between nodes");
  }
  reading.context.route = Route::decode(route.as_document());
}

void read_api_version(Reading& reading, Value version) {
  if (version.as_string() != "1") fail(ErrorCode::kAPIVersionError, "API version must be \"1\"");
  reading.has_api_version = true;
}

void read_api_strict(Reading& reading, Value strict) {
  reading.context.strict_api = strict.truthy();
  reading.has_api_options = true;
}

// API version 1 deprecates nothing.
void read_api_deprecation(Reading& reading, Value) { reading.has_api_options = true; }

// A comment shows in currentOp, the profile and the log, with the rest of the command.
void read_nothing(Reading&, Value) {}

// The most frequent come first.
constexpr GenericField kGenericFields[] = {
    {"$db", FieldType::kString,
     [](Reading& reading, Value name) { reading.envelope.database = name.as_string(); }},
    {"lsid", FieldType::kDocument, read_session},
    {"$clusterTime", FieldType::kDocument, read_cluster_time},
    {"$route", FieldType::kDocument, read_route},
    {"txnNumber", FieldType::kNumber, read_txn_number},
    {"autocommit", FieldType::kBool,
     [](Reading& reading, Value flag) { reading.envelope.autocommit = flag.truthy(); }},
    {"startTransaction", FieldType::kBool,
     [](Reading& reading, Value flag) { reading.envelope.start_transaction = flag.truthy(); }},
    {"$readPreference", FieldType::kDocument, read_preference},
    {"writeConcern", FieldType::kDocument,
     [](Reading& reading, Value concern) {
       reading.context.write_concern = WriteConcern::parse(concern.as_document());
       reading.envelope.has_write_concern = true;
     }},
    {"readConcern", FieldType::kDocument,
     [](Reading& reading, Value concern) {
       reading.context.read_concern = ReadConcern::parse(concern.as_document());
       reading.envelope.has_read_concern = !concern.as_document().empty();
     }},
    {"maxTimeMS", FieldType::kNumber, read_time_limit},
    {"comment", FieldType::kAny, read_nothing},
    // It matters only to collections whose stored form differs from their documents.
    {"rawData", FieldType::kStrictBool, read_nothing},
    {"apiVersion", FieldType::kString, read_api_version},
    {"apiStrict", FieldType::kBool, read_api_strict},
    {"apiDeprecationErrors", FieldType::kBool, read_api_deprecation},
};

constexpr std::uint32_t types(std::initializer_list<Type> listed) {
  std::uint32_t bits = 0;
  for (const Type type : listed) bits |= 1U << static_cast<unsigned>(type);
  return bits;
}

constexpr std::uint32_t kNumbers = types({Type::kInt, Type::kLong, Type::kDouble, Type::kDecimal});

struct TypeRule {
  FieldType type;
  std::string_view expected;
  std::uint32_t accepted;
  bool null_is_absent = true;
  ErrorCode code = ErrorCode::kTypeMismatch;
};

// In the order of FieldType.
constexpr TypeRule kTypeRules[] = {
    {FieldType::kAny, "any", ~0U},
    {FieldType::kString, "string", types({Type::kString})},
    {FieldType::kDocument, "object", types({Type::kDocument})},
    {FieldType::kArray, "array", types({Type::kArray})},
    {FieldType::kNumber, "number", kNumbers},
    {FieldType::kFlag, "bool", kNumbers | types({Type::kBool})},
    {FieldType::kBool, "bool", types({Type::kBool})},
    {FieldType::kUuid, "UUID", types({Type::kBinary})},
    {FieldType::kStrictBool, "bool", types({Type::kBool}), false},
    {FieldType::kStrictDocument, "object", types({Type::kDocument}), false},
    {FieldType::kStrictArray, "array", types({Type::kArray}), false},
    {FieldType::kHint, "a string or an object", types({Type::kString, Type::kDocument}), false,
     ErrorCode::kFailedToParse},
    {FieldType::kUpdate, "an object or an array", types({Type::kDocument, Type::kArray}), false,
     ErrorCode::kFailedToParse},
};
static_assert(std::ranges::is_sorted(kTypeRules, {}, &TypeRule::type) &&
              std::size(kTypeRules) == static_cast<std::size_t>(FieldType::kUpdate) + 1);

// False if the value counts as absent.
bool check_type(const Fields& arguments, std::string_view name, FieldType type, Value value) {
  const TypeRule& rule = kTypeRules[static_cast<std::size_t>(type)];
  if (rule.null_is_absent && value.is_nullish()) return false;
  // MinKey and MaxKey share the last bit.
  const unsigned bit = std::min(static_cast<unsigned>(value.type()), 31U);
  if ((rule.accepted >> bit & 1) == 0 || (type == FieldType::kUuid && !value.is_uuid())) {
    if (rule.code == ErrorCode::kTypeMismatch) arguments.fail_type(name, value, rule.expected);
    fail(rule.code, "The field '{}' must be {}", name, rule.expected);
  }
  if (type == FieldType::kUpdate && value.is_array()) arguments.documents(name);
  return true;
}

// Notes which of a row's own fields have come.
class OwnFields {
 public:
  OwnFields(std::span<const Field> fields, const Fields& arguments)
      : fields_(fields), arguments_(arguments) {}

  // False if the row has no such field.
  bool accept(std::string_view name, Value value) {
    const auto field = std::ranges::find(fields_, name, &Field::name);
    if (field == fields_.end()) return false;
    const std::uint64_t bit = std::uint64_t{1} << (field - fields_.begin());
    if ((seen_ & bit) != 0) arguments_.fail_repeated(name);
    seen_ |= bit;
    if (!check_type(arguments_, name, field->type, value) && field->required) {
      arguments_.fail_missing(name);
    }
    return true;
  }

  void refuse_unless_open(std::string_view name) const {
    if (fields_.empty() || fields_.front().name != kAnyFields[0].name)
      arguments_.fail_unknown(name);
  }

  void require_all() const {
    for (std::size_t at = 0; at < fields_.size(); ++at) {
      if (fields_[at].required && (seen_ >> at & 1) == 0) arguments_.fail_missing(fields_[at].name);
    }
  }

 private:
  std::span<const Field> fields_;
  const Fields& arguments_;
  std::uint64_t seen_ = 0;
};

void check_api(const CommandTable::Row& row, const Fields& arguments, const Reading& reading) {
  if (!reading.has_api_version) {
    fail(kApiVersionRequired, "apiStrict and apiDeprecationErrors need an apiVersion");
  }
  if (!reading.context.strict_api) return;
  if (row.api != Api::kVersion1) {
    fail(ErrorCode::kAPIStrictError, "The command {} is not in API version 1", row.name);
  }
  for (const Field& field : row.fields) {
    if (field.api == Api::kVersion1 || !arguments.has(field.name)) continue;
    fail(ErrorCode::kAPIStrictError, "The field {} of {} is not in API version 1", field.name,
         row.name);
  }
}

// Nodes name no version to each other, and a driver must get past its handshake to show the error.
void refuse_unversioned(const CommandTable::Row& row, const Context& context) {
  if (context.connection.multiplexed || row.privilege.action == Action::kInternal) return;
  if (row.name == "hello" || row.name == "isMaster" || row.name == "ismaster") return;
  fail(kUnversionedClient, "This server requires an apiVersion; set one in the client's options");
}

// A router passes the client's concerns on with whatever it makes of the command.
void check_concerns(const CommandTable::Row& row, const Envelope& envelope,
                    const Context& context) {
  if (context.route || envelope.autocommit) return;
  const Purpose purpose = row.privilege.purpose;
  const bool finds = purpose == Purpose::kRead && row.access != Access::kWrite;
  const bool never_writes = purpose == Purpose::kConnect || purpose == Purpose::kInspect ||
                            (purpose == Purpose::kManage && row.access == Access::kNone &&
                             !row.name.starts_with("replSet")) ||
                            (finds && row.name != "aggregate" && row.name != "explain");
  if (envelope.has_write_concern && never_writes) {
    fail(ErrorCode::kInvalidOptions, "{} does not take a writeConcern", row.name);
  }
  // A driver may repeat a snapshot session's concern here, though it is the cursor's that holds.
  if (row.traffic == Traffic::kGetMore) return;
  const ReadConcern::Level level = context.read_concern.level;
  const bool reads_at_level = finds && row.access != Access::kNone &&
                              (level != ReadConcern::Level::kSnapshot || row.name != "count");
  if (level != ReadConcern::Level::kLocal && !reads_at_level) {
    fail(ErrorCode::kInvalidOptions, "{} does not take this read concern level", row.name);
  }
}

}  // namespace

Envelope check_arguments(const CommandTable::Row& row, DocumentView body,
                         std::span<const wire::Sequence> sequences, Context& context) {
  const Fields arguments(body, row.name);
  OwnFields own(row.fields, arguments);
  Reading reading{context};
  std::uint32_t generics_seen = 0;
  for (auto element = ++body.begin(); element != body.end(); ++element) {
    const auto& [name, value] = *element;
    if (own.accept(name, value)) continue;
    const auto* generic = std::ranges::find(kGenericFields, name, &GenericField::name);
    if (generic == std::end(kGenericFields)) {
      own.refuse_unless_open(name);
      continue;
    }
    // A router overrides a field by repeating it. A client that did could show one value to the
    // checks here, and another to whatever reads the first.
    const std::uint32_t bit = 1U << (generic - kGenericFields);
    if ((generics_seen & bit) != 0 && !context.connection.multiplexed)
      arguments.fail_repeated(name);
    generics_seen |= bit;
    if (check_type(arguments, name, generic->type, value)) generic->read(reading, value);
  }
  for (const wire::Sequence& sequence : sequences) {
    if (!own.accept(sequence.name, Value::array({}))) own.refuse_unless_open(sequence.name);
  }
  own.require_all();
  if (reading.has_api_options) check_api(row, arguments, reading);
  if (context.server.parameters().require_api_version && !reading.has_api_version) {
    refuse_unversioned(row, context);
  }
  if (reading.envelope.has_write_concern || reading.envelope.has_read_concern) {
    check_concerns(row, reading.envelope, context);
  }
  return reading.envelope;
}

void check_fields(const Fields& document, std::span<const Field> fields) {
  OwnFields own(fields, document);
  for (const auto& [name, value] : document.all()) {
    if (!own.accept(name, value)) own.refuse_unless_open(name);
  }
  own.require_all();
}

Document own_fields(const Arguments& args) {
  Builder own;
  for (const auto& [name, value] : args.all()) {
    const bool generic =
        std::ranges::find(kGenericFields, name, &GenericField::name) != std::end(kGenericFields);
    if (!generic && name != args.name()) own.add(name, value);
  }
  return own.finish();
}

std::optional<net::Duration> parse_max_time(Value max_time) {
  if (max_time.is_nullish()) return std::nullopt;
  const std::optional<std::int64_t> millis = max_time.to_exact_long();
  if (!millis) fail(ErrorCode::kFailedToParse, "maxTimeMS must be a whole number");
  if (*millis < 0 || *millis > INT32_MAX) {
    fail(ErrorCode::kBadValue, "maxTimeMS must be a whole number from 0 to {}", INT32_MAX);
  }
  if (*millis == 0) return std::nullopt;
  return std::chrono::milliseconds(*millis);
}

const CommandTable::Row& require_command(const CommandTable& table, std::string_view name) {
  const CommandTable::Row* row = table.find(name);
  if (row == nullptr) refuse_command(name);
  return *row;
}

}  // namespace ostraca
