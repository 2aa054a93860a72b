// The one tiler: it cuts every node's work and every stored tensor for a given tile size.
#pragma once

#include <memory>
#include <vector>

#include "scheduler/fuse.h"
#include "scheduler/target.h"

namespace ooc {

using TileId = int;

/// A tensor cut into equal boxes, the last along each axis perhaps smaller.
struct Grid {
  Shape whole;
  Shape tile;
  std::int64_t first_tile = 0;

  [[nodiscard]] Shape counts() const {
    return {ceil_div(whole.n, tile.n), ceil_div(whole.h, tile.h), ceil_div(whole.w, tile.w),
            ceil_div(whole.c, tile.c)};
  }
  /// The positions, along each axis, of the tiles that a region overlaps.
  [[nodiscard]] Box overlapping(const Box& region) const;
  [[nodiscard]] TileId id(Point position) const;
  [[nodiscard]] Box box(Point position) const;
};

/// Calls `visit` with each position in a box that `Grid::overlapping` returned.
template <class Visit>
void for_each_position(const Box& positions, Visit visit) {
  for (int n = positions.n.begin; n < positions.n.end; ++n) {
    for (int h = positions.h.begin; h < positions.h.end; ++h) {
      for (int w = positions.w.begin; w < positions.w.end; ++w) {
        for (int c = positions.c.begin; c < positions.c.end; ++c) visit(Point{n, h, w, c});
      }
    }
  }
}

/// The next smaller step. Steps are powers of two, so that the grids of neighbouring layers nest.
Range halved(Range step);

/// A node's work cut into equal pieces, one per task.
struct Split {
  Work whole;
  Work first;  ///< The piece at the origin, whose sizes are the steps.
  /// Whether each piece of the weights meets every band before the next piece is touched, instead
  /// of each band meeting every piece of the weights.
  bool weights_outermost = false;
  bool last_band_first = false;

  [[nodiscard]] bool cuts_columns() const { return first.columns != whole.columns; }
  [[nodiscard]] std::int64_t count() const;
  [[nodiscard]] Work piece(std::int64_t index) const;
  /// A few pieces, among which is normally one that touches the most.
  [[nodiscard]] std::vector<Work> samples() const;
};

struct Tiling {
  std::shared_ptr<const FusedProgram> program;
  Bytes tile_bytes = 0;
  std::vector<Split> splits;  ///< By node.
  std::vector<Grid> grids;    ///< By tensor; meaningful for the stored ones in use.
  std::vector<TensorId> tiled_tensors;
  std::int64_t task_count = 0;
  std::int64_t tile_count = 0;
  /// A launch with `Target::extra_scratch` gets all of the scratch area up to here.
  Bytes shared_scratch_bytes = 0;
};

/// Ways of cutting that pay where the device is small.
struct CutStyle {
  /// By stage, in place of the one tile size. A stage that streams little can afford thicker
  /// launches. A size half way between two powers of two gives the bands of the lower, and a half.
  std::vector<Bytes> stage_tile_bytes;
  /// Every other stage takes its bands in reverse, and so starts with those still on the device.
  bool alternates = false;

  friend bool operator==(const CutStyle&, const CutStyle&) = default;
};

/// Cuts until no operand's region exceeds `tile_bytes`, or cannot shrink: samples first, then
/// rows, then the columns of an image wider than `widest_whole_row`, and channels only where that
/// is not enough. Takes time in the number of nodes only.
Tiling tile(std::shared_ptr<const FusedProgram> program, Bytes tile_bytes,
            const CutStyle& style = {}, int widest_whole_row = kWidestWholeRow);

}  // namespace ooc
