// The one tiler: it cuts every node's work and every stored tensor for a given tile size.
#pragma once

#include <memory>
#include <vector>

#include "graph/parts.h"
#include "scheduler/fuse.h"
#include "scheduler/split.h"
#include "scheduler/target.h"

namespace ooc {

/// A tensor cut into equal boxes, the last along each axis perhaps smaller.
struct Grid {
  Shape whole;
  Shape tile;
  std::int64_t first_tile = 0;
  Shape counts;  ///< Of the tiles along each axis.

  static Grid of(const Shape& whole, const Shape& tile, std::int64_t first_tile);
  /// The positions, along each axis, of the tiles that a region overlaps.
  [[nodiscard]] Box overlapping(const Box& region) const;
  [[nodiscard]] TileId id(const Point& position) const;
  [[nodiscard]] Box box(const Point& position) const;
};

struct Tiling {
  std::shared_ptr<const FusedProgram> program;
  Bytes tile_bytes = 0;
  std::vector<Split> splits;  ///< By node.
  std::vector<Grid> grids;    ///< By tensor; meaningful for the stored ones in use.
  std::vector<TensorId> tiled_tensors;
  std::int64_t task_count = 0;  ///< An estimate, if a node is sparse.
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

/// Cuts each node's loops, in the order that `Cut` gives, until no operand's region exceeds
/// `tile_bytes` or none can shrink. Takes time in the number of nodes only.
Tiling tile(std::shared_ptr<const FusedProgram> program, Bytes tile_bytes,
            const CutStyle& style = {}, int widest_whole_row = kWidestWholeRow);

}  // namespace ooc
