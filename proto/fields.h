#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "proto/document.h"

namespace ostraca {

// Checked reading of a document of options, or of a message between nodes. A field of the wrong
// type throws Error(TypeMismatch), and a required one that is absent Error(IDLFailedToParse).
// The optional forms take null as absent. Results refer to the document's bytes.
class Fields {
 public:
  // `context` names the document in messages: "BSON field 'context.name' is...".
  Fields(DocumentView document, std::string_view context)
      : document_(document), context_(context) {}

  // Throws for a field that is not listed (IDLUnknownField) or is repeated (IDLDuplicateField).
  const Fields& allow_only(std::initializer_list<std::string_view> names) const;

  DocumentView all() const { return document_; }
  Value operator[](std::string_view name) const { return document_[name]; }
  bool has(std::string_view name) const { return !document_[name].is_nullish(); }

  Value required(std::string_view name) const;
  Value required(std::string_view name, Type type) const;
  Value optional(std::string_view name, Type type) const;  // Missing if absent.

  std::string_view string(std::string_view name) const;
  std::string_view string_or(std::string_view name, std::string_view fallback) const;
  DocumentView document(std::string_view name) const;
  DocumentView document_or_empty(std::string_view name) const;
  DocumentView array(std::string_view name) const;
  DocumentView array_or_empty(std::string_view name) const;
  // The elements of an array that may be absent, each checked.
  std::vector<DocumentView> documents(std::string_view name) const;
  std::vector<std::string_view> strings(std::string_view name) const;
  ClusterTime time(std::string_view name) const;
  Uuid uuid(std::string_view name) const;
  // Any number: a double is truncated, and a decimal rounded.
  std::int64_t integer(std::string_view name) const;
  std::optional<std::int64_t> optional_integer(std::string_view name) const;
  // The same, refusing a negative one with Error(BadValue).
  std::optional<std::int64_t> optional_count(std::string_view name) const;
  // A boolean or a number.
  bool flag(std::string_view name, bool fallback = false) const;
  // Neither a number nor null will do.
  bool strict_bool(std::string_view name, bool fallback = false) const;

  [[noreturn]] void fail_type(std::string_view name, Value found, std::string_view expected) const;
  [[noreturn]] void fail_missing(std::string_view name) const;
  [[noreturn]] void fail_unknown(std::string_view name) const;
  [[noreturn]] void fail_repeated(std::string_view name) const;

 private:
  DocumentView document_;
  std::string_view context_;
};

}  // namespace ostraca
