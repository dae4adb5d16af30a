#include "server/monitoring/operations.h"

#include "proto/json.h"
#include "server/auth/redaction.h"

namespace ostraca {
namespace {

// In the order of Traffic.
constexpr std::string_view kKinds[] = {"query", "getmore", "insert", "update", "remove", "command"};

}  // namespace

void OperationTable::for_each(FunctionRef<void(const Operation&)> visit) {
  parts_.for_each([&](Part& part) {
    const std::lock_guard lock(part.mutex);
    for (const Operation* operation : part.running) visit(*operation);
  });
}

void OperationTable::kill_if(FunctionRef<bool(const Operation&)> matches) {
  parts_.for_each([&](Part& part) {
    const std::lock_guard lock(part.mutex);
    for (Operation* operation : part.running) {
      if (operation->row.privilege.action == Action::kInternal || !matches(*operation)) continue;
      operation->killed_ = true;
      net::interrupt(operation->task_, ErrorCode::kInterrupted);
    }
  });
}

OperationTable::Listing::Listing(OperationTable& table, const Connection& connection)
    : table_(table), id_(connection.id) {
  const std::lock_guard lock(table_.connections_mutex_);
  table_.connections_.emplace(id_, &connection);
}

OperationTable::Listing::~Listing() {
  const std::lock_guard lock(table_.connections_mutex_);
  table_.connections_.erase(id_);
}

void OperationTable::for_each_connection(FunctionRef<void(const Connection&)> visit) {
  const std::lock_guard lock(connections_mutex_);
  for (const auto& [id, connection] : connections_) visit(*connection);
}

Operation::Operation(OperationTable& table, const CommandTable::Row& row, Context& context,
                     const Arguments& args, std::int32_t request_id)
    : row(row),
      context(context),
      args(args),
      caller(context.caller),
      session(context.session),
      transaction(context.transaction),
      request_id(request_id),
      part_(table.parts_.mine()),
      context_link_(context.operation),
      task_(net::current_task()) {
  context_link_ = this;
  const std::lock_guard lock(part_.mutex);
  id_ = static_cast<std::int32_t>((++part_.started * kThreadSlots + thread_slot()) & INT32_MAX);
  place_ = part_.running.size();
  part_.running.push_back(this);
}

Operation::~Operation() {
  const std::lock_guard lock(part_.mutex);
  part_.running[place_] = part_.running.back();
  part_.running[place_]->place_ = place_;
  part_.running.pop_back();
  context_link_ = nullptr;
  if (killed_) net::clear_interrupt(ErrorCode::kInterrupted);
}

std::string_view Operation::collection() const {
  if (row.privilege.scope != Scope::kCollection) return {};
  const Value name = row.traffic == Traffic::kGetMore ? args["collection"] : args.subject();
  return name.is_string() ? name.as_string() : std::string_view();
}

std::string Operation::ns() const {
  const std::string_view name = collection();
  return fmt::format("{}.{}", args.database(), name.empty() ? "$cmd" : name);
}

std::string_view Operation::kind() const { return kKinds[static_cast<std::size_t>(row.traffic)]; }

// Statements say what an update or a delete does, but inserted documents would only be bulk.
Document Operation::command(std::size_t max_bytes) const {
  const std::optional<Document> redacted = auth::without_secrets(args);
  const DocumentView shown = redacted ? redacted->view() : args.all();
  Builder out;
  bool cut = false;
  const auto fits = [&](std::size_t bytes) {
    cut = cut || out.byte_size() + bytes > max_bytes;
    return !cut;
  };
  const auto is_bulk = [](std::string_view name) { return name == "documents"; };
  for (const auto& [name, value] : shown) {
    if (name == "$route" || is_bulk(name)) continue;
    if (fits(name.size() + value.encoded_size())) out.add(name, value);
  }
  for (const wire::Sequence& sequence : args.sequences()) {
    if (redacted || is_bulk(sequence.name)) continue;
    out.open_array(sequence.name);
    for (const DocumentView statement : sequence.documents) {
      if (!fits(statement.byte_size())) break;
      out.push(statement);
    }
    out.close();
  }
  if (!cut) return out.finish();
  const Value comment = args["comment"];
  const bool keeps_comment = !comment.is_missing() && comment.encoded_size() <= max_bytes;
  return {{"$truncated", describe(shown)}, {"comment", keeps_comment ? comment : Value()}};
}

}  // namespace ostraca
