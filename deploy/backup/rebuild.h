#pragma once

#include <cstddef>
#include <string>

#include "deploy/backup/contents.h"
#include "deploy/client/client.h"

namespace ostraca::deploy {

struct Backup {
  std::string folder;
  Manifest manifest;
  Contents contents;

  // Reads every byte, and throws unless the backup is whole. From a fiber, as is all below.
  static Backup verify(const std::string& folder, std::size_t workers);
};

// Throws if the deployment has data or placement, which a restore would mix with the backup's.
void require_fresh(Client& target);

// Makes a fresh deployment what the backup's was.
void rebuild(Client& target, Backup& backup, std::size_t workers);

}  // namespace ostraca::deploy
