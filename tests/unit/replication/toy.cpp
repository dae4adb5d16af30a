#include "tests/unit/replication/toy.h"

#include <fcntl.h>

#include <filesystem>

#include "proto/limits.h"
#include "proto/wire.h"
#include "server/log.h"
#include "server/net/peer.h"
#include "server/net/stream.h"
#include "tests/unit/run_on.h"

namespace ostraca::replication {
namespace {

// One for all nodes and tests, since connections to peers belong to their loop.
struct SharedLoop {
  SharedLoop() {
    log::open("", true, std::getenv("OSTRACA_TEST_LOG") ? log::Level::kInfo : log::Level::kError);
  }
  ~SharedLoop() { net::close_peer_connections(); }
  net::Loop loop{"toy"};
};

net::Loop& shared_loop() {
  static SharedLoop shared;
  return shared.loop;
}

}  // namespace

ScratchFolder::ScratchFolder()
    : path_(std::filesystem::temp_directory_path() / "ostraca-replication-XXXXXX") {
  if (::mkdtemp(path_.data()) == nullptr) fail_with_errno("create", path_);
}

ScratchFolder::~ScratchFolder() { std::filesystem::remove_all(path_); }

ToyMachine::ToyMachine(std::string directory) : path_(std::move(directory) + "/state") { load(); }

void ToyMachine::load() {
  if (!path_exists(path_)) return;
  const File file(path_, O_RDONLY);
  std::string bytes(file.size(), '\0');
  file.read(0, bytes);
  const std::lock_guard lock(mutex_);
  applied_ = ostraca::load<Index>(bytes.data());
  durable_ = applied_;
  contents_ = bytes.substr(sizeof(Index));
}

void ToyMachine::save(const std::string& path) const {
  Buffer bytes;
  bytes.put(applied_);
  bytes.append(contents_);
  write_file(path, bytes.view());
}

std::string ToyMachine::contents() const {
  const std::lock_guard lock(mutex_);
  return contents_;
}

void ToyMachine::apply(std::span<const CommittedEntry> entries) {
  const std::lock_guard lock(mutex_);
  for (const CommittedEntry& entry : entries) {
    INVARIANT(entry.index == ++applied_);
    contents_ += entry.payload;
  }
}

void ToyMachine::start_flush() {
  save(path_);
  durable_ = applied_;
}

void ToyMachine::start_leading(Term term) { INVARIANT(term_.exchange(term) == 0); }

void ToyMachine::stop_leading() { INVARIANT(term_.exchange(0) != 0); }

Index ToyMachine::create_checkpoint(const std::string& directory) {
  create_folder(directory);
  save(directory + "/state");
  write_file(directory + "/empty", "");
  return applied_;
}

void ToyMachine::install_checkpoint(const std::string& directory) {
  INVARIANT(path_exists(directory + "/empty"));
  std::filesystem::rename(directory + "/state", path_);
  std::filesystem::remove_all(directory);
  load();
  ++installs_;
}

ToyNode::ToyNode(std::string set_name, std::uint64_t retention_bytes)
    : set_name(std::move(set_name)), retention_bytes(retention_bytes) {
  start();
}

ToyNode::~ToyNode() { stop(); }

void ToyNode::start() {
  net::Loop& loop = shared_loop();
  listener_ = std::make_unique<net::Listener>(address);
  address.port = listener_->port();
  machine = std::make_unique<ToyMachine>(folder.path());
  const ReplicaOptions options{.directory = folder.path() + "/replication",
                               .set_name = set_name,
                               .address = address,
                               .log_retention_bytes = retention_bytes};
  replica = std::make_unique<Replica>(options, *machine);
  tasks_ = std::make_unique<net::TaskGroup>();
  tasks_->spawn(loop, [this, &loop, &tasks = *tasks_] {
    while (true) {
      const auto socket = std::make_shared<net::Socket>(listener_->accept());
      tasks.spawn(loop, [this, socket] { serve(*socket); });
    }
  });
  replica->start();
}

void ToyNode::stop() {
  if (replica) replica->stop();
  tasks_.reset();
  listener_.reset();
  replica.reset();
}

void ToyNode::serve(net::Socket& socket) {
  net::FrameReader reader(socket, kMaxMessageBytes);
  for (std::string_view frame = reader.next(); !frame.empty(); frame = reader.next()) {
    wire::Message request;
    wire::parse(frame, request);
    std::function<void(net::Socket)> next_owner;
    Builder reply;
    try {
      reply.add_all(answer(request.body, next_owner)).add("ok", 1.0);
    } catch (const Error& error) {
      error.append_to(reply.add("ok", 0.0));
    }
    Buffer bytes;
    wire::append_message(bytes, 0, request.header.request_id, {.body = reply.finish_view()});
    socket.write(bytes.view());
    if (!next_owner) continue;
    socket.detach();
    return next_owner(std::move(socket));
  }
}

Document ToyNode::answer(DocumentView command, std::function<void(net::Socket)>& next_owner) {
  const auto [name, subject] = command.front();
  if (name == kProbeCommand) return member().standing().encode();
  if (name == kStreamCommand) {
    next_owner = member().admit_stream(Greeting::decode(command));
  } else if (name == kCheckpointCommand) {
    next_owner = member().admit_checkpoint_reader(Greeting::decode(command));
  } else if (name == kIdentityCommand) {
    member().refuse_twin(Greeting::decode(command));
  } else if (name == "replSetReconfig") {
    member().reconfigure(subject.as_document(), command["force"].truthy());
  }
  return {};
}

void ToyNode::run(FunctionRef<void()> work) { test::run_on(shared_loop(), work); }

void ToyNode::write(std::string_view bytes) {
  const std::size_t size = machine->contents().size() + bytes.size();
  replica->propose(machine->term(), bytes);
  replica->flush();
  if (eventually([&] { return machine->contents().size() >= size; })) return;
  fail(ErrorCode::kExceededTimeLimit, "a write was not applied");
}

bool eventually(FunctionRef<bool()> condition) {
  const net::Deadline deadline = net::Clock::now() + std::chrono::seconds(10);
  while (!condition()) {
    if (net::Clock::now() > deadline) return false;
    net::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

}  // namespace ostraca::replication
