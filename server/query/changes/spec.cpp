#include "server/query/changes/spec.h"

#include <algorithm>

#include "proto/error.h"
#include "proto/fields.h"
#include "server/query/pipeline/pipeline.h"

namespace ostraca::query {
namespace {

using Image = ChangeStreamSpec::Image;
using ImageMode = std::pair<std::string_view, Image>;

constexpr ErrorCode kTwoResumeTokens{50865};
constexpr ErrorCode kTokenAndTime{40674};

constexpr std::string_view kStartOptions[] = {"resumeAfter", "startAfter", "startAtOperationTime"};

// The first of each is the default.
constexpr ImageMode kPostImageModes[] = {{"default", Image::kOff},
                                         {"updateLookup", Image::kLookup},
                                         {"whenAvailable", Image::kWhenAvailable},
                                         {"required", Image::kRequired}};
constexpr ImageMode kPreImageModes[] = {
    {"off", Image::kOff}, {"whenAvailable", Image::kWhenAvailable}, {"required", Image::kRequired}};

Image parse_image(const Fields& options, std::string_view name, std::span<const ImageMode> modes) {
  const std::string_view mode = options.string_or(name, modes.front().first);
  const auto found = std::ranges::find(modes, mode, &ImageMode::first);
  if (found == modes.end()) fail(ErrorCode::kBadValue, "'{}' is not a mode of {}", mode, name);
  return found->second;
}

std::optional<ResumeToken> parse_start(const Fields& options) {
  const bool resumes = options.has("resumeAfter");
  const bool has_token = resumes || options.has("startAfter");
  if (resumes && options.has("startAfter")) {
    fail(kTwoResumeTokens, "Do not specify both 'resumeAfter' and 'startAfter'");
  }
  if (options.has("startAtOperationTime")) {
    if (has_token) fail(kTokenAndTime, "Only one type of resume option is allowed");
    return ResumeToken::before(options.time("startAtOperationTime"));
  }
  if (!has_token) return std::nullopt;
  const auto token = ResumeToken::decode(options.document(resumes ? "resumeAfter" : "startAfter"));
  if (resumes && token.is_invalidation()) {
    fail(ErrorCode::kInvalidResumeToken,
         "'resumeAfter' cannot go on from an invalidate event; use 'startAfter'");
  }
  return token;
}

bool is_system(std::string_view collection) { return collection.starts_with("system."); }

}  // namespace

ChangeStreamSpec ChangeStreamSpec::parse(DocumentView document, const Namespace& ns) {
  const Fields options(document, "$changeStream");
  options.allow_only({"resumeAfter", "startAfter", "startAtOperationTime", "fullDocument",
                      "fullDocumentBeforeChange", "allChangesForCluster", "showExpandedEvents",
                      "showSystemEvents", "showMigrationEvents", "showRawUpdateDescription",
                      "matchCollectionUUIDForUpdateLookup"});
  for (const std::string_view option :
       {"showSystemEvents", "showMigrationEvents", "showRawUpdateDescription"}) {
    if (options.flag(option)) unsupported(option);
  }
  ChangeStreamSpec spec{
      .start = parse_start(options),
      .post_image = parse_image(options, "fullDocument", kPostImageModes),
      .pre_image = parse_image(options, "fullDocumentBeforeChange", kPreImageModes),
      .expanded = options.strict_bool("showExpandedEvents"),
      .matches_uuid = options.strict_bool("matchCollectionUUIDForUpdateLookup", true)};
  if (ns.collection() != kNoCollection) spec.collection = ns.collection();
  if (options.strict_bool("allChangesForCluster")) {
    if (ns.database() == "admin" && spec.collection.empty()) return spec;
    fail(ErrorCode::kInvalidOptions, "allChangesForCluster needs {{aggregate: 1}} on admin");
  }
  if (is_internal_database(ns.database()) || is_system(spec.collection)) {
    fail(ErrorCode::kInvalidNamespace, "$changeStream may not be opened on the internal {}",
         ns.full());
  }
  spec.database = ns.database();
  return spec;
}

Document ChangeStreamSpec::restart(DocumentView options, const ResumeToken& start) {
  Builder out;
  for (const auto& [name, value] : options) {
    if (std::ranges::count(kStartOptions, name) == 0) out.add(name, value);
  }
  return out.add("startAfter", start.encode()).finish();
}

bool ChangeStreamSpec::watches(std::string_view name) const {
  const std::size_t dot = name.find('.');
  const std::string_view its_database = name.substr(0, dot);
  if (database.empty() ? is_internal_database(its_database) : its_database != database)
    return false;
  if (dot == std::string_view::npos) return collection.empty();
  const std::string_view its_collection = name.substr(dot + 1);
  return collection.empty() ? !is_system(its_collection) : its_collection == collection;
}

}  // namespace ostraca::query
