#include "proto/document.h"

#include <charconv>

#include "proto/error.h"
#include "proto/limits.h"

namespace ostraca {
namespace {

constexpr std::size_t kEmptyDocumentBytes = 5;
// Most replies and rows fit, so they cost one allocation.
constexpr std::size_t kFirstBuilderBytes = 192;
constexpr std::size_t kUsualNesting = 4;

// The name of an array's element.
class IndexName {
 public:
  explicit IndexName(std::uint32_t index)
      : size_(std::to_chars(digits_, digits_ + sizeof digits_, index).ptr - digits_) {}

  operator std::string_view() const { return {digits_, size_}; }

 private:
  char digits_[10];
  std::size_t size_;
};

void require_buildable(std::size_t bytes) {
  if (bytes <= kMaxBuiltBytes) return;
  fail(ErrorCode::kBSONObjectTooLarge, "a document would grow to {} bytes, past the limit of {}",
       bytes, kMaxBuiltBytes);
}

std::size_t element_size(std::string_view name, std::size_t value_size) {
  return 1 + name.size() + 1 + value_size;
}

// Returns where the value goes.
char* write_type_and_name(char* to, Type type, std::string_view name) {
  store(to++, type);
  if (!name.empty()) std::memcpy(to, name.data(), name.size());
  to[name.size()] = '\0';
  return to + name.size() + 1;
}

}  // namespace

std::size_t DocumentView::count() const {
  std::size_t count = 0;
  for (Iterator at = begin(); at != end(); ++at) ++count;
  return count;
}

Document::Document(std::initializer_list<Element> elements) {
  std::size_t size = kEmptyDocumentBytes;
  for (const auto& [name, value] : elements) {
    if (!value.is_missing()) size += element_size(name, value.encoded_size());
  }
  require_buildable(size);
  char* at = bytes_.extend(size);
  store(at, static_cast<std::uint32_t>(size));
  at += sizeof(std::uint32_t);
  for (const auto& [name, value] : elements) {
    if (value.is_missing()) continue;
    at = write_type_and_name(at, value.type(), name);
    value.write(at);
    at += value.encoded_size();
  }
  *at = '\0';
}

Array::Array(std::initializer_list<Value> values) {
  Builder builder;
  for (const Value value : values) builder.push(value);
  elements_ = builder.finish();
}

Builder& Builder::add(std::string_view name, Value value) {
  if (!value.is_missing()) value.write(begin_element(value.type(), name, value.encoded_size()));
  return *this;
}

Builder& Builder::add_all(DocumentView fields) {
  return add_raw({fields.data() + 4, fields.byte_size() - kEmptyDocumentBytes});
}

Builder& Builder::add_raw(std::string_view elements) {
  require_buildable(bytes_.size() + elements.size());
  // With room for the terminator, finishing a copy of a large document does not double it.
  bytes_.reserve(bytes_.size() + elements.size() + 1);
  bytes_.append(elements);
  return *this;
}

Builder& Builder::open_document(std::string_view name) { return open(Type::kDocument, name); }
Builder& Builder::open_array(std::string_view name) { return open(Type::kArray, name); }

Builder& Builder::push(Value value) {
  return add(IndexName(level_.next_index++), value.is_missing() ? Value::null() : value);
}

Builder& Builder::push_document() { return open_document(IndexName(level_.next_index++)); }
Builder& Builder::push_array() { return open_array(IndexName(level_.next_index++)); }

Builder& Builder::close() {
  INVARIANT(!outer_levels_.empty());
  end_level();
  level_ = outer_levels_.back();
  outer_levels_.pop_back();
  return *this;
}

DocumentView Builder::finish_view() {
  INVARIANT(outer_levels_.empty());
  end_level();
  return DocumentView(bytes_.data());
}

Document Builder::finish() {
  finish_view();
  return Document(std::move(bytes_));
}

void Builder::reset() {
  bytes_.clear();
  bytes_.reserve(kFirstBuilderBytes);
  bytes_.extend(sizeof(std::uint32_t));
  level_ = {};
  outer_levels_.clear();
}

char* Builder::begin_element(Type type, std::string_view name, std::size_t value_size) {
  const std::size_t size = element_size(name, value_size);
  require_buildable(bytes_.size() + size);
  bytes_.reserve(bytes_.size() + size + 1);
  return write_type_and_name(bytes_.extend(size), type, name);
}

Builder& Builder::open(Type type, std::string_view name) {
  const char* start = begin_element(type, name, sizeof(std::uint32_t));
  outer_levels_.reserve(kUsualNesting);
  outer_levels_.push_back(level_);
  level_ = {.offset = static_cast<std::uint32_t>(start - bytes_.data())};
  return *this;
}

void Builder::end_level() {
  bytes_.put('\0');
  store(bytes_.data() + level_.offset, static_cast<std::uint32_t>(bytes_.size() - level_.offset));
}

}  // namespace ostraca
