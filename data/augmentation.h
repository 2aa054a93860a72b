// What is done to each training sample at random, beyond flips and crops.
#pragma once

#include <array>
#include <string>
#include <vector>

namespace ooc {

/// Each number is the most that is done, in either direction. docs/data.md defines them.
struct Augmentation {
  std::array<double, 3> degrees{};  ///< About the axes of the planes, the rows and the columns.
  std::array<double, 2> scale{1, 1};
  bool quarter_turns = false;
  double brightness = 0;
  double contrast = 0;
  double gamma = 0;
  double noise = 0;
  std::vector<std::string> pictures;  ///< The inputs that those four apply to.

  [[nodiscard]] bool moves_pixels() const {
    return degrees != std::array<double, 3>{} || scale != std::array{1.0, 1.0} || quarter_turns;
  }
  [[nodiscard]] bool changes_values() const {
    return brightness > 0 || contrast > 0 || gamma > 0 || noise > 0;
  }
  [[nodiscard]] bool is_any() const { return moves_pixels() || changes_values(); }
};

}  // namespace ooc
