#include "proto/validate.h"

#include <algorithm>

#include "proto/code_with_scope.h"
#include "proto/error.h"
#include "proto/structure.h"

namespace ostraca {
namespace {

constexpr std::uint64_t kHighBits = 0x8080'8080'8080'8080;
constexpr std::uint32_t kEmptyDocumentBytes = 5;
constexpr std::uint8_t kOldBinarySubtype = 2;
// The size of the validator's stack, whatever limit the caller asks for.
constexpr int kMaxTrackedNesting = 512;

// Looks at whole words, the last of which may overlap the one before.
bool is_ascii(std::string_view text) {
  const char* data = text.data();
  const std::size_t size = text.size();
  std::uint64_t bits = 0;
  if (size >= 8) {
    for (std::size_t at = 0; at + 8 < size; at += 8) bits |= load<std::uint64_t>(data + at);
    bits |= load<std::uint64_t>(data + size - 8);
  } else if (size >= 4) {
    bits = load<std::uint32_t>(data) | load<std::uint32_t>(data + size - 4);
  } else if (size > 0) {
    bits = static_cast<std::uint8_t>(data[0] | data[size / 2] | data[size - 1]);
  }
  return (bits & kHighBits) == 0;
}

// The length of the multi-byte character that starts `text`, or 0 if it is malformed.
std::size_t sequence_size(std::string_view text) {
  constexpr std::uint32_t kLeastOfSize[] = {0, 0, 0x80, 0x800, 0x1'0000};
  const auto lead = static_cast<std::uint8_t>(text.front());
  const auto size = static_cast<std::size_t>(std::countl_one(lead));
  if (size < 2 || size > 4 || size > text.size()) return 0;
  std::uint32_t point = lead & (0x7FU >> size);
  for (std::size_t i = 1; i < size; ++i) {
    if ((text[i] & 0xC0) != 0x80) return 0;
    point = point << 6 | (text[i] & 0x3F);
  }
  const bool surrogate = point >= 0xD800 && point <= 0xDFFF;
  return point >= kLeastOfSize[size] && point <= 0x10'FFFF && !surrogate ? size : 0;
}

bool has_valid_sequences(std::string_view text) {
  while (!text.empty()) {
    std::size_t size = 1;
    if ((text.front() & 0x80) != 0) {
      size = sequence_size(text);
      if (size == 0) return false;
    } else if (text.size() >= 8 && (load<std::uint64_t>(text.data()) & kHighBits) == 0) {
      size = 8;
    }
    text.remove_prefix(size);
  }
  return true;
}

[[noreturn]] void fail_invalid(const char* problem) {
  fail(ErrorCode::kInvalidBSON, "invalid BSON: {}", problem);
}

void require(bool condition, const char* problem) {
  if (!condition) [[unlikely]] {
    fail_invalid(problem);
  }
}

// Of strings, names and binary values.
enum class Contents { kChecked, kIgnored };

// It is inlined whole and keeps its stack outside, so that its positions stay in registers.
template <Contents kContents>
class Validator {
 public:
  Validator(std::string_view bytes, int max_nesting, const char** outer_ends)
      : at_(bytes.data()),
        end_(bytes.data() + bytes.size()),
        max_nesting_(std::min(max_nesting, kMaxTrackedNesting)),
        outer_ends_(outer_ends) {}

  [[gnu::always_inline]] void check_document() {
    enter_document();
    check_entered();
  }

  // The byte after the validator's must be a terminator.
  [[gnu::always_inline]] void check_one_element() {
    require(at_ < end_, "an element lies outside its document");
    check_element();
    check_entered();
  }

 private:
  [[gnu::always_inline]] void check_entered() {
    while (depth_ > 0) {
      if (at_ == end_) {
        ++at_;
        end_ = outer_ends_[--depth_];
        continue;
      }
      check_element();
    }
  }

  [[gnu::always_inline]] void check_element() {
    const auto type = static_cast<Type>(*at_++);
    check_cstring();
    check_value(type);
  }

  [[gnu::always_inline]] const char* take(std::size_t count) {
    require(count <= static_cast<std::size_t>(end_ - at_), "a value runs past its document");
    at_ += count;
    return at_ - count;
  }
  [[gnu::always_inline]] std::uint32_t take_size() { return load<std::uint32_t>(take(4)); }

  [[gnu::always_inline]] void enter_document() {
    if (depth_ >= max_nesting_) {
      fail(ErrorCode::kOverflow, "BSON document is nested more than {} levels deep",
           int{max_nesting_});
    }
    const std::uint32_t size = take_size();
    require(size >= kEmptyDocumentBytes, "a document's size is too small");
    const char* first = take(size - 4);
    outer_ends_[depth_++] = end_;
    end_ = at_ - 1;
    at_ = first;
    require(*end_ == '\0', "a document is not terminated");
  }

  // The document's own terminator stops the scan at the latest.
  [[gnu::always_inline]] void check_cstring() {
    const char* start = at_;
    char bits = 0;
    for (; *at_ != '\0'; ++at_) bits |= *at_;
    if (kContents == Contents::kChecked && (bits & 0x80) != 0) {
      require(has_valid_sequences({start, at_}), "a name is not UTF-8");
    }
    take(1);
  }

  [[gnu::always_inline]] void check_string() {
    const std::uint32_t size = take_size();
    const char* text = take(size);
    require(size > 0 && text[size - 1] == '\0', "a string is not terminated");
    require(kContents == Contents::kIgnored || is_valid_utf8({text, size - 1}),
            "a string is not UTF-8");
  }

  [[gnu::always_inline]] void check_binary() {
    const std::uint32_t size = take_size();
    const auto subtype = static_cast<std::uint8_t>(*take(1));
    const char* data = take(size);
    if (kContents == Contents::kIgnored || subtype != kOldBinarySubtype) return;
    require(size >= 4 && load<std::uint32_t>(data) == size - 4,
            "the two sizes of an old binary value disagree");
  }

  [[gnu::always_inline]] void check_code_with_scope() {
    const char* start = at_;
    const std::uint32_t size = take_size();
    check_string();
    enter_document();
    require(end_ + 1 - start == size, "the size of code with scope is not that of its parts");
  }

  [[gnu::always_inline]] void skip(std::size_t count) { take(count); }

  [[gnu::always_inline]] void check_value(Type type) {
    switch (type) {
      case Type::kInt: return skip(4);
      case Type::kDouble:
      case Type::kLong:
      case Type::kDate:
      case Type::kTimestamp: return skip(8);
      case Type::kObjectId: return skip(sizeof(ObjectId));
      case Type::kDecimal: return skip(sizeof(Decimal));
      case Type::kString:
      case Type::kCode:
      case Type::kSymbol: return check_string();
      case Type::kDocument:
      case Type::kArray: return enter_document();
      case Type::kBinary: return check_binary();
      case Type::kBool: return require((*take(1) & 0xFE) == 0, "a boolean is neither 0 nor 1");
      case Type::kCodeWithScope: return check_code_with_scope();
      case Type::kRegex: {
        check_cstring();
        return check_cstring();
      }
      case Type::kDbPointer: {
        check_string();
        return skip(sizeof(ObjectId));
      }
      case Type::kNull:
      case Type::kUndefined:
      case Type::kMinKey:
      case Type::kMaxKey: return;
      case Type::kMissing: break;
    }
    fail_invalid("an element has an unknown type");
  }

  const char* at_;
  const char* end_;  // The terminator of the innermost document.
  int depth_ = 0;
  int max_nesting_;
  const char** outer_ends_;
};

}  // namespace

DocumentView validate_document(std::string_view bytes, int max_nesting) {
  const char* outer_ends[kMaxTrackedNesting];
  Validator<Contents::kChecked>(bytes, max_nesting, outer_ends).check_document();
  return DocumentView(bytes.data());
}

DocumentView take_sound_document(ByteReader& reader) {
  const char* outer_ends[kMaxTrackedNesting];
  Validator<Contents::kIgnored>(reader.rest(), kMaxTrackedNesting, outer_ends).check_document();
  const DocumentView document(reader.rest().data());
  reader.take(document.byte_size());
  return document;
}

Element sound_element_at(DocumentView document, std::size_t offset) {
  const std::size_t end = document.byte_size() - 1;
  const std::string_view rest = document.bytes().substr(0, end).substr(std::min(offset, end));
  const char* outer_ends[kMaxTrackedNesting];
  Validator<Contents::kIgnored>(rest, kMaxTrackedNesting, outer_ends).check_one_element();
  return *DocumentView::Iterator(rest.data());
}

bool nests_deeper_than(DocumentView document, int levels) {
  if (levels <= 0) return true;
  // Each further level costs a type, a name and an empty document, so most need no walk.
  constexpr std::size_t kLeastBytesPerLevel = 2 + kEmptyDocumentBytes;
  if (document.byte_size() < kLeastBytesPerLevel * levels) return false;
  for (const auto& [name, value] : document) {
    if (value.is_document() || value.is_array()) {
      if (nests_deeper_than(value.as_document(), levels - 1)) return true;
    } else if (value.type() == Type::kCodeWithScope) {
      if (nests_deeper_than(CodeWithScope(value).scope, levels - 1)) return true;
    }
  }
  return false;
}

bool is_valid_utf8(std::string_view text) { return is_ascii(text) || has_valid_sequences(text); }

}  // namespace ostraca
