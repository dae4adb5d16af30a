#include "server/commands/bucket_insertion.h"

#include <map>
#include <vector>

#include "proto/arena.h"
#include "server/commands/write_request.h"
#include "server/net/task.h"
#include "server/query/pipeline/raw_bucket.h"
#include "server/server.h"

namespace ostraca {
namespace {

// A request may unpack to far more than one insert holds.
constexpr std::size_t kSliceRows = 10'000;
constexpr std::size_t kSliceBytes = std::size_t{4} << 20;

// The same command on the time series, with no documents. An empty timestamp in a dump is data.
Document measurement_insert(const Arguments& args, std::string_view collection) {
  Builder command;
  command.add("insert", collection).add("bypassEmptyTsReplacement", true);
  for (const auto& [name, value] : args.all()) {
    if (name != "insert" && name != "documents" && name != "bypassEmptyTsReplacement") {
      command.add(name, value);
    }
  }
  return command.finish();
}

class BucketInsertion {
 public:
  BucketInsertion(Context& context, const Arguments& args, std::string_view collection)
      : context_(context),
        database_(args.database()),
        request_(WriteRequest::parse(args)),
        command_(measurement_insert(args, collection)) {}

  Document run(const query::TimeSeriesOptions& options) {
    for (std::size_t bucket = 0; bucket < request_.size() && !has_stopped(); ++bucket) {
      try {
        query::unpack_raw_bucket(request_.batch[bucket], options,
                                 [&](DocumentView row) { add(bucket, row); });
      } catch (const Error& error) {
        if (is_writing_) throw;
        failures_.emplace(bucket, error);
      }
    }
    write_slice();
    return result().encode(request_);
  }

 private:
  bool has_stopped() const { return request_.ordered && !failures_.empty(); }

  void add(std::size_t bucket, DocumentView row) {
    if (has_stopped()) return;
    slice_.documents.push_back(arena_.copy_document(row));
    bucket_of_.push_back(bucket);
    if (bucket_of_.size() == kSliceRows || arena_.used_bytes() >= kSliceBytes) write_slice();
  }

  // Measurements are numbered through the whole request, so a retry finds each one's outcome.
  void write_slice() {
    if (bucket_of_.empty()) return;
    is_writing_ = true;
    const Arguments args(command_, database_, {&slice_, 1});
    WriteRequest request = WriteRequest::parse(args);
    request.first_statement = written_;
    for (const auto& [row, error] : write(args, request).failures) {
      failures_.emplace(bucket_of_[row], error);
    }
    written_ += bucket_of_.size();
    slice_.documents.clear();
    bucket_of_.clear();
    arena_.clear();
    net::cooperate();
    is_writing_ = false;
  }

  WriteResult write(const Arguments& args, const WriteRequest& request) {
    try {
      return context_.server.node().data().write(context_, args, request);
    } catch (const Error& error) {
      // "Not primary" promises that nothing was done.
      if (!is_not_primary(error.code()) || written_ == 0) throw;
      fail(ErrorCode::kInterruptedDueToReplStateChange,
           "The primary stepped down during the write");
    }
  }

  WriteResult result() const {
    WriteResult result;
    for (const auto& [bucket, error] : failures_) {
      if (!request_.ordered || result.failures.empty()) result.failures.push_back({bucket, error});
    }
    const std::size_t inserted = request_.ordered && !failures_.empty()
                                     ? failures_.begin()->first
                                     : request_.size() - failures_.size();
    result.count = static_cast<std::int64_t>(inserted);
    return result;
  }

  Context& context_;
  const std::string_view database_;
  const WriteRequest request_;
  const Document command_;
  wire::Sequence slice_{.name = "documents"};
  Arena arena_;
  std::vector<std::size_t> bucket_of_;  // For each row of the slice.
  std::size_t written_ = 0;
  bool is_writing_ = false;  // An error is then about the whole command, and not one bucket.
  std::map<std::size_t, Error> failures_;  // The first of each bucket.
};

}  // namespace

Document insert_raw_buckets(Context& context, const Arguments& args, std::string_view collection,
                            const query::TimeSeriesOptions& options) {
  return BucketInsertion(context, args, collection).run(options);
}

}  // namespace ostraca
