#include "shard/storage/segments.h"

#include <algorithm>

#include "proto/error.h"

namespace ostraca::shard {
namespace {

constexpr ErrorCode kDataCorruptionDetected{301};
constexpr std::size_t kWordBytes = sizeof(std::uint32_t);

void append_word(std::string& out, std::size_t number) {
  const auto word = static_cast<std::uint32_t>(number);
  out.append(reinterpret_cast<const char*>(&word), sizeof word);
}

// One call of refill_arrays(). It tells the arrays by their addresses, since names may repeat.
class Refiller {
 public:
  Refiller(DocumentView document, std::span<const LongArray> arrays, std::string& out,
           FunctionRef<void(const LongArray&)> fill)
      : document_(document), rest_(arrays), out_(out), fill_(fill) {}

  void run() {
    locate_next();
    copy(document_);
    if (!rest_.empty()) fail_damaged_record();
  }

 private:
  void locate_next() {
    next_ = nullptr;
    if (rest_.empty()) return;
    const Value array = find_at(document_, rest_.front().path);
    if (!array.is_array()) fail_damaged_record();
    next_ = array.bytes().data();
  }

  bool holds_next(std::string_view bytes) const {
    return next_ != nullptr && bytes.data() <= next_ && next_ < bytes.data() + bytes.size();
  }

  void copy(DocumentView level) {
    const std::size_t start = out_.size();
    const char* copied = level.data();
    for (auto field = level.begin(); field != level.end() && holds_next(level.bytes()); ++field) {
      const std::string_view inner = field->value.bytes();
      if (!holds_next(inner)) continue;
      out_.append(copied, inner.data() - copied);
      copied = inner.data() + inner.size();
      inner.data() == next_ ? refill() : copy(field->value.as_document());
    }
    out_.append(copied, level.data() + level.byte_size() - copied);
    set_size(start);
  }

  void refill() {
    const std::size_t start = out_.size();
    append_word(out_, 0);
    fill_(rest_.front());
    out_ += '\0';
    set_size(start);
    rest_ = rest_.subspan(1);
    locate_next();
  }

  void set_size(std::size_t start) {
    store(out_.data() + start, static_cast<std::uint32_t>(out_.size() - start));
  }

  DocumentView document_;
  std::span<const LongArray> rest_;
  std::string& out_;
  FunctionRef<void(const LongArray&)> fill_;
  const char* next_ = nullptr;
};

}  // namespace

Segment Segment::decode(std::string_view value) {
  ByteReader reader(value);
  return {reader.get<std::uint32_t>(), reader.get<std::uint32_t>(), reader.rest()};
}

void Segment::encode(std::string& value) const {
  append_word(value, first);
  append_word(value, count);
  value.append(elements);
}

const LongArray* Head::find(std::string_view path) const {
  const auto found = std::ranges::find(arrays, path, &LongArray::path);
  return found == arrays.end() ? nullptr : &*found;
}

std::size_t Head::array_bytes() const {
  std::size_t bytes = 0;
  for (const LongArray& array : arrays) bytes += array.bytes;
  return bytes;
}

void Head::decode(std::string_view value) {
  ByteReader reader(value);
  if (reader.get<RecordFormat>() != RecordFormat::kHead) fail_damaged_record();
  skeleton = DocumentView(reader.take(ByteReader(reader.rest()).get<std::uint32_t>()).data());
  const auto word = [&reader] { return reader.get<std::uint32_t>(); };
  arrays.clear();
  while (!reader.done()) {
    arrays.push_back(
        {reader.get_sized(), word(), word(), word(), word(), Segment::decode(reader.get_sized())});
  }
}

void Head::encode(std::string& value) const {
  value.assign(1, static_cast<char>(RecordFormat::kHead));
  value.append(skeleton.bytes());
  for (const LongArray& array : arrays) {
    append_word(value, array.path.size());
    value.append(array.path);
    for (const auto word : {array.number, array.segments, array.last_segment_bytes, array.bytes}) {
      append_word(value, word);
    }
    append_word(value, 2 * kWordBytes + array.tail.elements.size());
    array.tail.encode(value);
  }
}

std::string segment_key(TableId table, const RecordId& id, const LongArray& array,
                        std::uint32_t ordinal) {
  std::string key = record_key(table, id);
  append_word(key, big_endian(array.number));
  append_word(key, big_endian(ordinal));
  return key;
}

Value find_at(DocumentView document, std::string_view path) {
  const std::size_t dot = path.find('.');
  const Value first = document[path.substr(0, dot)];
  if (dot == std::string_view::npos) return first;
  return first.is_document() ? find_at(first.as_document(), path.substr(dot + 1)) : Value();
}

std::string_view element_bytes(DocumentView document) {
  return document.bytes().substr(kWordBytes, document.byte_size() - kWordBytes - 1);
}

std::size_t size_of_first(std::string_view elements, std::size_t count) {
  const char* at = elements.data();
  for (const char* end = at + elements.size(); count > 0 && at < end; --count) {
    const auto type = static_cast<Type>(*at++);
    while (*at != '\0') ++at;
    at = Value::skip(type, at + 1);
  }
  return at - elements.data();
}

void refill_arrays(DocumentView document, std::span<const LongArray> arrays, std::string& out,
                   FunctionRef<void(const LongArray&)> fill) {
  Refiller(document, arrays, out, fill).run();
}

void fail_damaged_record() { fail(kDataCorruptionDetected, "A stored document is damaged"); }

}  // namespace ostraca::shard
