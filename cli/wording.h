// The library's messages in the terms of the command line.
#pragma once

#include <algorithm>
#include <map>
#include <set>

#include "ooc/error.h"

namespace ooc::cli {

inline std::string as_flag(const Hint& hint) {
  static const std::set<std::string> flags{
      "backend",   "device",  "device_memory", "host_memory", "out",         "partial_weights",
      "spill_dir", "weights", "disk_space",    "shares",      "network_rate"};
  static const std::map<std::string, std::string> others{{"output", "--out"},
                                                         {"stop_early", "use --stop-after"}};
  if (hint.name == "earlier_run") return "--" + hint.value;
  if (!flags.contains(hint.name))
    return others.contains(hint.name) ? others.at(hint.name) : hint.text;
  std::string flag = "--" + hint.name;
  std::ranges::replace(flag, '_', '-');
  return hint.value.empty() ? flag : flag + " " + hint.value;
}

inline std::string message_of(const std::exception& error) {
  const auto* const ours = dynamic_cast<const Error*>(&error);
  return ours == nullptr ? error.what() : ours->worded(as_flag);
}

}  // namespace ooc::cli
