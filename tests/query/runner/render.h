#pragma once

#include <span>
#include <string>

#include "tests/query/runner/script.h"

// Turns replies into the lines of a .test file, keeping only what every correct server repeats.
namespace ostraca::test {

// `replies` are the command's and its getMores'. Times from `began` on are shown as "now".
Lines render_replies(const Step& step, std::span<const Document> replies, Date began);
Lines render_error(int code);

// Whether the lines say what the step expects.
bool matches(const Step& step, Lines actual, bool through_router);

std::string join_lines(const Lines& lines, std::string_view indent = "");
void replace_all(std::string& text, std::string_view from, std::string_view to);

}  // namespace ostraca::test
