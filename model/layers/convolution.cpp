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

constexpr Bounds kPositiveWindow{1, limits::kWindow};
constexpr Bounds kPaddingBounds{0, limits::kWindow};

struct Attributes {
  ConvolutionGeometry geometry;
  int out_channels = 0;
};

/// Reads all that the two layers share, which leaves out the padding.
Attributes read_attributes(const Builder& layer) {
  const Fields& fields = layer.fields();
  const int out_channels = fields.integer("out_channels", {1, limits::kDimension});
  const auto size = fields.pair("kernel_size", kPositiveWindow);
  const auto stride = fields.pair("stride", kPositiveWindow, {{1, 1}});
  const auto dilation = fields.pair("dilation", kPositiveWindow, {{1, 1}});
  const int groups = fields.integer("groups", {1, limits::kDimension}, 1);
  const int in_channels = layer.image_input().shape.c;
  if (in_channels % groups != 0 || out_channels % groups != 0) {
    fields.fail(
        fmt::format("\"groups\" is {}, but must divide the {} input and {} output channels.",
                    groups, in_channels, out_channels));
  }
  return {{{size[0], stride[0], dilation[0]}, {size[1], stride[1], dilation[1]}, groups},
          out_channels};
}

/// The filter and bias, with PyTorch's initial values, and the nodes that apply them.
Value apply_filter(Builder& layer, const Convolution& op, const Dims& filter, Shape output) {
  const double fan_in = std::accumulate(filter.begin() + 1, filter.end(), 1.0, std::multiplies<>());
  const auto spread = static_cast<float>(1 / std::sqrt(fan_in));
  const TensorId weight = layer.parameter("weight", filter, {.spread = spread});
  Value product = layer.result(op, {layer.input().id, weight}, output);
  if (!layer.fields().flag("bias", true)) return product;
  return layer.result(Add(), {product.id, layer.parameter("bias", {output.c}, {.spread = spread})},
                      output);
}

std::array<Padding, 2> read_padding_or_name(const Fields& fields,
                                            const ConvolutionGeometry& geometry) {
  if (fields.kind("padding") != Fields::Kind::text) return read_padding(fields);
  if (fields.choice("padding", {"valid", "same"}) == 0) return {};
  if (geometry.rows.stride != 1 || geometry.columns.stride != 1) {
    fields.fail(R"("padding": "same" needs a stride of 1. Give the padding as a number.)");
  }
  const auto same = [](const Window& window) {
    return Padding{(window.span() - 1) / 2, window.span() / 2};
  };
  return {same(geometry.rows), same(geometry.columns)};
}

Value build_conv2d(Builder& layer) {
  Attributes attributes = read_attributes(layer);
  ConvolutionGeometry& geometry = attributes.geometry;
  const auto padding = read_padding_or_name(layer.fields(), geometry);
  const auto slide = [&](Window& window, int size, Padding sides) {
    window.padding = sides.before;
    if (size + sides.total() < window.span()) {
      layer.fields().fail(fmt::format(
          "its kernel spans {} pixels, more than its input {} with padding. Add padding or use a "
          "larger input.",
          window.span(), layer.input().describe()));
    }
    return layer.dimension((size + sides.total() - window.span()) / window.stride + 1);
  };
  const Shape x = layer.input().shape;
  const Shape y{x.n, slide(geometry.rows, x.h, padding[0]),
                slide(geometry.columns, x.w, padding[1]), attributes.out_channels};
  return apply_filter(layer, Convolution(Convolution::Pass::forward, geometry),
                      {y.c, x.c / geometry.groups, geometry.rows.size, geometry.columns.size}, y);
}

Value build_conv_transpose2d(Builder& layer) {
  Attributes attributes = read_attributes(layer);
  ConvolutionGeometry& geometry = attributes.geometry;
  const Fields& fields = layer.fields();
  const auto padding = read_padding(fields);
  const auto extra = fields.pair("output_padding", kPaddingBounds, {{0, 0}});
  const auto grow = [&](Window& window, int size, int axis) {
    window.padding = padding[axis].before;
    if (extra[axis] >= std::max(window.stride, window.dilation)) {
      fields.fail("\"output_padding\" must be smaller than the stride or the dilation.");
    }
    const std::int64_t grown = std::int64_t{size - 1} * window.stride +
                               (window.span() - padding[axis].total() + extra[axis]);
    if (grown < 1) {
      fields.fail(fmt::format("its padding leaves nothing of its input {}. Use less padding.",
                              layer.input().describe()));
    }
    return layer.dimension(grown);
  };
  const Shape y = layer.input().shape;
  const Shape x{y.n, grow(geometry.rows, y.h, 0), grow(geometry.columns, y.w, 1),
                attributes.out_channels};
  return apply_filter(layer, Convolution(Convolution::Pass::input_gradient, geometry),
                      {y.c, x.c / geometry.groups, geometry.rows.size, geometry.columns.size}, x);
}

}  // namespace

std::vector<LayerDefinition> convolution_layers() {
  return {
      {"conv2d",
       {"out_channels", "kernel_size", "stride", "padding", "dilation", "groups", "bias"},
       build_conv2d},
      {"conv_transpose2d",
       {"out_channels", "kernel_size", "stride", "padding", "output_padding", "dilation", "groups",
        "bias"},
       build_conv_transpose2d},
  };
}

}  // namespace ooc
