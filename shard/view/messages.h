#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "proto/document.h"
#include "proto/namespace.h"

// From the config primary to a shard, in the manner of shard/migration/messages.h. They need no
// fence: one that arrives late can only cost time, never change an answer.
namespace ostraca::shard {

// Sets the rollups of the shard's part of a collection, if it has one.
struct KeepRollups {
  static constexpr std::string_view kName = "_keepRollups";

  struct Reply {
    std::vector<Document> specs;

    Document encode() const;
    static Reply decode(DocumentView reply);
  };

  Namespace ns;
  std::optional<std::vector<Document>> specs;  // If empty, those of the shard's own views.

  Document encode() const;
  static KeepRollups decode(DocumentView command);
};

// Answers once they are all ready.
struct AwaitRollups {
  static constexpr std::string_view kName = "_awaitRollups";

  Namespace ns;

  Document encode() const;
  static AwaitRollups decode(DocumentView command);
};

}  // namespace ostraca::shard
