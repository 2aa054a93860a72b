// Convolutions, matrix products and pools.
#include <fmt/format.h>

#include <algorithm>

#include "base/limits.h"
#include "base/text.h"
#include "formats/onnx/layout.h"
#include "formats/onnx/operators.h"

namespace ooc::onnx_import {
namespace {

/// A window along one axis.
struct Slide {
  std::int64_t size = 1;  ///< Of the input.
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t before = 0;
  std::int64_t after = 0;

  [[nodiscard]] std::int64_t span() const { return (kernel - 1) * dilation + 1; }
  void share_padding(std::int64_t total, bool has_more_after) {
    const std::int64_t half = total >> 1;  // Rounds down, for a negative total too.
    before = has_more_after ? half : total - half;
    after = total - before;
  }
  [[nodiscard]] std::int64_t windows(bool rounds_up) const {
    const std::int64_t room = size + before + after - span() + (rounds_up ? stride - 1 : 0);
    if (room < 0) return 0;
    const std::int64_t last = room / stride;
    return rounds_up && last * stride - before >= size ? last : last + 1;
  }
};

/// Two or three. A signal of one axis is an image with a single column.
using Slides = std::vector<Slide>;

Dims window_sizes(Translation& node, const std::string& name, std::size_t count,
                  std::int64_t least) {
  Dims sizes = node.integers(name).value_or(Dims(count, least));
  const auto fits = [&](std::int64_t size) { return size >= least && size <= limits::kWindow; };
  if (sizes.size() != count || !std::ranges::all_of(sizes, fits)) {
    node.refuse(fmt::format(R"("{}" other than {} numbers from {} to {})", name, count, least,
                            limits::kWindow));
  }
  return sizes;
}

std::size_t spatial_axes(Translation& node) {
  const auto rank = node.is<Traced>(0) ? std::ssize(node.dims_of(0)) - 1 : node.data(0).rank();
  if (rank < 2 || rank > (node.is<Traced>(0) ? 4 : 3))
    node.refuse("this node on anything but [N, C, L], [N, C, H, W] and [N, C, D, H, W]");
  return rank - 1;
}

Slides read_slides(Translation& node, const Dims& kernel) {
  const std::size_t axes = kernel.size();
  const Dims strides = window_sizes(node, "strides", axes, 1);
  const Dims dilations = window_sizes(node, "dilations", axes, 1);
  const Dims pads = window_sizes(node, "pads", 2 * axes, 0);
  const std::string automatic = node.text("auto_pad", "NOTSET");
  Slides slides(std::max<std::size_t>(axes, 2));
  for (std::size_t axis = 0; axis < axes; ++axis) {
    Slide& slide = slides.at(axis) = {node.dims_of(0)[axis + 2], kernel[axis], strides[axis],
                                      dilations[axis],           pads[axis],   pads[axis + axes]};
    if (!automatic.starts_with("SAME")) continue;
    const std::int64_t reach =
        (ceil_div(slide.size, slide.stride) - 1) * slide.stride + slide.span();
    slide.share_padding(std::max<std::int64_t>(reach - slide.size, 0), automatic == "SAME_UPPER");
  }
  return slides;
}

FieldValues settings_of(const Slides& slides) {
  Dims kernel;
  Dims stride;
  Dims padding;
  Dims dilation;
  for (const Slide& slide : slides) {
    kernel.push_back(slide.kernel);
    stride.push_back(slide.stride);
    padding.insert(padding.begin(), {slide.before, slide.after});
    dilation.push_back(slide.dilation);
  }
  return {
      {"kernel_size", kernel}, {"stride", stride}, {"padding", padding}, {"dilation", dilation}};
}

Dims count_windows(const Slides& slides, bool rounds_up) {
  Dims counts(slides.size());
  std::ranges::transform(slides, counts.begin(),
                         [&](const Slide& slide) { return slide.windows(rounds_up); });
  return counts;
}

/// A layer with a window, and the channels and sizes that it gives.
struct WindowLayer {
  WindowLayer(std::string_view kind, FieldValues settings, std::int64_t channels, Dims sizes)
      : op(fmt::format("{}{}d", kind, sizes.size())),
        settings(std::move(settings)),
        result(std::move(sizes)) {
    result.insert(result.begin(), channels);
  }

