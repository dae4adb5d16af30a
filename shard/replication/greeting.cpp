#include "shard/replication/greeting.h"

#include "server/net/peer.h"

namespace ostraca::replication {
namespace {

template <class T>
Value to_long(T number) {
  return static_cast<std::int64_t>(number);
}

template <class T>
void read_long(const Fields& fields, std::string_view name, T& into) {
  into = static_cast<T>(fields.integer(name));
}

}  // namespace

Document Greeting::to_command(std::string_view name) const {
  const Document from{{"setName", set_name},
                      {"setId", set_id},
                      {"host", host},
                      {"epoch", to_long(epoch)},
                      {"server", to_long(server)},
                      {"last", to_long(last)},
                      {"configsvr", configsvr},
                      {"process", to_long(process)}};
  return {{name, from}, {"$db", "admin"}};
}

Greeting Greeting::decode(DocumentView command) {
  const std::string_view name = command.front().name;
  const Fields fields(Fields(command, name).document(name), name);
  Greeting greeting{.set_name = std::string(fields.string("setName")),
                    .set_id = fields.required("setId", Type::kObjectId).as_object_id(),
                    .configsvr = fields.flag("configsvr"),
                    .host = std::string(fields.string("host"))};
  read_long(fields, "epoch", greeting.epoch);
  read_long(fields, "server", greeting.server);
  read_long(fields, "process", greeting.process);
  read_long(fields, "last", greeting.last);
  return greeting;
}

Document Standing::encode() const {
  return {{"process", to_long(process)},
          {"server", to_long(server)},
          {"setName", set_name},
          {"setId", set_id},
          {"configsvr", configsvr},
          {"hasData", has_data},
          {"initiating", is_initiating},
          {"state", to_long(state)},
          {"lastTerm", to_long(last_term)},
          {"last", to_long(last)},
          {"appliedTime", applied_time},
          {"configVersion", config_version},
          {"configTerm", to_long(config_term)},
          {"uptime", uptime_seconds}};
}

Standing Standing::decode(DocumentView reply) {
  const Fields fields(reply, kProbeCommand);
  Standing standing{.set_name = std::string(fields.string("setName")),
                    .set_id = fields.required("setId", Type::kObjectId).as_object_id(),
                    .configsvr = fields.flag("configsvr"),
                    .has_data = fields.flag("hasData"),
                    .is_initiating = fields.flag("initiating"),
                    .applied_time = fields.time("appliedTime")};
  read_long(fields, "process", standing.process);
  read_long(fields, "server", standing.server);
  read_long(fields, "state", standing.state);
  read_long(fields, "lastTerm", standing.last_term);
  read_long(fields, "last", standing.last);
  read_long(fields, "configVersion", standing.config_version);
  read_long(fields, "configTerm", standing.config_term);
  read_long(fields, "uptime", standing.uptime_seconds);
  if (standing.state > MemberState::kRemoved || standing.server == kNobody) {
    fail(ErrorCode::kProtocolError, "malformed reply to {}", kProbeCommand);
  }
  return standing;
}

std::vector<Probe> probe_hosts(const std::vector<std::string>& hosts, net::Duration timeout) {
  const Document command{{kProbeCommand, 1}, {"$db", "admin"}};
  const net::Deadline start = net::Clock::now();
  std::vector<Probe> probes(hosts.size());
  net::run_concurrently(hosts.size(), [&](std::size_t i) {
    Probe& probe = probes[i];
    probe.host = hosts[i];
    try {
      const net::Address address = net::Address::parse(probe.host);
      probe.standing = Standing::decode(net::call(address, command, start + timeout));
      probe.round_trip = (net::Clock::now() - start) / std::chrono::milliseconds(1);
    } catch (const Error& error) {
      net::check_interrupt();
      probe.failure = error.what();
    }
  });
  return probes;
}

}  // namespace ostraca::replication
