#include "shard/replication/membership.h"

#include <algorithm>

#include "proto/error.h"
#include "proto/fields.h"
#include "proto/validate.h"

namespace ostraca::replication {
namespace {

using Servers = std::vector<Server>;

// Whether the member at the server's host is gone from the document, or is now another server.
bool is_obsolete(const Membership& current, const Observations& seen, const Server& server) {
  const auto sighting = std::ranges::find(seen.sightings, server.host, &Sighting::host);
  if (sighting != seen.sightings.end() && sighting->id != server.id) return true;
  return current.config.find(server.host) == nullptr;
}

bool should_vote(const Membership& current, const Observations& seen, const Server& server) {
  return !is_obsolete(current, seen, server) && current.config.find(server.host)->votes;
}

bool can_commit(const Servers& servers, const Observations& seen) {
  int margin = 0;
  for (const Server& server : servers) {
    if (server.voter) margin += seen.is_responsive(server.id) ? 1 : -1;
  }
  return margin > 0;
}

std::optional<Servers> add_or_move(const Membership& current, const Observations& seen) {
  for (const auto& [host, id] : seen.sightings) {
    if (current.config.find(host) == nullptr || current.find(host) != nullptr) continue;
    const Server* known = current.find(id);
    // One id at two of the document's hosts is a copied folder, or one process under two names.
    if (known != nullptr && !is_obsolete(current, seen, *known)) continue;
    Servers servers = current.servers;
    if (known == nullptr) {
      servers.push_back({.id = id, .host = host});
    } else {
      std::ranges::find(servers, id, &Server::id)->host = host;
    }
    return servers;
  }
  return std::nullopt;
}

std::optional<Servers> flip_vote(const Membership& current, const Observations& seen, bool vote) {
  for (std::size_t i = 0; i < current.servers.size(); ++i) {
    const Server& server = current.servers[i];
    if (server.id == seen.leader || server.voter == vote) continue;
    if (should_vote(current, seen, server) != vote) continue;
    if (vote && !seen.is_caught_up(server.id)) continue;
    Servers servers = current.servers;
    servers[i].voter = vote;
    if (can_commit(servers, seen)) return servers;
  }
  return std::nullopt;
}

std::optional<Servers> remove_standby(const Membership& current, const Observations& seen) {
  for (const Server& server : current.servers) {
    if (server.voter || !is_obsolete(current, seen, server)) continue;
    Servers servers = current.servers;
    servers.erase(std::ranges::find(servers, server.id, &Server::id));
    return servers;
  }
  return std::nullopt;
}

}  // namespace

Buffer Membership::encode() const {
  Builder out;
  out.add("config", config.to_document(epoch));
  out.add("epoch", static_cast<std::int64_t>(epoch)).add("lone", lone);
  out.open_array("servers");
  for (const Server& server : servers) {
    out.push(Document{{"id", static_cast<std::int64_t>(server.id)},
                      {"host", server.host},
                      {"voter", server.voter}});
  }
  out.close();
  return Buffer(out.finish_view().bytes());
}

MembershipPtr Membership::decode(std::string_view bytes) {
  const Fields fields(validate_document(bytes), "membership");
  Membership membership{.config = SetConfig::parse(fields.document("config")),
                        .epoch = static_cast<Term>(fields.integer("epoch")),
                        .lone = fields.flag("lone")};
  for (const DocumentView document : fields.documents("servers")) {
    const Fields server(document, "server");
    const auto id = static_cast<ServerId>(server.integer("id"));
    if (id == kNobody || membership.find(id) != nullptr) {
      fail(ErrorCode::kProtocolError, "a membership entry has a repeated or empty server id");
    }
    membership.servers.push_back({id, std::string(server.string("host")), server.flag("voter")});
  }
  return std::make_shared<const Membership>(std::move(membership));
}

const Server* Membership::find(ServerId id) const {
  const auto found = std::ranges::find(servers, id, &Server::id);
  return found == servers.end() ? nullptr : &*found;
}

const Server* Membership::find(std::string_view host) const {
  const auto found = std::ranges::find(servers, host, &Server::host);
  return found == servers.end() ? nullptr : &*found;
}

const MemberConfig* Membership::member(ServerId id) const {
  const Server* server = find(id);
  return server == nullptr ? nullptr : config.find(server->host);
}

double Membership::priority(ServerId id) const {
  const MemberConfig* found = member(id);
  return found == nullptr ? 0 : found->priority;
}

bool Membership::is_voter(ServerId id) const {
  const Server* server = find(id);
  return server != nullptr && server->voter;
}

std::size_t Membership::voter_count() const {
  return static_cast<std::size_t>(std::ranges::count(servers, true, &Server::voter));
}

bool Membership::is_complete() const {
  const auto is_in_place = [this](const MemberConfig& wanted) {
    const Server* server = find(wanted.host);
    return server != nullptr && server->voter == wanted.votes;
  };
  return servers.size() == config.members.size() &&
         std::ranges::all_of(config.members, is_in_place);
}

std::optional<Membership> plan_membership_step(const Membership& current,
                                               const Observations& seen) {
  // Growing comes before shrinking, so that a replacement never lowers the number of copies.
  std::optional<Servers> servers = add_or_move(current, seen);
  if (!servers) servers = flip_vote(current, seen, true);
  if (!servers) servers = flip_vote(current, seen, false);
  if (!servers) servers = remove_standby(current, seen);
  if (!servers) return std::nullopt;
  Membership next = current;
  next.servers = std::move(*servers);
  return next;
}

}  // namespace ostraca::replication
