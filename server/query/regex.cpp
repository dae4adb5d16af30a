#include "server/query/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <new>

#include "proto/error.h"
#include "server/query/expression/utf8.h"

namespace ostraca::query {
namespace {

constexpr ErrorCode kSearchFailed{51156};

constexpr std::uint32_t kMaxBacktrackingSteps = 10'000'000;
// PCRE2 counts steps afresh at each place where a match could start, which leaves a search
// quadratic, and nothing can interrupt it. So a first try shares these steps among the places, and
// a search that needs more takes a few places at a time and watches the clock.
constexpr std::size_t kStepsOfFirstTry = std::size_t{1} << 26;
constexpr std::size_t kPlacesAtATime = 64;
constexpr std::chrono::seconds kMaxSearchTime{2};
constexpr std::uint32_t kMaxInterpreterHeapKibibytes = 64 << 10;
constexpr std::size_t kInitialJitStackBytes = std::size_t{32} << 10;
constexpr std::size_t kMaxJitStackBytes = std::size_t{1} << 20;

template <auto Free>
struct Deleter {
  void operator()(auto* object) const { Free(object); }
};
using Code = std::unique_ptr<pcre2_code, Deleter<pcre2_code_free>>;
using JitStack = std::unique_ptr<pcre2_jit_stack, Deleter<pcre2_jit_stack_free>>;
using MatchContext = std::unique_ptr<pcre2_match_context, Deleter<pcre2_match_context_free>>;
using MatchData = std::unique_ptr<pcre2_match_data, Deleter<pcre2_match_data_free>>;

PCRE2_SPTR code_units(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
}

std::string error_text(int error) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(error, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

// Only where the search does, or only there and at the start of each line.
bool starts_at_few_places(const pcre2_code* code) {
  constexpr std::uint32_t kStartsLines = 2;
  std::uint32_t options = 0;
  std::uint32_t first = 0;
  pcre2_pattern_info(code, PCRE2_INFO_ALLOPTIONS, &options);
  pcre2_pattern_info(code, PCRE2_INFO_FIRSTCODETYPE, &first);
  return (options & PCRE2_ANCHORED) != 0 || first == kStartsLines;
}

// A thread's working memory. Its fibers can share it, since a search never suspends.
class Searcher {
 public:
  Searcher()
      : stack_(pcre2_jit_stack_create(kInitialJitStackBytes, kMaxJitStackBytes, nullptr)),
        context_(pcre2_match_context_create(nullptr)) {
    if (!context_) throw std::bad_alloc();
    pcre2_set_heap_limit(context_.get(), kMaxInterpreterHeapKibibytes);
    pcre2_jit_stack_assign(context_.get(), nullptr, stack_.get());
  }

  // The start and the end of each of the first `groups` groups, or null if nothing matches.
  const PCRE2_SIZE* search(const pcre2_code* code, std::string_view text, std::size_t from,
                           std::uint32_t groups) {
    if (!data_ || pcre2_get_ovector_count(data_.get()) < groups) {
      data_.reset(pcre2_match_data_create(groups, nullptr));
      if (!data_) throw std::bad_alloc();
    }
    const std::size_t steps = std::clamp<std::size_t>(kStepsOfFirstTry / (text.size() - from + 1),
                                                      1, kMaxBacktrackingSteps);
    int result = run(code, text, from, PCRE2_UNSET, steps);
    if (result == PCRE2_ERROR_MATCHLIMIT) result = run_watchfully(code, text, from);
    if (result == PCRE2_ERROR_NOMATCH) return nullptr;
    if (result < 0) {
      fail(kSearchFailed, "Error occurred while executing the regular expression: {}",
           error_text(result));
    }
    return pcre2_get_ovector_pointer(data_.get());
  }

 private:
  // Tries the places from `from` to `last`.
  int run(const pcre2_code* code, std::string_view text, std::size_t from, std::size_t last,
          std::size_t steps_per_place) {
    pcre2_set_match_limit(context_.get(), static_cast<std::uint32_t>(steps_per_place));
    pcre2_set_offset_limit(context_.get(), last);
    const auto match = [&](std::uint32_t options) {
      // Checking again from each match would make finding them all quadratic.
      if (from > 0) options |= PCRE2_NO_UTF_CHECK;
      return pcre2_match(code, code_units(text), text.size(), from, options, data_.get(),
                         context_.get());
    };
    const int result = match(0);
    return result == PCRE2_ERROR_JIT_STACKLIMIT ? match(PCRE2_NO_JIT) : result;
  }

  int run_watchfully(const pcre2_code* code, std::string_view text, std::size_t from) {
    if (starts_at_few_places(code))
      return run(code, text, from, PCRE2_UNSET, kMaxBacktrackingSteps);
    const auto deadline = std::chrono::steady_clock::now() + kMaxSearchTime;
    while (std::chrono::steady_clock::now() < deadline) {
      const std::size_t last = from + utf8::prefix(text.substr(from), kPlacesAtATime).size();
      const int result = run(code, text, from, last, kMaxBacktrackingSteps);
      if (result != PCRE2_ERROR_NOMATCH || last == text.size()) return result;
      from = last;
    }
    return PCRE2_ERROR_MATCHLIMIT;
  }

  JitStack stack_;
  MatchContext context_;
  MatchData data_;
};

Searcher& searcher() {
  thread_local Searcher instance;
  return instance;
}

std::uint32_t compile_options(std::string_view flags, ErrorCode bad_flag) {
  // \C could end a match inside a character, from where no later search may start.
  std::uint32_t options = PCRE2_UTF | PCRE2_NEVER_BACKSLASH_C | PCRE2_USE_OFFSET_LIMIT;
  for (const char flag : flags) {
    switch (flag) {
      case 'i': options |= PCRE2_CASELESS; break;
      case 'm': options |= PCRE2_MULTILINE; break;
      case 's': options |= PCRE2_DOTALL; break;
      case 'x': options |= PCRE2_EXTENDED; break;
      case 'u': break;
      default: fail(bad_flag, "invalid flag in regex options: {}", flags);
    }
  }
  return options;
}

}  // namespace

struct CompiledRegex::Impl {
  Code code;
  std::uint32_t groups = 0;  // The whole match is one.
};

CompiledRegex::CompiledRegex(std::string_view pattern, std::string_view flags, RegexErrors errors) {
  int error = 0;
  PCRE2_SIZE error_offset = 0;
  Code code(pcre2_compile(code_units(pattern), pattern.size(),
                          compile_options(flags, errors.bad_flag), &error, &error_offset, nullptr));
  if (!code) fail(errors.bad_pattern, "Regular expression is invalid: {}", error_text(error));
  // Where this fails, as it does without executable memory, the interpreter runs the pattern.
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);
  std::uint32_t captures = 0;
  pcre2_pattern_info(code.get(), PCRE2_INFO_CAPTURECOUNT, &captures);
  impl_ = std::make_shared<const Impl>(Impl{std::move(code), captures + 1});
}

bool CompiledRegex::matches(std::string_view text) const {
  return searcher().search(impl_->code.get(), text, 0, 1) != nullptr;
}

bool CompiledRegex::find(std::string_view text, std::size_t from, Groups& groups) const {
  groups.clear();
  const PCRE2_SIZE* offsets = searcher().search(impl_->code.get(), text, from, impl_->groups);
  if (offsets == nullptr) return false;
  for (std::size_t group = 0; group < impl_->groups; ++group) {
    const PCRE2_SIZE start = offsets[2 * group];
    if (start == PCRE2_UNSET) {
      groups.emplace_back();
    } else {
      groups.emplace_back(text.substr(start, offsets[2 * group + 1] - start));
    }
  }
  return true;
}

}  // namespace ostraca::query
