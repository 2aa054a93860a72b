#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <string>
#include <utility>

#include "runtime/launch.h"

namespace ooc::cli {

/// Prints to standard error, in the leader alone. A closed pipe or terminal must not end a run, so
/// failure is ignored.
template <class... Values>
void say(fmt::format_string<Values...> format, Values&&... values) {
  if (!leads_processes()) return;
  const std::string text = fmt::format(format, std::forward<Values>(values)...);
  static_cast<void>(std::fputs(text.c_str(), stderr));  // NOLINT(cert-err33-c)
}

/// A command's own result goes to standard output, unless that is for JSON.
inline void print_result(const std::string& text, bool prints_json) {
  prints_json ? say("{}", text) : fmt::print("{}", text);
}

}  // namespace ooc::cli
