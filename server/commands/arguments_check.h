#pragma once

#include "server/commands/command.h"
#include "server/commands/context.h"

namespace ostraca {

// The generic fields that the dispatcher itself acts on.
struct Envelope {
  std::string_view database;
  std::optional<net::Duration> time_limit;
  std::optional<bool> autocommit;
  std::optional<bool> start_transaction;
  bool has_read_concern = false;
  bool has_write_concern = false;
};

// Checks every field against the row, and reads the generic ones into the context. Of a generic
// field that comes twice the later holds, which is how a router overrides a client's.
Envelope check_arguments(const CommandTable::Row& row, DocumentView body,
                         std::span<const wire::Sequence> sequences, Context& context);

// The same for a document inside a command, which has no generic fields.
void check_fields(const Fields& document, std::span<const Field> fields);

// A command without its first field and the generic ones.
Document own_fields(const Arguments& args);

// The row for a command's name. Throws as refuse_command() does.
const CommandTable::Row& require_command(const CommandTable& table, std::string_view name);

// Empty if the maxTimeMS is missing or zero. Throws Error(FailedToParse) or Error(BadValue).
std::optional<net::Duration> parse_max_time(Value max_time);

}  // namespace ostraca
