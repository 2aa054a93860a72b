#include <fmt/format.h>

#include <functional>
#include <numeric>

#include "base/limits.h"
#include "base/text.h"
#include "graph/ops/pixel_shuffle.h"
#include "model/layers/registry.h"
#include "model/rearranging.h"

namespace ooc {
namespace {

std::int64_t sample_elements(const Value& x) { return x.shape.elements() / x.shape.n; }

Value build_flatten(Builder& layer) {
  return reshaped(layer, layer.input(), {layer.dimension(sample_elements(layer.input()))});
}

Dims read_new_shape(const Builder& layer) {
  const Fields& fields = layer.fields();
  const std::vector<int> sizes = fields.integers("shape", {-1, limits::kDimension});
  if (sizes.empty() || sizes.size() > kMostRank || std::ranges::count(sizes, 0) > 0 ||
      std::ranges::count(sizes, -1) > 1) {
    fields.fail(fmt::format(
        R"("shape" must be 1 to {} sizes without the batch, such as [C, H, W] or [F]. One size may be -1.)",
        kMostRank));
  }
  std::int64_t rest = sample_elements(layer.input());
  for (const int size : sizes) rest = rest % size == 0 ? rest / std::abs(size) : 0;
  Dims dims(sizes.begin(), sizes.end());
  if (rest == 0 || (rest > 1 && std::ranges::count(sizes, -1) == 0)) {
    fields.fail(fmt::format("its input {} has {} values, which do not make {}. Correct \"shape\".",
                            layer.input().describe(), sample_elements(layer.input()),
                            describe_dims(dims)));
  }
  std::ranges::replace(dims, -1, layer.dimension(rest));
  return dims;
}

Value build_reshape(Builder& layer) {
  return reshaped(layer, layer.input(), read_new_shape(layer));
}

/// The axes are counted without the batch, unless it is listed too, as in PyTorch.
std::vector<int> read_order(const Fields& fields, std::size_t rank) {
  const auto count = static_cast<int>(rank);
  std::vector<int> order = fields.integers("dims", {-kAxes - 1, kAxes});
  const bool has_batch = order.size() == rank + 1 && order.front() == 0;
  if (has_batch) order.erase(order.begin());
  for (int& axis : order) axis += axis < 0 ? count : -static_cast<int>(has_batch);
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::ranges::is_permutation(order, axes)) {
    fields.fail(fmt::format(
        R"("dims" must list each of the {} axes of {} once, counted from 0. The batch cannot move.)",
        rank, fields.has("view") ? R"("view")" : "a sample"));
  }
  return order;
}

Value build_permute(Builder& layer) {
  const Fields& fields = layer.fields();
  const Value& x = layer.input();
  if (!fields.has("view")) {
    const Value y = permuted(x, read_order(fields, x.rank()));
    return fields.has("shape") ? reshaped(layer, y, read_new_shape(layer)) : y;
  }
  const std::vector<int> view = fields.integers("view", {1, std::numeric_limits<int>::max()});
  if (view.size() > kAxes || std::accumulate(view.begin(), view.end(), 1.0, std::multiplies<>()) !=
                                 static_cast<double>(sample_elements(x))) {
    fields.fail(fmt::format(
        R"("view" must be at most {} sizes whose product is {}, the values in its input {}.)",
        kAxes, sample_elements(x), x.describe()));
  }
  const std::vector<int> order = read_order(fields, view.size());
  return reshaped(layer, x, {view.begin(), view.end()}, order, read_new_shape(layer));
}

Value build_pixel_shuffle(Builder& layer) {
  const Shape x = layer.image_input().shape;
  const int factor = layer.fields().integer("upscale_factor", {1, limits::kWindow});
  if (x.c % (factor * factor) != 0) {
    layer.fields().fail(
        fmt::format("its input has {} channels, but must have a multiple of {}, the square of "
                    "\"upscale_factor\".",
                    x.c, factor * factor));
  }
  const Shape y{x.n, layer.dimension(std::int64_t{x.h} * factor),
                layer.dimension(std::int64_t{x.w} * factor), x.c / (factor * factor)};
  return layer.result(PixelShuffle(factor, true), {layer.input().id}, y);
}

Value build_pixel_unshuffle(Builder& layer) {
  const Shape x = layer.image_input().shape;
  const int factor = layer.fields().integer("downscale_factor", {1, limits::kWindow});
  if (x.h % factor != 0 || x.w % factor != 0) {
    layer.fields().fail(fmt::format(
        R"("downscale_factor" is {}, but must divide the rows and columns of its input {}.)",
        factor, layer.input().describe()));
  }
  const Shape y{x.n, x.h / factor, x.w / factor,
                layer.dimension(std::int64_t{x.c} * factor * factor)};
  return layer.result(PixelShuffle(factor, false), {layer.input().id}, y);
}

}  // namespace

std::vector<LayerDefinition> rearranging_layers() {
  return {in_any_arrangement({"flatten", {}, build_flatten}),
          in_any_arrangement({"reshape", {"shape"}, build_reshape}),
          in_any_arrangement({"permute", {"view", "dims", "shape"}, build_permute}),
          {"pixel_shuffle", {"upscale_factor"}, build_pixel_shuffle},
          {"pixel_unshuffle", {"downscale_factor"}, build_pixel_unshuffle}};
}

}  // namespace ooc
