#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ostraca::deploy {

struct Flag {
  std::string_view name;
  std::string_view value;  // What the help calls its value; empty for a switch.
  std::string_view help;
};

// What follows a subcommand's name. The readers throw Error(InvalidOptions) for a bad value.
class Arguments {
 public:
  using Flags = std::map<std::string, std::string, std::less<>>;

  Arguments(std::vector<std::string> operands, Flags flags)
      : operands_(std::move(operands)), flags_(std::move(flags)) {}

  // There are as many as the subcommand's row names, or more if its last ends in "...".
  std::span<const std::string> operands() const { return operands_; }
  const std::string& operand(std::size_t position) const { return operands_.at(position); }

  const Flags& flags() const { return flags_; }
  bool has(std::string_view flag) const { return flags_.contains(flag); }
  std::optional<std::string> text(std::string_view flag) const;
  std::optional<int> number(std::string_view flag) const;
  std::string folder() const;  // --dir, made absolute.

  void set_default(std::string flag, std::string value) {
    flags_.emplace(std::move(flag), std::move(value));
  }

 private:
  std::vector<std::string> operands_;
  Flags flags_;
};

}  // namespace ostraca::deploy
