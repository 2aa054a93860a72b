// Where the axes that a user sees lie among the six that are stored.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/shape.h"

namespace ooc {

/// Sizes in PyTorch's order.
using Dims = std::vector<std::int64_t>;

/// Of a sample.
inline constexpr int kMostRank = kAxes - 1;

/// The stored axis of each axis of a sample. Permuting a tensor changes only this.
using Arrangement = std::vector<int>;

/// PyTorch's order in memory: [L, E] is stored as rows, channels.
inline Arrangement row_major(std::size_t rank) {
  Arrangement axes{Axis::v, Axis::d, Axis::h, Axis::w};
  if (rank <= 2) axes.pop_back();
  axes.erase(axes.begin(), axes.end() - static_cast<int>(rank - 1));
  axes.push_back(Axis::c);
  return axes;
}

/// The first axis is the channels: [C, H, W] is stored as rows, columns, channels. Inputs and
/// outputs are arranged so, and it is what a layer gets unless it `takes_any_arrangement`.
inline Arrangement standard_arrangement(std::size_t rank) {
  Arrangement axes = row_major(rank);
  std::rotate(axes.begin(), axes.end() - 1, axes.end());
  return axes;
}

inline Dims dims_of(const Shape& shape, const Arrangement& axes) {
  Dims dims;
  for (const int axis : axes) dims.push_back(shape[axis]);
  return dims;
}

inline Shape shape_of(int samples, const Dims& dims, const Arrangement& axes) {
  Shape shape{samples};
  for (std::size_t index = 0; index < dims.size(); ++index)
    shape[axes[index]] = static_cast<int>(dims[index]);
  return shape;
}

}  // namespace ooc
