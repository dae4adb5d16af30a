#pragma once

#include "router/errand.h"
#include "server/commands/administration.h"

namespace ostraca::router {

class RouterAdministration final : public Administration {
 public:
  explicit RouterAdministration(RoutingCache& cache) : cache_(cache) {}

  Document kill_operation(Context& context, const Arguments& args) override;
  Document fsync(Context& context, const Arguments& args) override;
  Document fsync_unlock(Context& context, const Arguments& args) override;
  Document get_default_concerns(Context& context, const Arguments& args) override;
  Document set_default_concerns(Context& context, const Arguments& args) override;
  Document set_write_block(Context& context, const Arguments& args) override;
  Document data_size(Context& context, const Arguments& args) override;

 private:
  RoutingCache& cache_;
};

}  // namespace ostraca::router
