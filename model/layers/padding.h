// The windows and the "padding" of convolutions and pools.
#pragma once

#include <vector>

#include "base/fields.h"
#include "graph/ops/window.h"

namespace ooc {

/// Along one axis.
struct Padding {
  int before = 0;
  int after = 0;

  [[nodiscard]] int total() const { return before + after; }
};

/// For each of `count` axes. It is one number, one for each axis, or both sides of each from the
/// last axis on, as in [left, right, top, bottom].
std::vector<Padding> read_padding(const Fields& fields, std::size_t count);

/// Whether it has the last of those forms.
bool pads_each_side(const Fields& fields, std::size_t count);

/// A window for each of `count` axes, with no padding yet. A pool's stride defaults to its size.
std::vector<Window> read_windows(const Fields& fields, std::size_t count, bool is_pool);

}  // namespace ooc
