#pragma once

#include <initializer_list>
#include <iterator>
#include <string_view>
#include <vector>

#include "proto/bytes.h"
#include "proto/value.h"

namespace ostraca {

struct Element {
  std::string_view name;
  Value value;
};

// A document or an array in BSON bytes that someone else owns. It checks nothing: bytes from
// outside go through validate_document() first.
class DocumentView {
 public:
  class Iterator {
   public:
    using value_type = Element;
    using difference_type = std::ptrdiff_t;

    Iterator() = default;
    explicit Iterator(const char* first) : next_(first) { ++*this; }

    const Element& operator*() const { return element_; }
    const Element* operator->() const { return &element_; }
    // The whole element: type, name and value.
    std::string_view raw() const { return {element_.name.data() - 1, next_}; }

    [[gnu::always_inline]] Iterator& operator++() {
      const auto type = static_cast<Type>(*next_);
      if (type == Type::kMissing) {
        element_.value = Value();
        return *this;
      }
      const char* name = ++next_;
      // Names are short, so a plain loop beats a call to strlen.
      while (*next_ != '\0') ++next_;
      element_.name = {name, next_++};
      element_.value = Value::read(type, next_);
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t) const { return element_.value.is_missing(); }

   private:
    const char* next_ = nullptr;
    Element element_;
  };

  constexpr DocumentView() = default;  // Empty.
  explicit constexpr DocumentView(const char* data) : data_(data) {}

  const char* data() const { return data_; }
  std::size_t byte_size() const { return load<std::uint32_t>(data_); }
  std::string_view bytes() const { return {data_, byte_size()}; }
  bool empty() const { return data_[4] == '\0'; }
  std::size_t count() const;  // Walks the elements.

  Iterator begin() const { return Iterator(data_ + 4); }
  std::default_sentinel_t end() const { return {}; }
  Element front() const { return *begin(); }  // Its value is missing in an empty document.

  // The first field of that name, or a missing value.
  Value operator[](std::string_view name) const {
    // Each name is compared while looking for its end, and only the value found is decoded.
    for (const char* at = data_ + 4; *at != '\0';) {
      const auto type = static_cast<Type>(*at++);
      std::size_t same = 0;
      while (same < name.size() && at[same] == name[same] && at[same] != '\0') ++same;
      at += same;
      if (same == name.size() && *at == '\0') return Value::read(type, ++at);
      while (*at != '\0') ++at;
      at = Value::skip(type, at + 1);
    }
    return {};
  }
  bool has(std::string_view name) const { return !(*this)[name].is_missing(); }

  operator Value() const { return {Type::kDocument, bytes()}; }

 private:
  const char* data_ = "\5\0\0\0";
};

inline DocumentView Value::as_document() const { return DocumentView(data_); }
inline Value Value::array(DocumentView elements) { return {Type::kArray, elements.bytes()}; }

// A document that owns its bytes. Moving it leaves earlier views valid.
//   Document{{"n", 1}, {"filter", Document{{"name", "x"}}}, {"ids", Array{1, 2}}}
class Document {
 public:
  Document() = default;
  Document(std::initializer_list<Element> elements);  // Missing values are left out.
  explicit Document(DocumentView view) : bytes_(view.bytes()) {}
  explicit Document(Buffer bytes) : bytes_(std::move(bytes)) {}

  DocumentView view() const {
    return bytes_.empty() ? DocumentView() : DocumentView(bytes_.data());
  }
  operator DocumentView() const { return view(); }
  operator Value() const { return view(); }

  std::string_view bytes() const { return view().bytes(); }
  std::size_t byte_size() const { return view().byte_size(); }
  bool empty() const { return view().empty(); }
  DocumentView::Iterator begin() const { return view().begin(); }
  std::default_sentinel_t end() const { return {}; }
  Value operator[](std::string_view name) const { return view()[name]; }
  bool has(std::string_view name) const { return view().has(name); }

 private:
  Buffer bytes_;
};

// An array that owns its bytes.
class Array {
 public:
  Array() = default;
  Array(std::initializer_list<Value> values);
  explicit Array(Document elements) : elements_(std::move(elements)) {}

  DocumentView view() const { return elements_; }
  operator Value() const { return Value::array(elements_); }

 private:
  Document elements_;
};

// Writes a document front to back. add() names a field of the innermost open document, and
// push() numbers the next element of the innermost open array; the outermost level may be either.
// Arguments must not refer to the builder's own bytes, and names must not hold a NUL.
// Growing past kMaxBuiltBytes throws Error(BSONObjectTooLarge).
class Builder {
 public:
  Builder() { reset(); }

  Builder& add(std::string_view name, Value value);  // A missing value adds nothing.
  Builder& add_all(DocumentView fields);
  Builder& add_raw(std::string_view elements);  // Whole elements, as Iterator::raw() gives them.
  Builder& open_document(std::string_view name);
  Builder& open_array(std::string_view name);

  Builder& push(Value value);  // A missing value becomes null.
  Builder& push_document();
  Builder& push_array();

  Builder& close();  // Ends the innermost open_...() or push_...() level.

  std::size_t byte_size() const { return bytes_.size(); }
  bool empty() const { return bytes_.size() == sizeof(std::uint32_t); }
  void reserve(std::size_t bytes) { bytes_.reserve(bytes); }

  // Each ends the document; the builder then needs reset(). A view lasts until that reset, which
  // keeps the memory, so one builder can make many documents without allocating.
  DocumentView finish_view();
  Document finish();
  Array finish_array() { return Array(finish()); }
  void reset();

 private:
  struct Level {
    std::uint32_t offset = 0;
    std::uint32_t next_index = 0;
  };

  char* begin_element(Type type, std::string_view name, std::size_t value_size);
  Builder& open(Type type, std::string_view name);
  void end_level();

  Buffer bytes_;
  Level level_;
  std::vector<Level> outer_levels_;
};

}  // namespace ostraca
