#include "server/process/run.h"
#include "shard/member.h"

int main(int argc, char** argv) {
  using namespace ostraca;
  return run_server(Program::kShard, argc, argv, [](const Options& options) {
    auto member = std::make_shared<shard::Member>(options);
    member->start();
    return member;
  });
}
