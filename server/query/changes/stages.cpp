#include "server/query/changes/stages.h"

#include "proto/error.h"
#include "proto/limits.h"
#include "server/query/pipeline/stage_source.h"

namespace ostraca::query {
namespace {

constexpr ErrorCode kInsideLookup{51047};
constexpr int kNotAnObject = 6188500;
constexpr int kSplitWithOptions = 7182800;

// Leaves room for a fragment's _id and splitEvent.
constexpr std::size_t kMaxFragmentFieldBytes = kMaxDocumentBytes - 256;

// The node supplies the events, as it does the rows of a scan.
class ChangeStreamStage final : public Stage {
 public:
  explicit ChangeStreamStage(const StageSpec& stage)
      : Stage(stage.name, stage.value),
        spec_(ChangeStreamSpec::parse(stage.document(kNotAnObject), stage.environment.ns)) {}

  const ChangeStreamSpec& spec() const { return spec_; }
  Origin origin() const override { return Origin::kEachShard; }
  std::unique_ptr<Source> open(Opening opening) const override { return std::move(opening.input); }

 private:
  ChangeStreamSpec spec_;
};

// The event's fields but its _id, shared out in order.
std::vector<Buffer> divide_fields(DocumentView event) {
  std::vector<Buffer> shares;
  for (auto field = event.begin(); field != event.end(); ++field) {
    if (field->name == "_id") continue;
    if (shares.empty() || shares.back().size() + field.raw().size() > kMaxFragmentFieldBytes) {
      shares.emplace_back();
    }
    shares.back().append(field.raw());
  }
  return shares;
}

class LastSource final : public StreamingSource {
 public:
  LastSource(Opening& opening, bool splits, ResumeToken start)
      : StreamingSource("CHANGE_STREAM", opening), splits_(splits), start_(start) {}

 private:
  std::size_t process(std::span<const Row> rows, Batch& out) override {
    const Row& row = rows.front();
    const auto token = ResumeToken::from_bytes(row.sort_key);
    if (!row.document["_id"].identical(token.encode())) {
      fail(ErrorCode::kChangeStreamFatalError,
           "Encountered an event whose _id field, which contains the resume token, was modified by "
           "the pipeline. Only transformations that retain the unmodified _id field are allowed.");
    }
    if (splits_ && row.document.byte_size() > kMaxDocumentBytes) {
      return add_fragments(row.document, token, out) ? 1 : 0;
    }
    if (start_.is_fragment_of(token)) {
      fail(ErrorCode::kChangeStreamFatalError,
           "The stream resumes from a fragment of an event that its pipeline does not split");
    }
    out.rows.push_back(row);
    return 1;
  }

  // Returns whether it came to the last.
  bool add_fragments(DocumentView event, const ResumeToken& token, Batch& out) {
    const std::vector<Buffer> shares = divide_fields(event);
    for (std::size_t number = 1; number <= shares.size(); ++number) {
      const ResumeToken id = number == shares.size() ? token : token.fragment(number);
      if (id <= start_) continue;
      if (out.full()) return false;
      Builder fragment;
      fragment.add("_id", id.encode()).open_document("splitEvent");
      fragment.add("fragment", static_cast<std::int32_t>(number));
      fragment.add("of", static_cast<std::int32_t>(shares.size())).close();
      out.add_copy(fragment.add_raw(shares[number - 1].view()).finish_view(), id.bytes());
      start_ = id;
    }
    return true;
  }

  bool splits_;
  ResumeToken start_;  // The client has all up to here.
};

class LastStage final : public Stage {
 public:
  LastStage(bool splits, const ChangeStreamSpec& spec)
      : Stage("$changeStreamSplitLargeEvent", {}),
        splits_(splits),
        start_(spec.start.value_or(ResumeToken())) {}

  std::optional<Halves> halves() const override { return only_on_merger(); }
  std::unique_ptr<Source> open(Opening opening) const override {
    return std::make_unique<LastSource>(opening, splits_, start_);
  }

 private:
  bool splits_;
  ResumeToken start_;
};

bool has_ended(const Stages& stages) {
  return dynamic_cast<const LastStage*>(stages.back().get()) != nullptr;
}

}  // namespace

void parse_change_stream(const StageSpec& spec) {
  if (spec.environment.pipeline_depth > 0) {
    fail(kInsideLookup, "$changeStream is not allowed within a sub-pipeline");
  }
  const auto stage = std::make_shared<ChangeStreamStage>(spec);
  if (spec.value.as_document().has("showExpandedEvents")) {
    spec.environment.note_unstable("showExpandedEvents");
  }
  spec.out.push_back(stage);
  if (stage->spec().post_image == ChangeStreamSpec::Image::kLookup) {
    spec.out.push_back(make_update_lookup_stage());
  }
}

void parse_split_large_event(const StageSpec& spec) {
  if (!spec.document(kSplitWithOptions).empty()) {
    fail(ErrorCode{kSplitWithOptions}, "{} takes no options", spec.name);
  }
  const ChangeStreamSpec* stream = change_stream_of(spec.out);
  if (stream == nullptr) {
    fail(ErrorCode::kIllegalOperation, "{} can only be used in a $changeStream pipeline",
         spec.name);
  }
  spec.out.push_back(std::make_shared<LastStage>(true, *stream));
}

const ChangeStreamSpec* change_stream_of(const Stages& stages) {
  if (stages.empty()) return nullptr;
  const auto* first = dynamic_cast<const ChangeStreamStage*>(stages.front().get());
  return first == nullptr ? nullptr : &first->spec();
}

void end_change_stream(Stages& stages) {
  if (has_ended(stages)) return;
  stages.push_back(std::make_shared<LastStage>(false, *change_stream_of(stages)));
}

}  // namespace ostraca::query
