#include "graph/parts.h"

#include "graph/ops/arithmetic.h"
#include "ooc/error.h"

namespace ooc {

Place Place::part(const Box& inner) const {
  if (inner.within(box) != inner) throw InternalError("a region lies outside its buffer");
  Place result{inner, location};
  result.location.offset += location.strides.distance(box, inner) * element_bytes(box.type);
  return result;
}

Place Place::following(const Box& block, std::initializer_list<int> axes) const {
  Box inner = box;
  for (const int axis : axes) {
    if (box[axis].size() > 1) inner[axis] = block[axis];
  }
  return part(inner);
}

void Parts::fill_with_zeros(const Place& place) {
  static const Fill zeros(0);
  overwrite(zeros, {place});
}

Shape shrunk_to_fit(Shape block, Bytes room, std::initializer_list<Shrinking> order) {
  for (const auto [axis, least] : order) {
    while (block.bytes() > room && block[axis] > least)
      block[axis] = std::max(ceil_div(block[axis], 2), least);
  }
  return block;
}

void for_each_block(const Box& whole, const Shape& block,
                    const std::function<void(const Box&)>& visit) {
  Shape counts;
  for (int axis = 0; axis < kAxes; ++axis) counts[axis] = ceil_div(whole[axis].size(), block[axis]);
  for_each_position(Box::of(counts), [&](Point corner) {
    for (int axis = 0; axis < kAxes; ++axis)
      corner[axis] = whole[axis].begin + corner[axis] * block[axis];
    visit(Box::of(block).shifted(corner).within(whole));
  });
}

}  // namespace ooc
