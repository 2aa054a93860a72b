#include <fmt/format.h>

#include <cmath>
#include <functional>
#include <numeric>

#include "base/limits.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/convolution.h"
#include "model/layers/padding.h"
#include "model/layers/registry.h"

namespace ooc {
namespace {

/// A layer under way. Its vectors have an entry for each of the `axes`.
struct Filtering {
  Arrangement axes;
  std::vector<Window> windows;
  int groups = 1;
  Shape result;
};

/// Reads all that the two kinds of layer share, which leaves out the padding and the result's size.
Filtering read_filtering(const Builder& layer, std::size_t count) {
  const Fields& fields = layer.fields();
  const int out_channels = fields.integer("out_channels", {1, limits::kDimension});
  std::vector<Window> windows = read_windows(fields, count, false);
  const int groups = fields.integer("groups", {1, limits::kDimension}, 1);
  const Arrangement axes = layer.spatial_axes(count);
  const Shape input = layer.input().shape;
  if (input.c % groups != 0 || out_channels % groups != 0) {
    fields.fail(
        fmt::format("\"groups\" is {}, but must divide the {} input and {} output channels.",
                    groups, input.c, out_channels));
  }
  return {axes, std::move(windows), groups, input.with_channels(out_channels)};
}

/// The filter and bias, with PyTorch's initial values, and the nodes that apply them.
Value apply_filter(Builder& layer, Convolution::Pass pass, const Filtering& filtering) {
  const Shape& output = filtering.result;
  const auto [x, y] = pass == Convolution::Pass::forward
                          ? std::pair(layer.input().shape.c, output.c)
                          : std::pair(output.c, layer.input().shape.c);
  Dims filter{y, x / filtering.groups};
  ConvolutionGeometry geometry{.groups = filtering.groups};
  for (std::size_t index = 0; const int axis : filtering.axes) {
    const Window& window = filtering.windows[index++];
    filter.push_back(window.size);
    (axis == Axis::d   ? geometry.planes.emplace()
     : axis == Axis::h ? geometry.rows
                       : geometry.columns) = window;
  }
  const double fan_in = std::accumulate(filter.begin() + 1, filter.end(), 1.0, std::multiplies<>());
  const auto spread = static_cast<float>(1 / std::sqrt(fan_in));
  const TensorId weight = layer.parameter("weight", filter, {.spread = spread});
  Value product = layer.result(Convolution(pass, geometry), {layer.input().id, weight}, output);
  if (!layer.fields().flag("bias", true)) return product;
  return layer.result(Add(), {product.id, layer.parameter("bias", {output.c}, {.spread = spread})},
                      output);
}

std::vector<Padding> read_padding_or_name(const Fields& fields, std::span<const Window> windows) {
  if (fields.kind("padding") != Fields::Kind::text) return read_padding(fields, windows.size());
  std::vector<Padding> padding(windows.size());
  if (fields.choice("padding", {"valid", "same"}) == 0) return padding;
  std::ranges::transform(windows, padding.begin(), [&](const Window& window) {
    if (window.stride != 1)
      fields.fail(R"("padding": "same" needs a stride of 1. Give the padding as a number.)");
    return Padding{(window.span() - 1) / 2, window.span() / 2};
  });
  return padding;
}

Value build_convolution(Builder& layer, std::size_t count) {
  Filtering filtering = read_filtering(layer, count);
  const auto padding = read_padding_or_name(layer.fields(), filtering.windows);
  for (std::size_t index = 0; index < count; ++index) {
    Window& window = filtering.windows[index];
    int& size = filtering.result[filtering.axes[index]];
    window.padding = padding[index].before;
    if (size + padding[index].total() < window.span()) {
      layer.fields().fail(fmt::format(
          "its kernel spans {} pixels, more than its input {} with padding. Add padding or use a "
          "larger input.",
          window.span(), layer.input().describe()));
    }
    size = layer.dimension((size + padding[index].total() - window.span()) / window.stride + 1);
  }
  return apply_filter(layer, Convolution::Pass::forward, filtering);
}

Value build_transposed_convolution(Builder& layer, std::size_t count) {
  Filtering filtering = read_filtering(layer, count);
  const Fields& fields = layer.fields();
  const auto padding = read_padding(fields, count);
  const auto extra = fields.sizes("output_padding", count, {0, limits::kWindow}, 0);
  for (std::size_t index = 0; index < count; ++index) {
    Window& window = filtering.windows[index];
    int& size = filtering.result[filtering.axes[index]];
    window.padding = padding[index].before;
    if (extra[index] >= std::max(window.stride, window.dilation)) {
      fields.fail("\"output_padding\" must be smaller than the stride or the dilation.");
    }
    const std::int64_t grown = std::int64_t{size - 1} * window.stride +
                               (window.span() - padding[index].total() + extra[index]);
    if (grown < 1) {
      fields.fail(fmt::format("its padding leaves nothing of its input {}. Use less padding.",
                              layer.input().describe()));
    }
    size = layer.dimension(grown);
  }
  return apply_filter(layer, Convolution::Pass::input_gradient, filtering);
}

}  // namespace

std::vector<LayerDefinition> convolution_layers() {
  std::vector<LayerDefinition> layers;
  for (const std::size_t count : {2, 1, 3}) {
    layers.push_back(
        {fmt::format("conv{}d", count),
         {"out_channels", "kernel_size", "stride", "padding", "dilation", "groups", "bias"},
         [count](Builder& layer) { return build_convolution(layer, count); }});
    layers.push_back(
        {fmt::format("conv_transpose{}d", count),
         {"out_channels", "kernel_size", "stride", "padding", "output_padding", "dilation",
          "groups", "bias"},
         [count](Builder& layer) { return build_transposed_convolution(layer, count); }});
  }
  return layers;
}

}  // namespace ooc
