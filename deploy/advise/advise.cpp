#include "deploy/advise/gather.h"
#include "deploy/advise/report.h"
#include "deploy/client/flags.h"
#include "deploy/subcommands.h"
#include "deploy/talk.h"
#include "proto/error.h"

namespace ostraca::deploy {
namespace {

std::int64_t positive(const Arguments& arguments, std::string_view flag, std::int64_t fallback) {
  const std::optional<int> number = arguments.number(flag);
  if (number && *number < 1) fail(ErrorCode::kInvalidOptions, "--{} must be at least 1", flag);
  return number ? *number : fallback;
}

}  // namespace

int run_advise(const Arguments& arguments) {
  advise::Bounds bounds;
  bounds.sampled_documents = positive(arguments, "sample", bounds.sampled_documents);
  bounds.collections = positive(arguments, "collections", bounds.collections);
  const Uri uri = complete_uri(arguments.operand(0), arguments);
  const std::string only =
      arguments.text("db").value_or(uri.database == "admin" ? "" : uri.database);

  advise::Report report;
  run_in_fiber([&] {
    Client client(uri);
    for (const std::string& name :
         only.empty() ? advise::list_databases(client) : std::vector{only}) {
      report.add(advise::gather(client, name, bounds, report.gaps));
    }
  });
  fmt::print("{}", arguments.has("json") ? report.to_json() : report.to_text());
  return 0;
}

}  // namespace ostraca::deploy
