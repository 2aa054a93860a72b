#include <fmt/format.h>

#include <functional>
#include <numeric>

#include "base/limits.h"
#include "base/text.h"
#include "graph/ops/rearrange.h"
#include "model/layers/registry.h"

namespace ooc {
namespace {

std::int64_t sample_elements(const Value& x) { return x.shape.elements() / x.shape.n; }

/// `dims` is [F] or [C, H, W].
Value reshaped(Builder& layer, const Dims& dims, const Permutation& order = {}) {
  const Value& x = layer.input();
  const bool is_image = dims.size() == 3;
  const Shape shape{x.shape.n, is_image ? layer.dimension(dims[1]) : 1,
                    is_image ? layer.dimension(dims[2]) : 1, layer.dimension(dims[0])};
  if (shape == x.shape && order.is_identity()) return {x.id, shape, is_image};
  return {layer.apply(Reshape(x.shape, shape, order), {x.id}, shape), shape, is_image};
}

Value build_flatten(Builder& layer) { return reshaped(layer, {sample_elements(layer.input())}); }

Dims read_new_shape(const Builder& layer) {
  const Fields& fields = layer.fields();
  const std::vector<int> sizes = fields.integers("shape", {-1, limits::kDimension});
  if ((sizes.size() != 1 && sizes.size() != 3) || std::ranges::count(sizes, 0) > 0 ||
      std::ranges::count(sizes, -1) > 1) {
    fields.fail(R"("shape" must be [C, H, W] or [F], without the batch. One size may be -1.)");
  }
  std::int64_t rest = sample_elements(layer.input());
  for (const int size : sizes) rest = rest % size == 0 ? rest / std::abs(size) : 0;
  Dims dims(sizes.begin(), sizes.end());
  if (rest == 0 || (rest > 1 && std::ranges::count(sizes, -1) == 0)) {
    fields.fail(fmt::format("its input {} has {} values, which do not make {}. Correct \"shape\".",
                            layer.input().describe(), sample_elements(layer.input()),
                            describe_dims(dims)));
  }
  std::ranges::replace(dims, -1, rest);
  return dims;
}

Value build_reshape(Builder& layer) { return reshaped(layer, read_new_shape(layer)); }

Value build_permute(Builder& layer) {
  const Fields& fields = layer.fields();
  const Value& x = layer.input();
  const std::vector<int> view = fields.integers("view", {1, std::numeric_limits<int>::max()});
  if (view.size() > Permutation::kMostAxes ||
      std::accumulate(view.begin(), view.end(), 1.0, std::multiplies<>()) !=
          static_cast<double>(sample_elements(x))) {
    fields.fail(fmt::format(
        R"("view" must be at most {} sizes whose product is {}, the values in its input {}.)",
        Permutation::kMostAxes, sample_elements(x), x.describe()));
  }
  const std::vector<int> dims = fields.integers("dims", {0, Permutation::kMostAxes - 1});
  std::vector<int> axes(view.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::ranges::is_permutation(dims, axes)) {
    fields.fail(fmt::format(
        R"("dims" must list each of the {} axes of "view" once, counted from 0.)", view.size()));
  }
  return reshaped(layer, read_new_shape(layer), {view, dims});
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
  return {{"flatten", {}, build_flatten},
          {"reshape", {"shape"}, build_reshape},
          {"permute", {"view", "dims", "shape"}, build_permute},
          {"pixel_shuffle", {"upscale_factor"}, build_pixel_shuffle},
          {"pixel_unshuffle", {"downscale_factor"}, build_pixel_unshuffle}};
}

}  // namespace ooc
