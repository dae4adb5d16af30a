#include "server/process/config_file.h"

#include <yaml-cpp/yaml.h>

#include "proto/error.h"
#include "server/process/files.h"

namespace ostraca {
namespace {

// Aliases can make a short file endless or vast.
constexpr int kMaxDepth = 8;
constexpr std::size_t kMaxKeys = 10'000;

class Flattener {
 public:
  void add_map(const YAML::Node& map, const std::string& prefix, int depth) {
    if (depth > kMaxDepth) fail(ErrorCode::kInvalidOptions, "{} is nested too deeply", prefix);
    for (const auto& item : map) {
      if (++keys_ > kMaxKeys) fail(ErrorCode::kInvalidOptions, "it has too many keys");
      const std::string key = prefix + text_of(item.first);
      const YAML::Node& value = item.second;
      if (value.IsMap() && value.size() > 0) {
        add_map(value, key + ".", depth + 1);
      } else if (value.IsSequence()) {
        entries_.push_back({.key = key, .value = join(value), .is_sequence = true});
      } else if (value.IsNull() || value.IsMap()) {
        entries_.push_back({.key = key, .is_null = true});
      } else {
        entries_.push_back({.key = key, .value = text_of(value)});
      }
    }
  }

  std::vector<ConfigEntry> take() { return std::move(entries_); }

 private:
  static std::string text_of(const YAML::Node& node) {
    if (!node.IsScalar() || node.Scalar().find('\0') != std::string::npos) {
      fail(ErrorCode::kInvalidOptions, "expected plain text at line {}", node.Mark().line + 1);
    }
    return node.Scalar();
  }

  static std::string join(const YAML::Node& sequence) {
    std::string joined;
    for (const auto& item : sequence) {
      if (!joined.empty()) joined += ',';
      joined += text_of(item);
    }
    return joined;
  }

  std::vector<ConfigEntry> entries_;
  std::size_t keys_ = 0;
};

std::vector<ConfigEntry> read_entries(const std::string& path) {
  const std::optional<std::string> text = read_file(path);
  if (!text) fail(ErrorCode::kInvalidOptions, "there is no such file");
  Flattener flattener;
  for (const YAML::Node& root : YAML::LoadAll(*text)) {
    if (root.IsNull()) continue;
    if (!root.IsMap()) fail(ErrorCode::kInvalidOptions, "expected YAML, with 'key: value' lines");
    flattener.add_map(root, "", 0);
  }
  return flattener.take();
}

}  // namespace

std::vector<ConfigEntry> read_config_file(const std::string& path) {
  try {
    return read_entries(path);
  } catch (const std::runtime_error& error) {  // Both ours and yaml-cpp's.
    fail(ErrorCode::kInvalidOptions, "configuration file {}: {}", path, error.what());
  }
}

}  // namespace ostraca
