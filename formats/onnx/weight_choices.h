#pragma once

#include <map>
#include <optional>
#include <string>

namespace ooc::onnx_import {

/// What the user says about which initializers learn.
struct WeightChoices {
  std::map<std::string, bool> learns;  ///< By the name of an initializer or of a module.
  bool is_all_frozen = false;          ///< Where that says nothing.
  /// The running means that are plain averages, and over how many batches so far.
  std::map<std::string, int> cumulative;

  /// The name itself, and then each module around it, are tried in turn.
  [[nodiscard]] std::optional<bool> about(std::string name) const {
    while (!learns.contains(name)) {
      const std::size_t end = name.find_last_of("./");
      if (end == std::string::npos) return is_all_frozen ? std::optional(false) : std::nullopt;
      name.resize(end);
    }
    return learns.at(name);
  }
};

}  // namespace ooc::onnx_import
