#include "graph/ops/convolution.h"

#include <bit>

#include "graph/autodiff.h"

namespace ooc {

// NOLINTNEXTLINE(misc-no-recursion): an operator on planes has no further one.
Convolution::Convolution(Pass pass, ConvolutionGeometry geometry) : pass(pass), geometry(geometry) {
  if (!geometry.planes) return;
  geometry.planes.reset();
  on_planes = std::make_shared<Convolution>(Convolution(pass, geometry));
}

int Convolution::parts_of_group(Shapes shapes) const {
  const auto outputs = static_cast<unsigned>(shapes[y()].c / geometry.groups);
  return 1 << std::countr_zero(outputs);
}

LoopNest Convolution::loops(Shapes shapes) const {
  const Shape image = shapes[pass == Pass::input_gradient ? x() : y()];
  if (geometry.groups > 1)
    return LoopNest::over(image.with_channels(geometry.groups * parts_of_group(shapes)));
  return LoopNest::over(image.with_channels(shapes[y()].c), shapes[x()].c);
}

Box Convolution::region(Shapes shapes, std::size_t operand, const Work& work) const {
  const bool grouped = geometry.groups > 1;
  const int parts = parts_of_group(shapes);
  const Range y_channels =
      work[Axis::c].refined(grouped ? shapes[y()].c / geometry.groups / parts : 1);
  const bool work_is_of_x = pass == Pass::input_gradient;
  const Window planes = geometry.planes.value_or(Window{});
  Box box = Box::of(shapes[operand]);
  if (operand == w()) {
    box.n = y_channels;
    if (!grouped) box.c = work[kDepthLoop];
  } else if (operand == y()) {
    box.n = work[Axis::n];
    box.d = work_is_of_x ? clamp_nonempty(planes.y_over(work[Axis::d]), box.d.end) : work[Axis::d];
    box.h = work_is_of_x ? clamp_nonempty(geometry.rows.y_over(work[Axis::h]), box.h.end)
                         : work[Axis::h];
    box.w = work_is_of_x ? columns_read(geometry.columns.y_over(work[Axis::w]), box.w.end,
                                        work[Axis::w], shapes[x()].w)
                         : work[Axis::w];
    box.c = y_channels;
  } else {
    box.n = work[Axis::n];
    box.d = work_is_of_x ? work[Axis::d] : clamp_nonempty(planes.x_under(work[Axis::d]), box.d.end);
    box.h = work_is_of_x ? work[Axis::h]
                         : clamp_nonempty(geometry.rows.x_under(work[Axis::h]), box.h.end);
    box.w = work_is_of_x ? work[Axis::w]
                         : columns_read(geometry.columns.x_under(work[Axis::w]), box.w.end,
                                        work[Axis::w], shapes[y()].w);
    box.c = grouped ? work[Axis::c].coarsened(parts).refined(shapes[w()].c) : work[kDepthLoop];
  }
  return box;
}

bool Convolution::rereads(Shapes shapes, std::size_t input) const {
  constexpr Bytes kDominance = 8;
  return input != w() &&
         shapes[w()].bytes() >= kDominance * (shapes[x()].bytes() + shapes[y()].bytes());
}

double Convolution::flops(Regions regions) const {
  Shape windows = regions[y()].shape();
  if (pass == Pass::input_gradient) {  // The halo of y serves only a part of each window.
    windows.d = ceil_div(regions[x()].d.size(), geometry.planes.value_or(Window{}).stride);
    windows.h = ceil_div(regions[x()].h.size(), geometry.rows.stride);
    windows.w = std::min(windows.w, ceil_div(regions[x()].w.size(), geometry.columns.stride));
  }
  return 2.0 * static_cast<double>(windows.pixels()) *
         static_cast<double>(regions[w()].shape().elements());
}

void Convolution::differentiate(Backward& backward) const {
  const TensorId gradient = backward.output_gradient();
  const TensorId image = backward.input(0);
  const Convolution weight_gradient(Pass::weight_gradient, geometry);
  if (pass == Pass::forward) {
    backward.give(1, weight_gradient, {image, gradient});
    backward.give(0, Convolution(Pass::input_gradient, geometry), {gradient, backward.input(1)});
  } else {
    backward.give(1, weight_gradient, {gradient, image});
    backward.give(0, Convolution(Pass::forward, geometry), {gradient, backward.input(1)});
  }
}

}  // namespace ooc
