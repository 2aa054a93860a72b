#include <fmt/format.h>

#include "base/limits.h"
#include "graph/ops/pooling.h"
#include "model/layers/padding.h"
#include "model/layers/registry.h"

namespace ooc {
namespace {

int count_windows(const Builder& layer, const Window& window, int size, Padding padding) {
  if (pads_each_side(layer.fields(), layer.input().rank() - 1)) {
    if (std::max(padding.before, padding.after) >= window.span()) {
      layer.fields().fail(fmt::format(
          R"("padding" must be less than the {} pixels that its window spans.)", window.span()));
    }
  } else if (padding.total() > window.size) {
    layer.fields().fail(R"("padding" must be at most half of "kernel_size".)");
  }
  const bool round_up = layer.fields().flag("ceil_mode", false);
  const int room = size + padding.total() - window.span() + (round_up ? window.stride - 1 : 0);
  if (room < 0) {
    layer.fields().fail(fmt::format(
        "its window spans {} pixels, more than its input {}. Use a larger input or pool less.",
        window.span(), layer.input().describe()));
  }
  const int last = room / window.stride;
  const bool last_is_all_padding = round_up && window.x_at(last, 0) >= size;
  return last_is_all_padding ? last : last + 1;
}

/// Both kinds are separable, so a volume is pooled in each plane and then across the planes.
Value build_pool(Builder& layer, Pool::Kind kind, std::size_t count) {
  const Fields& fields = layer.fields();
  const Arrangement axes = layer.spatial_axes(count);
  const std::vector<Window> windows = read_windows(fields, count, true);
  const std::vector<Padding> padding = read_padding(fields, count);
  const bool counts_padding = fields.flag("count_include_pad", true);
  Value y = layer.input();
  PoolGeometry in_planes{.counted_columns = {0, 1}};
  PoolGeometry across_planes{.rows_axis = Axis::d};
  Shape pooled = y.shape;
  for (std::size_t index = 0; index < count; ++index) {
    const int axis = axes[index];
    const Padding sides = padding[index];
    PoolGeometry& geometry = axis == Axis::d ? across_planes : in_planes;
    Window& window = (axis == Axis::w ? geometry.columns : geometry.rows) = windows[index];
    window.padding = sides.before;
    (axis == Axis::w ? geometry.counted_columns : geometry.counted_rows) =
        counts_padding ? Range{-sides.before, pooled[axis] + sides.after} : Range{0, pooled[axis]};
    pooled[axis] = count_windows(layer, window, pooled[axis], sides);
  }
  y = layer.result(Pool(kind, in_planes), {y.id}, pooled.with(Axis::d, y.shape.d));
  if (across_planes.rows.is_identity() && pooled == y.shape) return y;
  across_planes.counted_columns = {0, pooled.w};
  return layer.result(Pool(kind, across_planes), {y.id}, pooled);
}

}  // namespace

std::vector<LayerDefinition> pooling_layers() {
  std::vector<LayerDefinition> layers;
  for (const std::size_t count : {2, 1, 3}) {
    layers.push_back(
        {fmt::format("max_pool{}d", count),
         {"kernel_size", "stride", "padding", "dilation", "ceil_mode"},
         [count](Builder& layer) { return build_pool(layer, Pool::Kind::maximum, count); }});
    layers.push_back(
        {fmt::format("avg_pool{}d", count),
         {"kernel_size", "stride", "padding", "ceil_mode", "count_include_pad"},
         [count](Builder& layer) { return build_pool(layer, Pool::Kind::average, count); }});
  }
  return layers;
}

}  // namespace ooc
