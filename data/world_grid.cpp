#include "data/world_grid.h"

#include <cmath>

namespace ooc {
namespace {

using Position = std::array<double, 3>;

/// The bits of `corner` choose the far end of each axis.
Position corner_of(const WorldGrid& placement, Extent size, unsigned corner) {
  const std::array sides{size.columns, size.rows, size.planes};
  Position position{};
  for (std::size_t world = 0; world < position.size(); ++world) {
    position[world] = placement[world].back();
    for (std::size_t axis = 0; axis < sides.size(); ++axis)
      position[world] += placement[world][axis] * sides[axis] * (corner >> axis & 1U);
  }
  return position;
}

double shortest_edge(const WorldGrid& placement) {
  const auto edge = [&](int axis) {
    return std::hypot(placement[0][axis], placement[1][axis], placement[2][axis]);
  };
  return std::min({edge(0), edge(1), edge(2) > 0 ? edge(2) : edge(0)});
}

}  // namespace

bool cover_the_same(const WorldGrid& a, Extent a_size, const WorldGrid& b, Extent b_size) {
  constexpr unsigned kCorners = 8;
  const double tolerance = 0.45 * std::max(shortest_edge(a), shortest_edge(b));
  for (unsigned corner = 0; corner < kCorners; ++corner) {
    const Position p = corner_of(a, a_size, corner);
    const Position q = corner_of(b, b_size, corner);
    if (std::hypot(p[0] - q[0], p[1] - q[1], p[2] - q[2]) > tolerance) return false;
  }
  return true;
}

}  // namespace ooc
