#include "server/query/pipeline/set_field.h"

namespace ostraca::query {
namespace {

struct FieldSetter {
  void copy_fields(DocumentView document, std::size_t depth) const {
    const char* const first = document.data() + sizeof(std::uint32_t);
    const char* const end = document.data() + document.byte_size() - 1;
    for (auto field = document.begin(); field != document.end(); ++field) {
      if (field->name != path[depth]) continue;
      out.add_raw({first, field.raw().begin()});
      write(field->value, depth);
      out.add_raw({field.raw().end(), end});
      return;
    }
    out.add_all(document);
    write({}, depth);
  }

  void write(Value old, std::size_t depth) const {
    if (depth + 1 == path.size()) {
      out.add(path[depth], value);
      return;
    }
    enters(old) ? out.open_array(path[depth]) : out.open_document(path[depth]);
    fill_and_close(old, depth + 1);
  }

  void fill_and_close(Value old, std::size_t depth) const {
    if (enters(old)) {
      for (const Element& element : old.as_document()) {
        enters(element.value) ? out.push_array() : out.push_document();
        fill_and_close(element.value, depth);
      }
    } else {
      copy_fields(old.is_document() ? old.as_document() : DocumentView(), depth);
    }
    out.close();
  }

  bool enters(Value old) const { return arrays == Arrays::kEnter && old.is_array(); }

  const FieldPath& path;
  Value value;
  Builder& out;
  Arrays arrays;
};

}  // namespace

void copy_with_field(DocumentView document, const FieldPath& path, Value value, Builder& out,
                     Arrays arrays) {
  FieldSetter{path, value, out, arrays}.copy_fields(document, 0);
}

}  // namespace ostraca::query
