#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include "proto/document.h"

// Text for mongosh and for terminals. Names and values come from the database, so nothing reaches
// a report but through these.
namespace ostraca::deploy::advise {

// With \u escapes for all that a terminal or a web page would not show as itself. Inside the
// strings of JSON or JavaScript that changes no meaning.
std::string printable(std::string_view text);

// A JavaScript string.
std::string quote(std::string_view text);

// JavaScript for the value, with its types and the order of its fields, on one line.
std::string literal(Value value);

std::string database_handle(std::string_view database);
std::string collection_handle(std::string_view database, std::string_view collection);

// `receiver.method(arguments);`, on several lines if it is long. Missing arguments are left out.
std::string call(std::string_view receiver, std::string_view method,
                 std::initializer_list<Value> arguments);

// The name that an index gets if it is given none.
std::string usual_index_name(DocumentView key);
std::string create_index(std::string_view database, std::string_view collection, DocumentView key,
                         DocumentView options = {});

// One statement, so that even when it is pasted, a failure stops the rest.
std::string block(std::span<const std::string> statements);

// Each line after `margin`.
std::string indent(std::string_view lines, std::string_view margin);

}  // namespace ostraca::deploy::advise
