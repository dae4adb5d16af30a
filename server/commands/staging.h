#pragma once

#include <chrono>
#include <string>

#include "server/commands/command.h"

// $out fills a temporary collection beside its target, which then takes the target's name. The
// shard drops one whose writer has gone silent, and a new primary drops those that it finds.
namespace ostraca {

inline constexpr std::chrono::seconds kStagingLease{30};

// Each step may be repeated. A router passes it on to the shard that has the target.
struct StagingRequest {
  static constexpr std::string_view kName = "_stageOutput";
  static constexpr Field kFields[] = {{"uuid", FieldType::kAny, true},
                                      {"step", FieldType::kNumber, true},
                                      {"timeseries", FieldType::kDocument}};

  enum class Step : std::uint8_t {
    kBegin,  // Creates it, with the target's options and indexes.
    kRenew,
    kCommit,  // Fails if those of the target have changed since.
    kAbandon
  };

  static StagingRequest decode(const Arguments& args);
  Document encode() const;

  Namespace target;
  Uuid uuid;  // Of the temporary collection.
  Step step = Step::kBegin;
  DocumentView time_series;  // Unless it is empty, the option that the target must have or get.
};

// Its row, for a router or a shard.
template <class Service>
constexpr Command<Service> staging_command(Document (*run)(Service&, Context&, const Arguments&)) {
  return {StagingRequest::kName,
          "Takes a step with the temporary collection of $out.",
          {Action::kInternal, Scope::kCollection},
          Access::kWrite,
          StagingRequest::kFields,
          run};
}

// The name holds the uuid, so no other collection can be taken for a temporary one.
Namespace staging_name(std::string_view database, Uuid uuid);

[[noreturn]] void fail_sharded_target(const Namespace& target);

}  // namespace ostraca
