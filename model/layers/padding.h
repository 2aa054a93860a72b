// The "padding" of convolutions and pools.
#pragma once

#include <array>

#include "base/fields.h"

namespace ooc {

/// Along one axis.
struct Padding {
  int before = 0;
  int after = 0;

  [[nodiscard]] int total() const { return before + after; }
};

/// For rows, then columns. It is one number, [rows, columns] or [left, right, top, bottom].
std::array<Padding, 2> read_padding(const Fields& fields);

/// Whether it has the last of those forms.
bool pads_each_side(const Fields& fields);

}  // namespace ooc
