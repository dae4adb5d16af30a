#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace ostraca {

// Writes Prometheus's text format.
class Exposition {
 public:
  static constexpr std::string_view kContentType = "text/plain; version=0.0.4; charset=utf-8";

  enum class Type { kCounter, kGauge, kHistogram };
  struct Family {
    std::string_view name;
    Type type;
    std::string_view help;  // One line, with no backslash.
  };
  struct Label {
    std::string_view name;  // A label with none is left out.
    std::string_view value;
  };

  // A family's samples must come together. `suffix` is a histogram's "_bucket", "_sum" or "_count".
  void add(const Family& family, std::initializer_list<Label> labels, double value,
           std::string_view suffix = {});

  std::string finish() { return std::move(text_); }

 private:
  std::string text_;
  std::string last_family_;
};

}  // namespace ostraca
