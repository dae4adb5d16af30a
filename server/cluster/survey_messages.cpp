#include "server/cluster/survey_messages.h"

#include "proto/fields.h"
#include "proto/namespace.h"

namespace ostraca::cluster {

Document SurveyCluster::encode() { return {{kName, 1}, {"$db", "admin"}}; }

bool SurveyCollections::matches(std::string_view ns) const {
  return search.empty() || fold_case(ns).find(fold_case(search)) != std::string::npos;
}

Document SurveyCollections::encode() const {
  return {{kName, search}, {"after", after}, {"trackedOnly", tracked_only}, {"$db", "admin"}};
}

SurveyCollections SurveyCollections::decode(DocumentView command) {
  const Fields fields(command, kName);
  return {std::string(fields.string(kName)), std::string(fields.string("after")),
          fields.flag("trackedOnly")};
}

Document MapChunks::encode() const {
  return {{kName, ns}, {"first", first}, {"end", end}, {"$db", "admin"}};
}

MapChunks MapChunks::decode(DocumentView command) {
  const Fields fields(command, kName);
  return {std::string(fields.string(kName)), fields.integer("first"), fields.integer("end")};
}

}  // namespace ostraca::cluster
