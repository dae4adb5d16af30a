#pragma once

#include <span>
#include <string_view>

#include "server/process/options.h"

// Every option of the three servers. The command line, the configuration file and --help all read
// this one table.
namespace ostraca {

enum class OptionKind {
  kSwitch,  // No value on the command line; true or false in a file.
  kText,
  kSecret,  // Text that nothing may show.
  kNumber,
  kList,       // Separated by commas, or a sequence in a file.
  kVerbosity,  // -v, -vv... on the command line; a number in a file.
  kPairs,      // name=value, repeated on the command line; a map in a file.
};

constexpr unsigned program_bit(Program program) { return 1U << static_cast<unsigned>(program); }

struct OptionRow {
  std::string_view flag;  // Empty if only a file can set it.
  std::string_view key;   // The path in a file; empty if only the command line can set it.
  OptionKind kind;
  unsigned programs;  // Of program_bit().
  std::string_view help;
  // Throws Error(InvalidOptions) with what the value should be. Null if the option only asks for
  // what the server does anyway.
  void (*apply)(Options& options, std::string_view value) = nullptr;
  // For a switch that a file spells with another word than "true".
  std::string_view word;

  bool applies_to(Program program) const { return (programs & program_bit(program)) != 0; }
};

std::span<const OptionRow> option_table();

// The items of a list, without blanks around them and without repeats.
std::vector<std::string> split_list(std::string_view text);

// Replaces each letter of the secrets on a command line. Done to main()'s own words, that takes
// them out of the process list.
void overwrite_secrets(std::span<char* const> words);

// Whether a flag that the table lacks is one of MongoDB's, rather than a slip of the keyboard.
bool is_mongodb_flag(std::string_view flag);

}  // namespace ostraca
