#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <string>
#include <utility>

namespace ooc::cli {

/// Prints to standard error. A closed pipe or terminal must not end a run, so failure is ignored.
template <class... Values>
void say(fmt::format_string<Values...> format, Values&&... values) {
  const std::string text = fmt::format(format, std::forward<Values>(values)...);
  static_cast<void>(std::fputs(text.c_str(), stderr));  // NOLINT(cert-err33-c)
}

}  // namespace ooc::cli
