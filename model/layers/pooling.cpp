#include <fmt/format.h>

#include "base/limits.h"
#include "graph/ops/pooling.h"
#include "model/layers/padding.h"
#include "model/layers/registry.h"

namespace ooc {
namespace {

int count_windows(const Builder& layer, const Window& window, int size, Padding padding) {
  if (pads_each_side(layer.fields())) {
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

Value build_pool(Builder& layer, Pool::Kind kind) {
  const Fields& fields = layer.fields();
  const Shape x = layer.image_input().shape;
  const auto size = fields.pair("kernel_size", {1, limits::kWindow});
  const auto stride = fields.pair("stride", {1, limits::kWindow}, size);
  const auto dilation = fields.pair("dilation", {1, limits::kWindow}, {{1, 1}});
  const auto padding = read_padding(fields);
  const bool counts_padding = fields.flag("count_include_pad", true);
  const auto counted = [&](int length, Padding sides) {
    return counts_padding ? Range{-sides.before, length + sides.after} : Range{0, length};
  };
  const PoolGeometry geometry{{size[0], stride[0], dilation[0], padding[0].before},
                              {size[1], stride[1], dilation[1], padding[1].before},
                              counted(x.h, padding[0]),
                              counted(x.w, padding[1])};
  const Shape y{x.n, count_windows(layer, geometry.rows, x.h, padding[0]),
                count_windows(layer, geometry.columns, x.w, padding[1]), x.c};
  return layer.result(Pool(kind, geometry), {layer.input().id}, y);
}

}  // namespace

std::vector<LayerDefinition> pooling_layers() {
  return {
      {"max_pool2d",
       {"kernel_size", "stride", "padding", "dilation", "ceil_mode"},
       [](Builder& layer) { return build_pool(layer, Pool::Kind::maximum); }},
      {"avg_pool2d",
       {"kernel_size", "stride", "padding", "ceil_mode", "count_include_pad"},
       [](Builder& layer) { return build_pool(layer, Pool::Kind::average); }},
  };
}

}  // namespace ooc
