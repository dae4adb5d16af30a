#include "tests/cluster/change_stream.h"

#include "proto/fields.h"

namespace ostraca::test {
namespace {

Document wrap_json(std::string_view json) { return parse_json(fmt::format("{{\"v\": {}}}", json)); }

bool is_resumable(const Error& error) {
  if (is_network_error(error.code()) || error.code() == ErrorCode::kCursorNotFound) return true;
  return error.details()["errorLabels"].identical(Array{"ResumableChangeStreamError"});
}

}  // namespace

ChangeStream::ChangeStream(Client& client, Request request)
    : client_(client), session_(client_.start_session(false)), request_(std::move(request)) {
  open(request_.start);
}

ChangeStream::~ChangeStream() {
  if (cursor_ == 0) return;
  thrown_code([this] {
    client_.run(request_.database,
                Document{{"killCursors", cursor_collection()}, {"cursors", Array{cursor_}}},
                request_.preference, session_.options());
  });
}

std::optional<Document> ChangeStream::try_next(int wait_millis) {
  if (events_.empty() && cursor_ != 0) get_more(wait_millis);
  if (events_.empty()) return std::nullopt;
  Document event = std::move(events_.front());
  events_.pop_front();
  return event;
}

Document ChangeStream::next() {
  for (const auto deadline = Clock::now() + kPatience; Clock::now() < deadline && !has_ended();) {
    if (std::optional<Document> event = try_next(1000)) return std::move(*event);
  }
  fail(ErrorCode::kExceededTimeLimit, "the change stream gave no event");
}

std::vector<Document> ChangeStream::take(std::size_t count) {
  std::vector<Document> events;
  while (events.size() < count) events.push_back(next());
  return events;
}

std::string ChangeStream::take_types(std::size_t count) {
  std::string types;
  for (const Document& event : take(count)) {
    if (!types.empty()) types += ' ';
    types += event["operationType"].as_string();
  }
  return types;
}

void ChangeStream::open(DocumentView start) {
  Builder stages;
  stages.push(Document{{"$changeStream", with_fields(parse_json(request_.options), start)}});
  const Document others = wrap_json(request_.stages);
  for (const Element& stage : others["v"].as_document()) stages.push(stage.value);
  run(Document{{"aggregate", request_.collection.empty() ? Value(1) : Value(request_.collection)},
               {"pipeline", stages.finish_array()},
               {"cursor", Document{}}});
}

void ChangeStream::get_more(int wait_millis) {
  try {
    run(Document{
        {"getMore", cursor_}, {"collection", cursor_collection()}, {"maxTimeMS", wait_millis}});
  } catch (const Error& error) {
    cursor_ = 0;
    if (!is_resumable(error)) throw;
    ++resumptions_;
    poll_until("the change stream resumes", [this] {
      open(Document{{"resumeAfter", token_}});
      return true;
    });
  }
}

void ChangeStream::run(DocumentView command) {
  const Document reply =
      client_.run(request_.database, command, request_.preference, session_.options());
  const Fields cursor(Fields(reply, "reply").document("cursor"), "cursor");
  cursor_ = cursor.integer("id");
  token_ = Document(cursor.document("postBatchResumeToken"));
  for (const Element& event : batch_of(reply)) events_.emplace_back(event.value.as_document());
}

std::string ChangeStream::cursor_collection() const {
  return request_.collection.empty() ? "$cmd.aggregate" : request_.collection;
}

bool has_field(DocumentView event, std::string_view name, std::string_view json) {
  if (event[name].identical(wrap_json(json)["v"])) return true;
  UNSCOPED_INFO(to_json(event));
  return false;
}

}  // namespace ostraca::test
