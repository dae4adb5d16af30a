#pragma once

#include "proto/document.h"

namespace ostraca {

// Takes a document that one of our own formats embeds, and checks that it is safe to walk. Unlike
// validate_document() it leaves text alone and allows any nesting that a query can produce, so it
// refuses nothing that a healthy node wrote. Throws Error(InvalidBSON), or Error(Overflow).
DocumentView take_sound_document(ByteReader& reader);

// The same check for an element of a sound document, at an offset that may be damaged.
Element sound_element_at(DocumentView document, std::size_t offset);

}  // namespace ostraca