  std::string op;
  FieldValues settings;
  Dims result;
};

/// A signal of one axis keeps its one axis.
Dims result_dims(Translation& node, const WindowLayer& layer) {
  return {layer.result.begin(), layer.result.begin() + node.data(0).rank()};
}

/// Exporters write zeros where a layer has no bias.
bool has_bias(Translation& node, std::size_t index) {
  if (!node.has_input(index)) return false;
  const Constant& bias = node.constant(index);
  return bias.stored || !bias.sources.empty() || !bias.elements.is_uniform() ||
         bias.elements[0] != 0;
}

Data filtered(Translation& node, const std::string& op, const Data& x, const Dims& dims,
              FieldValues settings, const Constant& filter, const Constant* bias) {
  std::map<std::string, GivenWeight> given{{"weight", node.weight(filter)}};
  if (bias != nullptr) given["bias"] = node.weight(*bias);
  settings.emplace_back("bias", bias != nullptr);
  Data y = node.add(op, {held(node, x)}, dims, std::move(settings), std::move(given));
  if (bias == nullptr && y.stage == Data::Stage::learned) y.stage = Data::Stage::product;
  return y;
}

[[noreturn]] void refuse_misfit(Translation& node) {
  const Dims input = node.dims_of(0);
  node.fail(fmt::format("its weight {} does not fit its input {}. Check the input's shape.",
                        describe_dims(node.dims_of(1)),
                        describe_dims(std::span(input).subspan(1))));
}

/// Fills in the padding that a wanted size implies. Returns the rows or columns that are added
/// last.
std::int64_t fit_growth(Slide& slide, std::int64_t extra, std::optional<std::int64_t> wanted,
                        bool has_more_after) {
  if (!wanted) return extra;
  slide.share_padding((slide.size - 1) * slide.stride + slide.span() + extra - *wanted,
                      has_more_after);
  const std::int64_t missing = std::max<std::int64_t>(-slide.after, 0);
  slide.after += missing;
  return extra + missing;
}

/// Returns the result's sizes, and sets the padding that gives them.
Dims grow(Translation& node, Slides& slides, FieldValues& settings) {
  const std::size_t axes = spatial_axes(node);
  Dims extra = window_sizes(node, "output_padding", axes, 0);
  extra.resize(slides.size());
  const std::optional<Dims> shape = node.integers("output_shape");
  const std::string automatic = node.text("auto_pad", "NOTSET");
  Dims sizes(slides.size(), 1);
  for (std::size_t axis = 0; axis < axes; ++axis) {
    Slide& slide = slides.at(axis);
    std::optional<std::int64_t> wanted;
    if (automatic.starts_with("SAME")) wanted = slide.size * slide.stride;
    if (shape && shape->size() >= axes) wanted = (*shape)[shape->size() - axes + axis];
    const bool has_more_after = automatic == "SAME_UPPER";
    extra[axis] = fit_growth(slide, extra[axis], wanted, has_more_after);
    if (slide.before < 0 && slide.after == 0) {  // Readers agree to add what is missing at the end.
      extra[axis] -= std::exchange(slide.before, 0);
    }
    sizes.at(axis) =
        (slide.size - 1) * slide.stride + slide.span() + extra[axis] - slide.before - slide.after;
  }
  settings = settings_of(slides);
  settings.emplace_back("output_padding", extra);
  return sizes;
}

WindowLayer read_convolution(Translation& node) {
  const Dims filter = node.dims_of(1);
  const std::int64_t groups =
      std::clamp<std::int64_t>(node.integer("group", 1), 1, limits::kDimension);
  if (filter.size() != spatial_axes(node) + 2 || product_of(filter) == 0 ||
      std::ranges::max(filter) > limits::kDimension) {
    refuse_misfit(node);
  }
  const bool grows = node.op() == "ConvTranspose";
  if (node.dims_of(0)[1] != (grows ? filter[0] : filter[1] * groups)) refuse_misfit(node);
  const std::int64_t channels = grows ? filter[1] * groups : filter[0];
  Slides slides = read_slides(node, {filter.begin() + 2, filter.end()});
  FieldValues settings = settings_of(slides);
  const auto sizes = grows ? grow(node, slides, settings) : count_windows(slides, false);
  settings.insert(settings.end(), {{"out_channels", channels}, {"groups", groups}});
  return {grows ? "conv_transpose" : "conv", settings, channels, sizes};
}

void import_convolution(Translation& node) {
  const Data& x = node.data(0);
  const Constant& filter = node.constant(1);
  const WindowLayer layer = read_convolution(node);
  node.give(filtered(node, layer.op, x, result_dims(node, layer), layer.settings, filter,
                     has_bias(node, 2) ? &node.constant(2) : nullptr));
}

/// Multiplies the last axis by a matrix, which is used as it is stored.
Data multiplied(Translation& node, Constant matrix, bool has_outputs_first, const Constant* bias) {
  const Data& x = node.samples(0);
  if (matrix.dims.size() != 2 || node.dims_of(0).size() < 2)
    node.refuse("a product of anything but data and a matrix of weights");
  if (matrix.is_transposed) {
    matrix = transposed(node, matrix, {1, 0});
    has_outputs_first = !has_outputs_first;
  }
  if (matrix.dims[has_outputs_first ? 1 : 0] != x.dims().back()) refuse_misfit(node);
  const std::int64_t outputs = matrix.dims[has_outputs_first ? 0 : 1];
  if (x.rank() == 1) {
    return filtered(node, "linear", x, {outputs},
                    {{"out_features", outputs}, {"transposed", !has_outputs_first}}, matrix, bias);
  }
  const Axes order = cheapest_order(x, x.rank() - 1);
  Dims dims = permuted(x.dims(), order);
  dims.front() = outputs;
  return restored(
      node,
      filtered(node, has_outputs_first ? "conv2d" : "conv_transpose2d", transposed(node, x, order),
               dims, {{"out_channels", outputs}, {"kernel_size", 1}}, matrix, bias),
      order);
}

Data general_product(Translation& node) {
  if (node.flag("transA")) node.refuse("a transpose that moves the batch axis");
  const Constant& matrix = node.constant(1);
  const bool has_outputs_first = node.flag("transB");
  const double alpha = node.number("alpha", 1);
  const double beta = node.number("beta", 1);
  if (!has_bias(node, 2))
    return scaled(node, multiplied(node, matrix, has_outputs_first, nullptr), alpha);
  const Constant& bias = node.constant(2);
  const bool is_plain = alpha == 1 && beta == 1 && matrix.dims.size() == 2 && !bias.dims.empty() &&
                        bias.count() == bias.dims.back() &&
                        bias.count() == matrix.dims[has_outputs_first ? 0 : 1];
  if (!is_plain && node.is<Rows>(0)) node.refuse_moved_batch();
  const Data product = multiplied(node, matrix, has_outputs_first, is_plain ? &bias : nullptr);
  if (is_plain || beta == 0) return scaled(node, product, alpha);
  return scaled(node, combined_with_weight(node, "add", scaled(node, product, alpha / beta), bias),
                beta);
}

/// MatMul is a Gemm with no attributes.
void import_product(Translation& node) {
  const Data y = general_product(node);
  node.is<Rows>(0) ? node.give(Rows{y}) : node.give(y);
}

WindowLayer read_pool(Translation& node) {
  const Slides slides =
      read_slides(node, window_sizes(node, "kernel_shape", spatial_axes(node), 1));
  const bool rounds_up = node.flag("ceil_mode") && node.text("auto_pad", "NOTSET") == "NOTSET";
  const bool averages = node.op() == "AveragePool";
  FieldValues settings = settings_of(slides);
  if (averages) {
    if (std::ranges::max(slides, {}, &Slide::dilation).dilation != 1)
      node.refuse("an average over a dilated window");
    settings.back() = {"count_include_pad", node.flag("count_include_pad")};
  }
  settings.emplace_back("ceil_mode", rounds_up);
  return {averages ? "avg_pool" : "max_pool", settings, node.dims_of(0)[1],
          count_windows(slides, rounds_up)};
}

void import_pool(Translation& node) {
  const Data& x = node.data(0);
  const WindowLayer layer = read_pool(node);
  node.give(node.add(layer.op, {held(node, x)}, result_dims(node, layer), layer.settings));
}

}  // namespace

FieldValues settings_of_window(Translation& node) {
  WindowLayer layer = node.op().starts_with("Conv") ? read_convolution(node) : read_pool(node);
  layer.settings.emplace_back("op", layer.op);
  return layer.settings;
}

std::vector<Operator> filter_operators() {
  return {{"AveragePool", import_pool},
          {"Conv", import_convolution},
          {"ConvTranspose", import_convolution},
          {"Gemm", import_product},
          {"MatMul", import_product},
          {"MaxPool", import_pool}};
}

}  // namespace ooc::onnx_import
