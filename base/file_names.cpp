#include "base/file_names.h"

#include <algorithm>
#include <cctype>

namespace ooc {

std::string lower_case(std::string text) {
  std::ranges::transform(text, text.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  return text;
}

bool has_extension(const std::filesystem::path& path,
                   std::initializer_list<std::string_view> extensions) {
  return std::ranges::find(extensions, lower_case(path.extension())) != extensions.end();
}

}  // namespace ooc
