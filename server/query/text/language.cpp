#include "server/query/text/language.h"

#include <libstemmer.h>

#include <algorithm>
#include <array>
#include <memory>
#include <new>
#include <unordered_set>

#include "server/query/text/folding.h"
#include "server/query/text/stop_words.h"

namespace ostraca::query::text {
namespace {

// No language has such a word, and a stemmer's time may grow faster than its input.
constexpr std::size_t kMaxStemmedBytes = 256;

constexpr Language kLanguages[] = {
    {"english", "en"}, {"none", "none"},    {"danish", "da"},     {"dutch", "nl"},
    {"finnish", "fi"}, {"french", "fr"},    {"german", "de"},     {"hungarian", "hu"},
    {"italian", "it"}, {"norwegian", "nb"}, {"portuguese", "pt"}, {"romanian", "ro"},
    {"russian", "ru"}, {"spanish", "es"},   {"swedish", "sv"},    {"turkish", "tr"},
};

template <class Each>
using ForEachLanguage = std::array<Each, std::size(kLanguages)>;
using WordSet = std::unordered_set<std::string_view>;

ForEachLanguage<WordSet> load_stop_words() {
  ForEachLanguage<WordSet> sets;
  for (std::size_t index = 0; index < sets.size(); ++index) {
    for (std::string_view rest = stop_words_of(kLanguages[index].name); !rest.empty();) {
      const std::size_t end = rest.find(' ');
      sets[index].insert(rest.substr(0, end));
      rest.remove_prefix(end + 1);
    }
  }
  return sets;
}

struct DeleteStemmer {
  void operator()(sb_stemmer* stemmer) const { sb_stemmer_delete(stemmer); }
};

}  // namespace

const Language* Language::find(std::string_view name) {
  for (const Language& language : kLanguages) {
    if (is_ascii_caseless_equal(name, language.name) ||
        is_ascii_caseless_equal(name, language.code)) {
      return &language;
    }
  }
  return nullptr;
}

bool Language::is_stop_word(std::string_view lower_case) const {
  static const auto& sets = *new ForEachLanguage<WordSet>(load_stop_words());
  return sets[this - kLanguages].contains(lower_case);
}

void Language::stem(std::string& word) const {
  if (name == "none" || word.size() > kMaxStemmedBytes) return;
  // A stemmer keeps its result, which is copied before the fiber can be suspended.
  thread_local ForEachLanguage<std::unique_ptr<sb_stemmer, DeleteStemmer>> stemmers;
  auto& stemmer = stemmers[this - kLanguages];
  if (stemmer == nullptr) stemmer.reset(sb_stemmer_new(std::string(name).c_str(), "UTF_8"));
  if (stemmer == nullptr) throw std::bad_alloc();
  const sb_symbol* stem =
      sb_stemmer_stem(stemmer.get(), reinterpret_cast<const sb_symbol*>(word.data()),
                      static_cast<int>(word.size()));
  if (stem == nullptr) throw std::bad_alloc();
  word.assign(reinterpret_cast<const char*>(stem), sb_stemmer_length(stemmer.get()));
}

}  // namespace ostraca::query::text
