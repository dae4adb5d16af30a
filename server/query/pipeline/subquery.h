#pragma once

#include "server/query/pipeline/pipeline.h"
#include "server/query/pipeline/stage.h"

namespace ostraca::query {

// A pipeline on another collection, with the environment and the bytes that it refers to.
class Subquery {
 public:
  // `environment` comes from nested_environment().
  Subquery(Environment environment, Document stages)
      : environment_(std::move(environment)),
        stages_(std::move(stages)),
        pipeline_(Pipeline::parse(stages_, environment_)) {}
  Subquery(const Subquery&) = delete;

  // The result must not outlive this.
  std::unique_ptr<Source> open() const {
    if (!pipeline_.starts_on_shards()) return pipeline_.run(nullptr);
    return environment_.collections->open(pipeline_);
  }

  // What it reads, at any depth.
  std::vector<Namespace> namespaces() const {
    std::vector<Namespace> all = pipeline_.other_namespaces();
    if (pipeline_.starts_on_shards()) all.push_back(environment_.ns);
    return all;
  }

 private:
  Environment environment_;
  Document stages_;
  Pipeline pipeline_;
};

}  // namespace ostraca::query
