#include "tests/bench/system.h"

namespace ostraca::test {
namespace {

std::unique_ptr<Deployment> deploy(const Programs& programs, std::optional<Cluster::Shape> shape) {
  if (shape) return std::make_unique<Cluster>(*shape, programs);
  return std::make_unique<Single>(programs);
}

Bench::Owned own(Deployment& deployment, std::chrono::steady_clock::time_point launched) {
  Bench::Owned owned{.launched = launched, .cluster = dynamic_cast<Cluster*>(&deployment)};
  for (Server* server : deployment.servers()) owned.pids.push_back(server->process().pid());
  return owned;
}

}  // namespace

System::System(const Programs& programs, std::optional<Cluster::Shape> shape,
               Bench::Settings settings)
    : deployment(deploy(programs, shape)),
      bench(deployment->uri(), settings, own(*deployment, launched)) {}

Results identify(Bench& bench) {
  const Document build = bench.client().admin(Document{{"buildInfo", 1}});
  Results results{
      .system = "Ostraca", .is_ostraca = build.has("ostracaVersion"), .sharded = bench.sharded()};
  if (!results.is_ostraca) {
    results.system = fmt::format("MongoDB {}", build["version"].as_string());
    results.debug_build = build["debug"].truthy();
  }
  return results;
}

}  // namespace ostraca::test
