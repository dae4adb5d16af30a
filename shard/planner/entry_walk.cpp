#include "shard/planner/entry_walk.h"

#include "server/query/match/bounds.h"
#include "server/query/metadata.h"
#include "shard/index/entries.h"

namespace ostraca::shard {
namespace {

std::span<const query::IntervalSet> without_open_end(std::span<const query::IntervalSet> bounds) {
  while (!bounds.empty() && bounds.back().is_all()) bounds = bounds.first(bounds.size() - 1);
  return bounds;
}

}  // namespace

std::vector<query::IntervalSet> plain_bounds(const Index& index, const query::Filter& filter) {
  std::vector<query::IntervalSet> bounds(index.fields.size(), query::IntervalSet::all());
  for (std::size_t field = 0; field < bounds.size(); ++field) {
    if (index.fields[field].derived || index.is_multikey(field)) continue;
    bounds[field] =
        query::bounds_for(filter, {.path = index.paths[field], .collator = index.collator}).keys;
  }
  return bounds;
}

EntryWalk::EntryWalk(ScanContext& context, const Index& index,
                     std::span<const query::IntervalSet> bounds)
    : context_(context), index_(index), bounds_(index, without_open_end(bounds)) {
  context.indexes_read |= std::uint64_t{1} << (&index - context.collection.indexes.data());
}

bool EntryWalk::step() {
  if (!cursor_) {
    cursor_ = context_.snapshot.scan(bounds_.lower(), bounds_.upper());
  } else if (must_seek_) {
    cursor_->seek(target_);
  } else {
    cursor_->next();
  }
  done_ = !cursor_->valid();
  if (done_) return false;
  context_.missed_cache |= cursor_->missed_cache();
  ++context_.examined.keys;
  const IndexBounds::Verdict verdict =
      bounds_.check(cursor_->key(), Direction::kAscending, target_);
  done_ = verdict == IndexBounds::Verdict::kPastEnd;
  must_seek_ = verdict == IndexBounds::Verdict::kSeek;
  return verdict == IndexBounds::Verdict::kInside;
}

RecordId EntryWalk::id() const {
  return entry_record_id(index_, cursor_->key(), index_.unique ? cursor_->value() : "");
}

Value EntryWalk::scalar_at(std::size_t field) const {
  std::string_view rest = cursor_->key().substr(kTablePrefixSize);
  for (std::size_t before = 0; before < field; ++before) {
    rest.remove_prefix(key_field_size(rest, index_.fields[before].direction));
  }
  const Direction direction = index_.fields[field].direction;
  std::string bytes(rest.substr(0, key_field_size(rest, direction)));
  return decode_key(bytes, direction);
}

std::optional<DocumentView> CandidateReader::read(const RecordId& id) {
  ++context_.examined.documents;
  if (!reader_.find(id)) return std::nullopt;
  return reader_.with(context_.needed);
}

DocumentView CandidateReader::annotate(DocumentView document, DocumentView metadata) {
  annotated_.reset();
  query::add_with_metadata(document, metadata, annotated_);
  return annotated_.finish_view();
}

void describe_reading(Builder& out, const Index& index, const query::Filter& filter) {
  out.open_document("inputStage").add("stage", "FETCH");
  if (!filter.empty()) out.add("filter", filter.to_document());
  out.open_document("inputStage").add("stage", "IXSCAN").add("keyPattern", index.key_pattern());
  out.add("indexName", index.name).add("isMultiKey", index.multikey_fields != 0).close().close();
}

}  // namespace ostraca::shard
