// A reshape is a few strided copies, so no thread ever divides to find an element.
#pragma once

#include "graph/ops/reshape.h"
#include "kernels/functors/arithmetic.h"

namespace ooc::kernels {

struct CopyLoop {
  int size = 1;
  std::int64_t from = 0;  ///< Strides.
  std::int64_t to = 0;
};

/// A launch takes six loops. The shortest of any others run here.
template <class Launcher>
// NOLINTNEXTLINE(misc-no-recursion): one level for each loop past the sixth.
void copy_strided(Launcher& launcher, std::span<const CopyLoop> loops, ElementType type,
                  std::byte* from, std::byte* to) {
  if (loops.size() > kAxes) {
    const CopyLoop& last = loops.back();
    for (Bytes index = 0; index < static_cast<Bytes>(last.size); ++index) {
      copy_strided(launcher, loops.first(loops.size() - 1), type,
                   from + index * last.from * element_bytes(type),
                   to + index * last.to * element_bytes(type));
    }
    return;
  }
  Shape shape{.type = type};
  Strides from_strides;
  Strides to_strides;
  for (int axis = 0; axis < std::ssize(loops); ++axis) {
    shape[axis] = loops[axis].size;
    from_strides[axis] = loops[axis].from;
    to_strides[axis] = loops[axis].to;
  }
  copy_or_convert(launcher, {reinterpret_cast<float*>(from), Box::of(shape), from_strides},
                  {reinterpret_cast<float*>(to), Box::of(shape), to_strides});
}

template <class Launcher>
void run(Launcher& launcher, const Reshape& op, const Call& call) {
  const View& x = call.operands[0];
  const View& y = call.output();
  for (const FactorBox& box : op.shared(x.box(), y.box())) {
    Point from;
    Point to;
    std::vector<CopyLoop> loops;
    for (std::size_t index = 0; index < box.size(); ++index) {
      const Factor& factor = op.factors[index];
      from[factor.x.axis] += box[index].begin * factor.x.step;
      to[factor.y.axis] += box[index].begin * factor.y.step;
      loops.push_back({box[index].size(), x.strides()[factor.x.axis] * factor.x.step,
                       y.strides()[factor.y.axis] * factor.y.step});
    }
    std::ranges::sort(loops, std::greater(), &CopyLoop::size);
    copy_strided(launcher, loops, x.box().type, x.address(from), y.address(to));
  }
}

using ReshapeKernels = OpList<Reshape>;

}  // namespace ooc::kernels
