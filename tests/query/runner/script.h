#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "proto/document.h"

// A .test file; tests/query/README.md describes the format.
namespace ostraca::test {

using Lines = std::vector<std::string>;

struct Step {
  int line = 0;
  Lines source;  // The command as written, with the comments and directives before it.
  Document command;
  Lines expected;  // Empty until recorded.

  bool single_only = false;
  bool show_batches = false;
  bool show_details = false;
  std::optional<bool> ordered;
  std::vector<std::string> ignored_fields;
  std::vector<std::string> set_fields;
};

struct Script {
  // Throws Error(FailedToParse), naming the line.
  static Script read(const std::string& path);
  void write() const;

  // Empty if the collection is to stay unsharded.
  DocumentView shard_key(const std::string& collection) const;

  std::string path;
  std::vector<Step> steps;
  Lines trailing_comments;
  bool single_only = false;
  std::map<std::string, Document> shard_keys = {{"*", Document{{"_id", "hashed"}}}};
};

// Extended JSON in which $regex, $options and $type are operators.
Document parse_command(std::string json);

}  // namespace ostraca::test
