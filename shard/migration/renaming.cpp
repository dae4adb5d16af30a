#include "shard/migration/renaming.h"

#include "shard/migration/inspection.h"
#include "shard/migration/placements.h"

namespace ostraca::shard {
namespace {

constexpr ErrorCode kIndexBuildInProgress{12587};

}  // namespace

void check_rename(Writer& writer, const RenameRequest& request) {
  const CatalogEntry& source = writer.open(request.from);
  const CatalogEntry& target = writer.open(request.to);
  require_uuid(request.from, request.source_uuid, source.uuid());
  require_uuid(request.to, request.target_uuid, target.uuid());
  if (has_unready_index(source.require_collection(request.from))) {
    fail(kIndexBuildInProgress, "An index of {} is being built", request.from.full());
  }
  if (target.view || (target.collection && !request.drop_target)) {
    fail(ErrorCode::kNamespaceExists, "The target {} already exists", request.to.full());
  }
}

void freeze_name(Engine& engine, Stamp& last_write, const Freeze& request) {
  const Lull lull(engine, request.ns);
  Writer writer(engine, last_write);
  writer.run([&] {
    require_below_fence(writer.open(request.ns), request.ns, request.fence);
    if (!request.rename.empty()) check_rename(writer, RenameRequest::parse(request.rename));
    freeze(writer, request.ns);
  });
}

void finish_rename(Engine& engine, Stamp& last_write, const FinishRename& request) {
  Writer writer(engine, last_write);
  writer.run([&] {
    const CatalogEntry& source = writer.open(request.ns);
    const CatalogEntry& target = writer.open(request.to);
    if (target.placement && target.placement->version >= request.version) return;
    const bool has_source = source.uuid() == request.uuid;
    Placement placement = has_source && source.tracked() ? *source.placement : Placement();
    placement.version = request.version;
    placement.frozen = false;
    if (has_source) {
      writer.rename_collection(request.ns, request.to);
    } else if (target.collection) {
      writer.drop_collection(request.to);
    }
    writer.set_placement(request.ns, {.version = request.version});
    writer.copy_placement(request.to, std::move(placement));
  });
}

}  // namespace ostraca::shard
