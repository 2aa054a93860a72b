#include "scheduler/tiling.h"

#include <bit>
#include <functional>
#include <utility>

#include "scheduler/align.h"
#include "scheduler/stages.h"

namespace ooc {
namespace {

/// By how many bytes the regions of a piece of work exceed the tile size.
using Excess = std::function<Bytes(const Work&)>;

Bytes excess_of(const Box& region, Bytes tile_bytes) {
  return region.bytes() - std::min(region.bytes(), tile_bytes);
}

/// Each run of a tile's bytes in its home is one disk request, which moves at least a page.
constexpr int kShortestRun = kPageBytes / sizeof(float);

/// The first loop of this kind whose halving lowers the excess.
std::optional<int> helpful_loop(const LoopNest& nest, Cut cut, const Work& piece,
                                const Excess& excess) {
  for (int loop = 0; loop < kMostLoops; ++loop) {
    if (nest.cuts[loop] != cut || piece[loop].size() == 1) continue;
    Work thinner = piece;
    thinner[loop] = halved(piece[loop]);
    if (excess(thinner) < excess(piece)) return loop;
  }
  return {};
}

void cut_slices(const LoopNest& nest, Work& piece, const Excess& excess) {
  // An outer slice keeps a weight's tiles contiguous, so it goes first while it is this wide, and
  // for as long as an inner one would leave short runs.
  constexpr int kWideSlice = 32;
  while (excess(piece) > 0) {
    const std::optional<int> outer = helpful_loop(nest, Cut::slice, piece, excess);
    const std::optional<int> inner = helpful_loop(nest, Cut::inner_slice, piece, excess);
    if (!outer && !inner) return;
    const bool takes_outer = outer && (!inner || piece[*outer].size() > kWideSlice ||
                                       piece[*inner].size() <= kShortestRun);
    Range& step = piece[takes_outer ? *outer : *inner];
    step = halved(step);
  }
}

/// How large a piece may be.
struct Room {
  Bytes tile_bytes = 0;
  int widest_whole_row = 0;
};

/// `width` is that of the widest operand.
Work choose_piece(const LoopNest& nest, int width, int widest_whole_row, const Excess& excess) {
  // A thinner band is mostly halo, so the columns are cut first.
  constexpr int kThinBand = 4;
  const int rows = rows_loop(nest);
  const int columns = columns_loop(nest).value_or(-1);
  const bool is_wide =
      columns >= 0 && width > widest_whole_row && nest.whole[columns].size() > kNarrowColumns;
  Work piece = nest.thinnest_band();
  int narrowest = 1;
  if (is_wide) {
    const auto shrinking = static_cast<unsigned>(std::max(width / piece[columns].size(), 1));
    narrowest = std::max(std::max(widest_whole_row / 64, kNarrowColumns) /
                             static_cast<int>(std::bit_floor(shrinking)),
                         1);
    piece[columns] = {0, narrowest};
  }
  cut_slices(nest, piece, excess);

  const Bytes unavoidable = excess(piece);
  const auto thin = [&](int loop, int least) {
    while (piece[loop].size() > least && excess(piece) > unavoidable)
      piece[loop] = halved(piece[loop]);
  };
  for (int loop = 0; loop < kMostLoops; ++loop) {
    if (nest.cuts[loop] == Cut::band || nest.cuts[loop] == Cut::across)
      piece[loop] = nest.whole[loop];
  }
  for (int loop = 0; loop < rows; ++loop) {
    if (nest.cuts[loop] != Cut::band) continue;
    if (loop == Axis::d && nest.whole[Axis::w].size() > kNarrowColumns) {  // So is a thinner slab.
      thin(loop, kThinBand);
      thin(rows, kThinBand * kThinBand);
    }
    thin(loop, 1);
  }
  if (is_wide) {
    if (!lies_flat(nest)) thin(rows, kThinBand);
    thin(columns, narrowest);
  }
  thin(rows, 1);
  return piece;
}

/// A transfer moves equally spaced runs. So the tiles of a tensor with a home have long runs of
/// channels, and the size 1 on all axes outside the innermost two that are cut.
void suit_home(Work& piece, Shape shape) {
  piece[Axis::c] = {0, std::clamp(kShortestRun, piece[Axis::c].size(), shape.c)};
  for (int axis = Axis::c, cuts = 0; axis >= 0; --axis) {
    if (cuts >= 2) piece[axis] = {0, 1};
    if (piece[axis].size() < shape[axis]) ++cuts;
  }
}

Bytes excess_of(const Node& node, const LoopNest& nest, Work piece, Room room) {
  for (int loop = 0; loop < kMostLoops; ++loop) {  // A band in the middle has its full halo.
    if (nest.cuts[loop] != Cut::band && nest.cuts[loop] != Cut::across) continue;
    piece[loop] = piece[loop].shifted((nest.whole[loop].size() - piece[loop].size()) / 2);
  }
  Bytes total = 0;
  for (std::size_t operand = 0; operand < node.shapes.size(); ++operand) {
    Box box = node.region(operand, piece);
    // Shrinking a flat image reads few of its rows, but each of its tiles has all of them.
    const Shape& shape = node.shapes[operand];
    if (shape.w > room.widest_whole_row && nest.whole[Axis::w].size() <= room.widest_whole_row &&
        lies_flat(LoopNest::over(shape))) {
      box.h = {0, shape.h};
    }
    total += excess_of(box, std::bit_floor(room.tile_bytes));
  }
  return total;
}

Split split_node(const Node& node, Room room) {
  const LoopNest nest = node.loops();
  const int width = std::ranges::max(node.shapes, {}, &Shape::w).w;
  Split split{nest, choose_piece(nest, width, room.widest_whole_row, [&](const Work& piece) {
                return excess_of(node, nest, piece, room);
              })};
  const std::optional<int> columns = columns_loop(nest);
  const bool cuts_columns = columns && split.cuts(*columns);
  if (room.tile_bytes == std::bit_floor(room.tile_bytes) / 2 * 3 && !cuts_columns) {
    for (int loop = kMostLoops - 1; loop >= 0; --loop) {
      if (nest.cuts[loop] != Cut::band || !split.cuts(loop)) continue;
      Range& step = split.first[loop];
      step = Range{0, step.end + step.end / 2}.within(nest.whole[loop]);
      break;
    }
  }

  Work band = nest.thinnest_band();
  if (columns) band[*columns] = split.first[*columns];
  Bytes weight_bytes = 0;
  Bytes band_bytes = 0;
  for (std::size_t operand = 0; operand < node.shapes.size(); ++operand) {
    const bool same_for_every_band = node.region(operand, band) == node.region(operand, nest.whole);
    (same_for_every_band ? weight_bytes : band_bytes) += node.shapes[operand].bytes();
  }
  // What a sparse node needs of its own loops depends on the band.
  split.weights_outermost = weight_bytes > band_bytes && !node.op->traits().sparse;
  return split;
}

/// Cuts a result so that each of its rereader's tasks finds what it needs in one tile, unless
/// those tasks have bands that overlap.
void cut_for_rereader(Split& split, const Node& reader, std::size_t input, Room room) {
  const Box wanted = reader.region(input, split_node(reader, room).first);
  const auto is_whole = [&](int axis) { return wanted[axis] == split.nest.whole[axis]; };
  const bool has_slabs = reader.op->traits().dense_inputs && !is_whole(Axis::d);
  if (is_whole(Axis::h) && is_whole(Axis::w) && !has_slabs) split.first = Work::of(wanted);
}

/// The shape of a piece of `LoopNest::over(shape)`.
Shape shape_of_piece(Shape shape, const Work& piece) {
  for (int axis = 0; axis < kAxes; ++axis) shape[axis] = piece[axis].size();
  return shape;
}

Excess excess_in(const Shape& shape, Bytes tile_bytes) {
  return [=](const Work& piece) {
    return excess_of(Box::of(shape_of_piece(shape, piece)), tile_bytes);
  };
}

/// State is cut as a convolution would cut its filter.
Shape state_tile(const Shape& shape, Bytes tile_bytes) {
  LoopNest nest = LoopNest::over(shape);
  nest.cuts[Axis::n] = Cut::slice;
  nest.cuts[Axis::c] = Cut::inner_slice;
  Work piece = nest.whole;
  cut_slices(nest, piece, excess_in(shape, tile_bytes));
  return shape_of_piece(shape, piece);
}

Shape input_tile(const Shape& shape, Room room) {
  Work piece = choose_piece(LoopNest::over(shape), shape.w, room.widest_whole_row,
                            excess_in(shape, room.tile_bytes));
  suit_home(piece, shape);
  return shape_of_piece(shape, piece);
}

/// Leaves out updates and exchanges, which are cut as their outputs are.
std::vector<Split> split_nodes(const FusedProgram& program, Room room, const CutStyle& style) {
  const std::vector<int> stages = find_stages(program);
  const auto room_for = [&](std::size_t node) {
    const auto stage = static_cast<std::size_t>(stages[node]);
    return stage < style.stage_tile_bytes.size()
               ? Room{style.stage_tile_bytes[stage], room.widest_whole_row}
               : room;
  };
  std::vector<Split> splits(program.nodes.size());
  for (std::size_t index = 0; index < splits.size(); ++index) {
    const Node& node = program.nodes[index];
    if (!program.has_tasks(node) || program.is_prompt(node)) continue;
    Split& split = splits[index] = split_node(node, room_for(index));
    split.last_band_first =
        style.alternates && stages[index] % 2 == 1 && !program.prepares_state(node);
    if (const auto& reader = program.rereader[node.outputs.front()]) {
      cut_for_rereader(split, program.nodes[reader->node], reader->input, room_for(reader->node));
    }
    if (program.tensors[node.outputs.front()].role == Role::output) {
      suit_home(split.first, node.shapes.back());
    }
  }
  // With channels last, any range of a tile's rows is contiguous already.
  if (program.dense_layout == Layout::channels_first) align_cuts(program, splits);
  return splits;
}

}  // namespace

Grid Grid::of(const Shape& whole, const Shape& tile, std::int64_t first_tile) {
  Grid grid{whole, tile, first_tile};
  for (int axis = 0; axis < kAxes; ++axis) grid.counts[axis] = ceil_div(whole[axis], tile[axis]);
  return grid;
}

Box Grid::overlapping(const Box& region) const {
  const auto along = [&](int axis) {
    return counts[axis] == 1 ? Range{0, 1} : region[axis].coarsened(tile[axis]);
  };
  return {along(Axis::n), along(Axis::h), along(Axis::w),
          along(Axis::c), along(Axis::d), along(Axis::v)};
}

TileId Grid::id(const Point& position) const {
  return static_cast<TileId>(first_tile + Strides::dense(counts).offset(position));
}

Box Grid::box(const Point& position) const {
  const auto along = [&](int axis) {
    return Range{position[axis] * tile[axis],
                 std::min((position[axis] + 1) * tile[axis], whole[axis])};
  };
  return {along(Axis::n), along(Axis::h), along(Axis::w), along(Axis::c),
          along(Axis::d), along(Axis::v), whole.type};
}

Tiling tile(std::shared_ptr<const FusedProgram> program, Bytes tile_bytes, const CutStyle& style,
            int widest_whole_row) {
  const Room room{tile_bytes, widest_whole_row};
  Tiling tiling{std::move(program), tile_bytes};
  const FusedProgram& fused = *tiling.program;
  tiling.splits = split_nodes(fused, room, style);
  tiling.grids.resize(fused.tensors.size());
  std::vector<bool> has_grid(fused.tensors.size());
  const auto set_grid = [&](TensorId tensor, Shape tile_shape) {
    tiling.grids[tensor] = Grid::of(fused.shape(tensor), tile_shape, tiling.tile_count);
    tiling.tile_count += tiling.grids[tensor].counts.elements();
    tiling.tiled_tensors.push_back(tensor);
    has_grid[tensor] = true;
  };
  const auto set_grid_if_given = [&](TensorId tensor) {
    if (has_grid[tensor]) return;
    if (const auto& fixed = fused.tensors[tensor].tile) return set_grid(tensor, *fixed);
    const Role role = fused.tensors[tensor].role;
    if (role == Role::state) set_grid(tensor, state_tile(fused.shape(tensor), tile_bytes));
    if (role == Role::input) set_grid(tensor, input_tile(fused.shape(tensor), room));
  };

  for (std::size_t index = 0; index < fused.nodes.size(); ++index) {
    const Node& node = fused.nodes[index];
    for (std::size_t operand = 0; operand < node.shapes.size(); ++operand) {
      set_grid_if_given(node.operand(operand));
    }
    if (!fused.has_tasks(node)) continue;

    Split& split = tiling.splits[index];
    if (fused.is_prompt(node)) {
      const Grid& grid = tiling.grids[node.outputs.back()];
      split = {LoopNest::over(grid.whole), Work::of(Box::of(grid.tile))};
    } else {
      for (std::size_t operand = node.inputs.size(); operand < node.shapes.size(); ++operand) {
        set_grid(node.operand(operand), node.op->region(node.shapes, operand, split.first).shape());
      }
    }
    tiling.task_count += split.count(node);
  }
  return tiling;
}

}  // namespace ooc
