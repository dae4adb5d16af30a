#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "proto/document.h"
#include "proto/function_ref.h"

namespace ostraca::fuzz {

inline constexpr std::size_t kMaxInputBytes = 4096;

using Seeds = std::vector<std::string>;

// A parser, and what must hold of it. A property that fails ends the process, as an INVARIANT or a
// sanitizer does.
struct Target {
  enum class Input : std::uint8_t { kBytes, kDocument };

  std::string_view name;
  Input input;
  Seeds (*seeds)();
  // Throws Error if the parser refuses the input. An Input::kDocument is valid BSON.
  void (*check)(std::string_view input);

  bool accepts(std::string_view bytes) const;
};

// Each file of targets/ has a table.
std::vector<Target> proto_targets();
std::vector<Target> query_targets();
std::vector<Target> index_targets();
std::vector<Target> bucket_targets();
std::vector<Target> log_targets();
std::vector<Target> node_targets();

std::vector<Target> all_targets();
Target find_target(std::string_view name);  // Exits with the list of names if there is none.

template <void (*kCheck)(DocumentView)>
void on_document(std::string_view input) {
  kCheck(DocumentView(input.data()));
}

// False if it throws an Error, which must be fit for a reply. Any other exception is a finding.
bool succeeds(FunctionRef<void()> work);

void expect(bool holds, std::string_view property);
void expect_valid(DocumentView document);
// For what comes of damaged storage, whose text is not checked: it can be walked.
void expect_sound(DocumentView document);
// For work on what has been accepted or produced, where even an Error is a finding.
void expect_no_error(FunctionRef<void()> work);

}  // namespace ostraca::fuzz
