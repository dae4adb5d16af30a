#include "router/router.h"
#include "server/process/run.h"

int main(int argc, char** argv) {
  using namespace ostraca;
  return run_server(Program::kRouter, argc, argv, [](const Options& options) {
    return std::make_shared<router::Router>(options);
  });
}
