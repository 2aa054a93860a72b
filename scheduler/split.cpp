#include "scheduler/split.h"

#include <bit>
#include <set>

#include "base/random.h"

namespace ooc {
namespace {

int pieces(const Split& split, int loop) {
  return ceil_div(split.nest.whole[loop].size(), split.first[loop].size());
}

Range nth(const Split& split, int loop, int index) {
  const Range step = split.first[loop];
  return step.shifted(index * step.size()).within(split.nest.whole[loop]);
}

bool is_slice(Cut cut) { return cut == Cut::slice || cut == Cut::inner_slice; }

/// The pieces along a loop that get a task. The loops of the output have their ranges in `piece`.
Range pieces_with_work(const Split& split, const Node& node, const Work& piece, int loop) {
  if (loop < kDepthLoop || !node.op->traits().sparse) return {0, pieces(split, loop)};
  return node.op->needed(node.shapes, piece, loop).coarsened(split.first[loop].size());
}

/// The loops that are cut, the outermost first.
std::vector<int> order_of_loops(const Split& split) {
  std::vector<int> order;
  for (int loop = 0; loop < kMostLoops; ++loop) {
    if (split.cuts(loop)) order.push_back(loop);
  }
  if (lies_flat(split.nest)) {
    const auto rows = std::ranges::find(order, rows_loop(split.nest));
    const auto columns = std::ranges::find(order, *columns_loop(split.nest));
    if (rows != order.end() && columns != order.end()) std::iter_swap(rows, columns);
  }
  std::stable_partition(order.begin(), order.end(), [&](int loop) {
    return is_slice(split.nest.cuts[loop]) == split.weights_outermost;
  });
  return order;
}

// NOLINTNEXTLINE(misc-no-recursion): one level for each loop.
bool visit_pieces(const Split& split, const Node& node, std::span<const int> loops, Work piece,
                  const std::function<bool(const Work&)>& visit) {
  if (loops.empty()) return visit(piece);
  const int loop = loops.front();
  const Range indices = pieces_with_work(split, node, piece, loop);
  const bool backwards = split.last_band_first && !is_slice(split.nest.cuts[loop]);
  for (int turn = 0; turn < indices.size(); ++turn) {
    piece[loop] = nth(split, loop, backwards ? indices.end - 1 - turn : indices.begin + turn);
    if (!visit_pieces(split, node, loops.subspan(1), piece, visit)) return false;
  }
  return true;
}

}  // namespace

Range halved(Range step) {
  if (step.size() == 1) return step;
  return {0, static_cast<int>(std::bit_floor(static_cast<unsigned>(step.size() - 1)))};
}

int rows_loop(const LoopNest& nest) {
  int loop = kMostLoops - 1;
  while (loop > 0 && nest.cuts[loop] != Cut::band) --loop;
  return loop;
}

std::optional<int> columns_loop(const LoopNest& nest) {
  const auto* const found = std::ranges::find(nest.cuts, Cut::across);
  return found == nest.cuts.end() ? std::nullopt : std::optional<int>(found - nest.cuts.begin());
}

bool lies_flat(const LoopNest& nest) {
  constexpr int kAspect = 8;
  const std::optional<int> columns = columns_loop(nest);
  return columns && nest.whole[*columns].size() / kAspect >= nest.whole[rows_loop(nest)].size();
}

std::int64_t Split::count(const Node& node) const {
  const int trials = node.op->traits().sparse ? 64 : 1;
  double total = 0;
  for (int trial = 0; trial < trials; ++trial) {
    Work piece = nest.whole;
    double product = 1;
    for (int loop = 0; loop < kMostLoops; ++loop) {
      if (!cuts(loop)) continue;
      const int count = pieces_with_work(*this, node, piece, loop).size();
      product *= count;
      if (loop < kDepthLoop)
        piece[loop] = nth(*this, loop, static_cast<int>(Random(trial).bits(loop) % count));
    }
    total += product;
  }
  return static_cast<std::int64_t>(std::min(total / trials, 0x1p40));  // Far past any plan.
}

bool Split::for_each_piece(const Node& node, const std::function<bool(const Work&)>& visit) const {
  return visit_pieces(*this, node, order_of_loops(*this), nest.whole, visit);
}

// Grids nest, so the cut at the largest power of two is a cut of every tensor that a piece reads.
std::vector<Work> Split::samples() const {
  std::vector<Work> works{first};
  for (int loop = Axis::v; loop < kMostLoops; ++loop) {
    const auto middle =
        static_cast<int>(std::bit_floor(static_cast<unsigned>(pieces(*this, loop) - 1)));
    for (const Work& work : std::vector(works)) {
      for (const int index : std::set{std::max(middle - 1, 0), middle}) {
        if (index > 0) works.emplace_back(work)[loop] = nth(*this, loop, index);
      }
    }
  }
  return works;
}

}  // namespace ooc
