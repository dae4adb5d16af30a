#include "configsvr/config_server.h"
#include "server/process/run.h"

int main(int argc, char** argv) {
  using namespace ostraca;
  return run_server(Program::kConfigServer, argc, argv, [](const Options& options) {
    return std::make_shared<configsvr::ConfigServer>(options);
  });
}
