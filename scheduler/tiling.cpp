#include "scheduler/tiling.h"

#include <bit>
#include <functional>
#include <utility>

#include "scheduler/align.h"
#include "scheduler/stages.h"

namespace ooc {
namespace {

int pieces(Range whole, Range step) { return ceil_div(whole.size(), step.size()); }

Range nth(Range whole, Range step, std::int64_t index) {
  return step.shifted(static_cast<int>(index) * step.size()).within(whole);
}

/// By how many bytes the regions of a piece of work exceed the tile size.
using Excess = std::function<Bytes(const Work&)>;

Bytes excess_of(const Box& region, Bytes tile_bytes) {
  return region.bytes() - std::min(region.bytes(), tile_bytes);
}

/// Each run of a tile's bytes in its home is one disk request, which moves at least a page.
constexpr int kShortestRun = kPageBytes / sizeof(float);

void split_channels(Work& piece, const Excess& excess) {
  // Cutting `channels` keeps a filter's tiles contiguous, so it goes first while it is this wide,
  // and for as long as cutting `depth` would leave short runs.
  constexpr int kWideChannels = 32;
  for (Bytes over = excess(piece); over > 0; over = excess(piece)) {
    Work narrower = piece;
    narrower.channels = halved(piece.channels);
    Work shallower = piece;
    shallower.depth = halved(piece.depth);
    const bool narrower_helps = excess(narrower) < over;
    const bool shallower_helps = excess(shallower) < over;
    if (!narrower_helps && !shallower_helps) return;
    const bool wide = piece.channels.size() > kWideChannels || piece.depth.size() <= kShortestRun;
    piece = narrower_helps && (wide || !shallower_helps) ? narrower : shallower;
  }
}

/// How large a piece may be.
struct Room {
  Bytes tile_bytes = 0;
  int widest_whole_row = 0;
};

/// A long, low image is cut into bands of columns, and run from left to right.
bool lies_flat(const Work& whole) {
  constexpr int kAspect = 8;
  return whole.columns.size() / kAspect >= whole.rows.size();
}

/// Halves one axis, down to `least`, until only the unavoidable excess is left.
void thin(Work& piece, Range Work::*axis, int least, const Excess& excess, Bytes unavoidable) {
  while (excess(piece) > unavoidable && (piece.*axis).size() > least)
    piece.*axis = halved(piece.*axis);
}

/// `width` is that of the widest operand.
Work choose_piece(const Work& whole, int width, int widest_whole_row, const Excess& excess) {
  // A thinner band is mostly halo, so the other axis is cut first.
  constexpr int kThinBand = 4;
  const bool is_wide = width > widest_whole_row && whole.columns.size() > kNarrowColumns;
  const int shrinking =
      static_cast<int>(std::bit_floor(static_cast<unsigned>(width / whole.columns.size())));
  const int narrowest = std::max(std::max(widest_whole_row / 64, kNarrowColumns) / shrinking, 1);
  Work piece{
      {0, 1}, {0, 1}, is_wide ? Range{0, narrowest} : whole.columns, whole.channels, whole.depth};
  split_channels(piece, excess);
  const Bytes unavoidable = excess(piece);
  piece = {whole.batch, whole.rows, whole.columns, piece.channels, piece.depth};
  thin(piece, &Work::batch, 1, excess, unavoidable);
  if (is_wide) {
    if (!lies_flat(whole)) thin(piece, &Work::rows, kThinBand, excess, unavoidable);
    thin(piece, &Work::columns, narrowest, excess, unavoidable);
  }
  thin(piece, &Work::rows, 1, excess, unavoidable);
  return piece;
}

/// A transfer moves equally spaced runs. So the tiles of a tensor with a home have long runs of
/// channels, and only one row if both columns and channels are cut.
void suit_home(Work& piece, Shape shape) {
  piece.channels = {0, std::clamp(kShortestRun, piece.channels.size(), shape.c)};
  if (piece.channels.size() < shape.c && piece.columns.size() < shape.w) piece.rows = {0, 1};
}

Split split_node(const Node& node, Room room) {
  const Bytes tile_bytes = room.tile_bytes;
  const Work whole = node.op->work(node.shapes);
  const auto region = [&](std::size_t operand, const Work& work) {
    return node.op->region(node.shapes, operand, work);
  };
  const Bytes lower_bytes = std::bit_floor(tile_bytes);
  const int width = std::ranges::max(node.shapes, {}, &Shape::w).w;
  Work first = choose_piece(whole, width, room.widest_whole_row, [&](Work piece) {
    // A band in the middle has its full halo.
    piece.rows = piece.rows.shifted((whole.rows.size() - piece.rows.size()) / 2);
    piece.columns = piece.columns.shifted((whole.columns.size() - piece.columns.size()) / 2);
    Bytes total = 0;
    for (std::size_t operand = 0; operand < node.shapes.size(); ++operand) {
      Box box = region(operand, piece);
      // Shrinking a flat image reads few of its rows, but each of its tiles has all of them.
      const Box all = Box::of(node.shapes[operand]);
      if (all.w.size() > room.widest_whole_row && whole.columns.size() <= room.widest_whole_row &&
          lies_flat(Work::of(all))) {
        box.h = all.h;
      }
      total += excess_of(box, lower_bytes);
    }
    return total;
  });
  if (tile_bytes == lower_bytes + lower_bytes / 2 && first.columns == whole.columns) {
    const auto thicken = [](Range& step, Range all) {
      step = Range{0, step.end + step.end / 2}.within(all);
    };
    thicken(first.batch, whole.batch);
    thicken(first.rows, whole.rows);
  }

  const Work one_row{{0, 1}, {0, 1}, first.columns, whole.channels, whole.depth};
  Bytes weight_bytes = 0;
  Bytes band_bytes = 0;
  for (std::size_t operand = 0; operand < node.shapes.size(); ++operand) {
    const bool same_for_every_band = region(operand, one_row) == region(operand, whole);
    (same_for_every_band ? weight_bytes : band_bytes) += node.shapes[operand].bytes();
  }
  return {whole, first, weight_bytes > band_bytes};
}

/// Cuts a result so that each of its rereader's tasks finds what it needs in one tile, unless
/// those tasks have bands that overlap.
void cut_for_rereader(Split& split, const Node& reader, std::size_t input, Room room) {
  const Box wanted = reader.op->region(reader.shapes, input, split_node(reader, room).first);
  if (wanted.h == split.whole.rows && wanted.w == split.whole.columns)
    split.first = Work::of(wanted);
}

/// State is cut as a convolution would cut its filter.
Shape state_tile(Shape shape, Bytes tile_bytes) {
  const auto box = [&](const Work& work) {
    return Box{work.channels, {0, shape.h}, {0, shape.w}, work.depth};
  };
  Work piece{.channels = {0, shape.n}, .depth = {0, shape.c}};
  split_channels(piece, [&](const Work& work) { return excess_of(box(work), tile_bytes); });
  return box(piece).shape();
}

Shape input_tile(Shape shape, Room room) {
  const auto box = [&](const Work& work) {
    return Box{work.batch, work.rows, work.columns, work.channels};
  };
  const auto excess = [&](const Work& work) { return excess_of(box(work), room.tile_bytes); };
  Work piece = choose_piece(Work::of(Box::of(shape)), shape.w, room.widest_whole_row, excess);
  suit_home(piece, shape);
  return box(piece).shape();
}

/// Leaves out the updates, which are cut as their state is.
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
    if (!program.has_tasks(node) || program.updates_state(node)) continue;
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

Range halved(Range step) {
  if (step.size() == 1) return step;
  return {0, static_cast<int>(std::bit_floor(static_cast<unsigned>(step.size() - 1)))};
}

Box Grid::overlapping(const Box& region) const {
  return {region.n.coarsened(tile.n), region.h.coarsened(tile.h), region.w.coarsened(tile.w),
          region.c.coarsened(tile.c)};
}

TileId Grid::id(Point position) const {
  const Shape count = counts();
  return static_cast<TileId>(first_tile) +
         ((position.n * count.h + position.h) * count.w + position.w) * count.c + position.c;
}

Box Grid::box(Point position) const {
  const Point origin{position.n * tile.n, position.h * tile.h, position.w * tile.w,
                     position.c * tile.c};
  return Box::of(tile).shifted(origin).within(Box::of(whole));
}

std::int64_t Split::count() const {
  // Saturates, far past any plan that could be kept.
  const double product = static_cast<double>(pieces(whole.batch, first.batch)) *
                         pieces(whole.rows, first.rows) * pieces(whole.columns, first.columns) *
                         pieces(whole.channels, first.channels) * pieces(whole.depth, first.depth);
  return static_cast<std::int64_t>(std::min(product, 0x1p40));
}

Work Split::piece(std::int64_t index) const {
  const int rows = pieces(whole.rows, first.rows);
  const int columns = pieces(whole.columns, first.columns);
  const int depths = pieces(whole.depth, first.depth);
  const std::int64_t per_sample = std::int64_t{rows} * columns;
  const std::int64_t bands = pieces(whole.batch, first.batch) * per_sample;
  const std::int64_t slices = count() / bands;
  const std::int64_t turn = weights_outermost ? index % bands : index / slices;
  const std::int64_t band = last_band_first ? bands - 1 - turn : turn;
  const std::int64_t slice = weights_outermost ? index / bands : index % slices;
  const std::int64_t place = band % per_sample;
  const bool by_columns = lies_flat(whole);
  return {nth(whole.batch, first.batch, band / per_sample),
          nth(whole.rows, first.rows, by_columns ? place % rows : place / columns),
          nth(whole.columns, first.columns, by_columns ? place / rows : place % columns),
          nth(whole.channels, first.channels, slice / depths),
          nth(whole.depth, first.depth, slice % depths)};
}

// Grids nest, so the cut at the largest power of two is a cut of every tensor that a piece reads.
std::vector<Work> Split::samples() const {
  std::vector<Work> works{first};
  for (Range Work::*axis : {&Work::rows, &Work::columns, &Work::channels, &Work::depth}) {
    const int last = pieces(whole.*axis, first.*axis) - 1;
    const auto middle = static_cast<int>(std::bit_floor(static_cast<unsigned>(last)));
    for (const Work& work : std::vector(works)) {
      for (const int index : std::set{std::max(middle - 1, 0), middle}) {
        if (index > 0) works.emplace_back(work).*axis = nth(whole.*axis, first.*axis, index);
      }
    }
  }
  return works;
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
    tiling.grids[tensor] = {fused.shape(tensor), tile_shape, tiling.tile_count};
    tiling.tile_count += tiling.grids[tensor].counts().elements();
    tiling.tiled_tensors.push_back(tensor);
    has_grid[tensor] = true;
  };
  const auto set_grid_if_given = [&](TensorId tensor) {
    if (has_grid[tensor]) return;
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
    if (fused.updates_state(node)) {
      const Grid& grid = tiling.grids[node.outputs.front()];
      split = {Work::of(Box::of(grid.whole)), Work::of(Box::of(grid.tile))};
    } else {
      for (std::size_t operand = node.inputs.size(); operand < node.shapes.size(); ++operand) {
        set_grid(node.operand(operand), node.op->region(node.shapes, operand, split.first).shape());
      }
    }
    tiling.task_count += split.count();
  }
  return tiling;
}

}  // namespace ooc
