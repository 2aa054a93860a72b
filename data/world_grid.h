// Where an image or a volume lies in the world.
#pragma once

#include <array>

#include "graph/shape.h"

namespace ooc {

/// From (column, row, plane, 1) to (x, y, z). The first pixel spans 0 to 1 along each axis.
using WorldGrid = std::array<std::array<double, 4>, 3>;

/// Whether two grids span the same box in the same direction, to within half a pixel.
bool cover_the_same(const WorldGrid& a, Extent a_size, const WorldGrid& b, Extent b_size);

}  // namespace ooc
