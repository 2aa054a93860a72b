#include "doctor/wide_bands.h"

#include "base/random.h"
#include "graph/ops/convolution.h"

namespace ooc::doctor {
namespace {

/// Enough for nearly every algorithm at these sizes.
constexpr Bytes kBandScratchBytes = 24 * kMiB;
constexpr Bytes kBandOperandBytes = 3 * kMiB;

struct WideLayer {
  Window window;
  Shape x, y;
};

constexpr std::array kWideLayers{WideLayer{{3, 1, 1, 1}, {1, 12, 16, 256}, {1, 12, 16, 256}},
                                 WideLayer{{2, 2}, {1, 8, 12, 256}, {1, 4, 6, 288}},
                                 WideLayer{{}, {1, 12, 16, 512}, {1, 12, 16, 320}}};

void launch_band(Device& referee, std::byte* arena, const Convolution& op, const WideLayer& layer,
                 bool at_bottom, Layout layout) {
  std::array<Shape, 3> shapes;
  shapes[op.x()] = layer.x;
  shapes[op.y()] = layer.y;
  shapes[op.w()] = {layer.y.c, layer.window.size, layer.window.size, layer.x.c};
  Work work = op.loops(shapes).whole;
  (at_bottom ? work[Axis::h].begin : work[Axis::h].end) = work[Axis::h].end / 2;
  Call call{&op, shapes.size(), {}, at_bottom, arena, kBandScratchBytes};
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    auto* const data = reinterpret_cast<float*>(arena + kBandScratchBytes + i * kBandOperandBytes);
    call.operands[i] = View::dense(data, op.region(shapes, i, work), layout);
    const Random random(i);
    for (std::int64_t k = 0; k < call.operands[i].shape().elements(); ++k) {
      data[k] = 2 * random.uniform(k) - 1;
    }
  }
  referee.launch(call);
}

}  // namespace

void launch_wide_bands(Device& referee, std::array<Layout, 2> layouts) {
  using Pass = Convolution::Pass;
  const Arenas arenas = referee.reserve(kBandScratchBytes + 3 * kBandOperandBytes, kPageBytes);
  for (const WideLayer& layer : kWideLayers) {
    for (const Pass pass : {Pass::forward, Pass::input_gradient, Pass::weight_gradient}) {
      const Convolution op(pass, {layer.window, layer.window});
      launch_band(referee, arenas.device, op, layer, false, layouts.front());
      launch_band(referee, arenas.device, op, layer, true, layouts.back());
    }
  }
}

}  // namespace ooc::doctor
