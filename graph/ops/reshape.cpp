#include "graph/ops/reshape.h"

#include <utility>

#include "graph/autodiff.h"

namespace ooc {
namespace {

using Side = Factor::Place Factor::*;

/// The first axis from `axis` on that is longer than 1, or kAxes.
int next_long_axis(const Shape& shape, int axis) {
  while (axis < kAxes && shape[axis] == 1) ++axis;
  return axis;
}

/// Adds to `boxes` the parts of `box` whose position along an axis lies in `range`. `order` lists
/// the factors of that axis, the outermost first.
// NOLINTNEXTLINE(misc-no-recursion): one level for each factor.
void add_parts_within(std::span<const Factor> factors, Side side, std::span<const int> order,
                      Range range, FactorBox box, std::vector<FactorBox>& boxes) {
  const int factor = order.front();
  const int step = (factors[factor].*side).step;
  const Range indices = box[factor].within(range.coarsened(step));
  const Range covered = Range{ceil_div(range.begin, step), range.end / step}.within(indices);
  if (covered.size() > 0) boxes.emplace_back(box)[factor] = covered;
  const auto add_end = [&](int index) {  // NOLINT(misc-no-recursion)
    if (covered.contains(index)) return;
    box[factor] = {index, index + 1};
    add_parts_within(factors, side, order.subspan(1),
                     range.shifted(-index * step).within({0, step}), box, boxes);
  };
  if (indices.size() > 0) add_end(indices.begin);
  if (indices.size() > 1) add_end(indices.end - 1);
}

std::vector<FactorBox> parts_within(std::span<const Factor> factors, Side side, const Box& region,
                                    std::vector<FactorBox> boxes) {
  for (int axis = 0; axis < kAxes; ++axis) {
    std::vector<int> order;
    for (int index = 0; index < std::ssize(factors); ++index) {
      if ((factors[index].*side).axis == axis) order.push_back(index);
    }
    if (order.empty()) continue;
    std::ranges::sort(order, std::greater(), [&](int i) { return (factors[i].*side).step; });
    for (FactorBox& box : std::exchange(boxes, {}))
      add_parts_within(factors, side, order, region[axis], std::move(box), boxes);
  }
  return boxes;
}

std::vector<FactorBox> all_elements(std::span<const Factor> factors) {
  FactorBox box;
  for (const Factor& factor : factors) box.push_back({0, factor.size});
  return {box};
}

}  // namespace

Reshape::Reshape(std::vector<Factor> all_factors, Shape x, Shape y)
    : factors(std::move(all_factors)) {
  const auto keeps = [&](int from, int to) {
    return std::ranges::any_of(factors, [&](const Factor& factor) {
      return factor.x.axis == from && factor.y.axis == to && factor.size == x[from] &&
             factor.size == y[to];
    });
  };
  // Tiles are bands along the outer axes. If those change places, one of y meets many of x.
  int from = next_long_axis(x, 0);
  for (int to = next_long_axis(y, 0); keeps(from, to); to = next_long_axis(y, to + 1)) {
    loop_of_x_[from] = to;
    from = next_long_axis(x, from + 1);
  }
  if (keeps(Axis::c, Axis::c)) loop_of_x_[Axis::c] = Axis::c;
  int loop = kDepthLoop;
  // In the order in which x itself is cut. Rows are cut only where they are very long.
  constexpr int kLongRow = 2048;
  const int first = x.w > kLongRow ? Axis::w : Axis::c;
  for (const int axis : std::array<int, 6>{Axis::n, Axis::v, Axis::d, Axis::h, first, Axis::c}) {
    if (x[axis] > 1 && loop_of_x_[axis] == kNoLoop && loop < kMostLoops) loop_of_x_[axis] = loop++;
  }
}

LoopNest Reshape::loops(Shapes shapes) const {
  LoopNest nest = Op::loops(shapes);
  for (int axis = 0; axis < kAxes; ++axis) {
    if (loop_of_x_[axis] != kNoLoop) nest.whole[loop_of_x_[axis]] = {0, shapes[0][axis]};
  }
  return nest;
}

Box Reshape::region(Shapes shapes, std::size_t operand, const Work& work) const {
  if (operand > 0) return Op::region(shapes, operand, work);
  Box box = Box::of(shapes[0]);
  for (int axis = 0; axis < kAxes; ++axis) {
    if (loop_of_x_[axis] != kNoLoop) box[axis] = work[loop_of_x_[axis]];
  }
  return box;
}

Range Reshape::needed(Shapes shapes, const Work& work, int loop) const {
  const auto axis = std::ranges::find(loop_of_x_, loop) - loop_of_x_.begin();
  Range hull{work[loop].end, 0};
  for (const FactorBox& box :
       parts_within(factors, &Factor::y, region(shapes, 1, work), all_elements(factors))) {
    Range positions{0, 1};
    for (std::size_t index = 0; index < factors.size(); ++index) {
      if (factors[index].x.axis != axis) continue;
      positions.begin += box[index].begin * factors[index].x.step;
      positions.end += (box[index].end - 1) * factors[index].x.step;
    }
    hull = {std::min(hull.begin, positions.begin), std::max(hull.end, positions.end)};
  }
  return hull;
}

std::vector<FactorBox> Reshape::shared(const Box& x, const Box& y) const {
  return parts_within(factors, &Factor::x, x,
                      parts_within(factors, &Factor::y, y, all_elements(factors)));
}

void Reshape::differentiate(Backward& backward) const {
  std::vector<Factor> inverse = factors;
  for (Factor& factor : inverse) std::swap(factor.x, factor.y);
  backward.give(0, Reshape(inverse, backward.output_shape(), backward.input_shape(0)),
                {backward.output_gradient()});
}

}  // namespace ooc
