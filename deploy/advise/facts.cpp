#include "deploy/advise/facts.h"

#include <algorithm>
#include <cmath>

namespace ostraca::deploy::advise {

Effort& Effort::operator+=(const Effort& other) {
  runs += other.runs;
  examined += other.examined;
  returned += other.returned;
  matched += other.matched;
  millis += other.millis;
  return *this;
}

std::int64_t Effort::whole_runs() const { return std::max<std::int64_t>(std::llround(runs), 1); }

double Effort::examined_per_run() const { return examined / static_cast<double>(whole_runs()); }

bool Index::is_ordered() const {
  return std::ranges::all_of(key(), [](const Element& field) {
    return field.value.is_number() && !field.name.ends_with("$**");
  });
}

const Collection* Database::find(std::string_view collection) const {
  const auto found = collections.find(collection);
  return found == collections.end() ? nullptr : &found->second;
}

}  // namespace ostraca::deploy::advise
