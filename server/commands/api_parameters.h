#pragma once

#include <optional>
#include <string_view>

namespace ostraca {

class Context;

// A client's choice of Stable API. It binds the cursor or the transaction that the command begins,
// where even a flag that is false differs from one that is absent.
struct ApiParameters {
  bool has_version = false;  // There is only one.
  std::optional<bool> strict;
  std::optional<bool> deprecation_errors;

  bool operator==(const ApiParameters&) const = default;

  // Of the running command. A command from another node has none: the router has checked them.
  static ApiParameters of(const Context& context);
  // Throws Error(APIMismatchError) if the running command is a client's and has others. `begun`
  // names what these are of.
  void require_same(const Context& context, std::string_view begun) const;
};

}  // namespace ostraca
