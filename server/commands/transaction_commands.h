#pragma once

#include "server/commands/command.h"
#include "server/commands/context.h"

// What routers and shards share of transactions: the rules for the generic fields, the error
// labels, and the rows of commitTransaction and abortTransaction.
namespace ostraca {

// Both are called with context.transaction set, and return the reply.
class TransactionService {
 public:
  virtual ~TransactionService() = default;
  virtual Document commit(Context& context, const Arguments& args) = 0;
  virtual Document abort(Context& context, const Arguments& args) = 0;
};

void add_transaction_commands(CommandTable& table, TransactionService& service);

struct Envelope;

// For the dispatcher: checks the command against the rules of transactions, and if it is in one,
// moves its txnNumber to context.transaction.
void read_transaction_fields(const CommandTable::Row& row, const Envelope& envelope, Value subject,
                             Context& context);

bool ends_transaction(std::string_view command);

// The whole transaction may succeed if it is run again. A statement that meets such an error fails
// as a command, never with a write error.
bool is_transient_in_transaction(ErrorCode code);

// The label that tells a driver what to repeat after this error; empty if there is none.
std::string_view error_label(const Context& context, ErrorCode code);

// For a command whose collections are not its subject, which read_transaction_fields() checks.
void require_writable_in_transaction(const Context& context, const Namespace& name);

}  // namespace ostraca
