#pragma once

#include "deploy/advise/facts.h"
#include "deploy/client/client.h"

// The advisor's only I/O: commands that MongoDB has too, none of which changes anything.
namespace ostraca::deploy::advise {

struct Bounds {
  std::int64_t sampled_documents = 1000;  // Of each collection.
  std::int64_t collections = 500;         // Of each database.
};

// Those of the users that the login may see.
std::vector<std::string> list_databases(Client& client);

// What the server refuses becomes a gap. Throws only if the server is lost.
Database gather(Client& client, std::string_view name, const Bounds& bounds,
                std::vector<Gap>& gaps);

}  // namespace ostraca::deploy::advise
