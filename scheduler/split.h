#pragma once

#include <functional>
#include <vector>

#include "graph/program.h"

namespace ooc {

/// The next smaller step. Steps are powers of two, so that the grids of neighbouring layers nest.
Range halved(Range step);

/// The innermost band loop, which normally runs along the rows.
int rows_loop(const LoopNest& nest);
/// The loop that is cut `across`, if there is one.
std::optional<int> columns_loop(const LoopNest& nest);
/// A long, low image is cut into bands of columns, and run from left to right.
bool lies_flat(const LoopNest& nest);

/// A node's loops cut into equal pieces, one per task.
struct Split {
  LoopNest nest;
  Work first;  ///< The piece at the origin, whose sizes are the steps.
  /// Whether each piece of the weights meets every band before the next piece is touched, instead
  /// of each band meeting every piece of the weights.
  bool weights_outermost = false;
  bool last_band_first = false;

  [[nodiscard]] bool cuts(int loop) const { return first[loop] != nest.whole[loop]; }
  /// For a sparse node, it is estimated from a few of its output's tiles.
  [[nodiscard]] std::int64_t count(const Node& node) const;
  /// Visits the pieces in order, for as long as `visit` returns true. Returns whether it did.
  bool for_each_piece(const Node& node, const std::function<bool(const Work&)>& visit) const;
  /// A few pieces, among which is normally one that touches the most.
  [[nodiscard]] std::vector<Work> samples() const;
};

}  // namespace ooc
