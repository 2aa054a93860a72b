#include <fmt/format.h>

#include "base/limits.h"
#include "graph/ops/resample.h"
#include "model/layers/registry.h"

namespace ooc {
namespace {

using Kind = Sampling::Kind;

/// `along(size, index)` gives the sampling of each of the spatial axes.
template <class Along>
Value resampled(Builder& layer, const Arrangement& axes, const Along& along, float outside = 0) {
  Value y = layer.input();
  std::array<Sampling, kAxes> by_axis;
  for (std::size_t index = 0; index < axes.size(); ++index)
    by_axis[axes[index]] = along(y.shape[axes[index]], index);
  const auto apply = [&](const ResampleGeometry& geometry) {
    y = layer.result(Resample(geometry, outside), {y.id},
                     y.shape.with(geometry.rows_axis, geometry.rows.y_size)
                         .with(Axis::w, geometry.columns.y_size));
  };
  const Sampling& planes = by_axis[Axis::d];
  if (planes.x_size != planes.y_size || planes.padding != 0 || planes.step.fixed != Spacing::kOne)
    apply({planes, {Kind::constant, y.shape.w, y.shape.w}, Axis::d});
  apply({by_axis[Axis::h], by_axis[Axis::w]});
  return y;
}

Value build_pad(Builder& layer) {
  const Fields& fields = layer.fields();
  const Arrangement axes = layer.spatial_axes();
  std::vector<int> pad = fields.integers("pad", {-limits::kDimension, limits::kDimension});
  if (pad.empty() || pad.size() % 2 != 0 || pad.size() > 2 * axes.size()) {
    fields.fail(
        R"("pad" must be [left, right, top, bottom], or [left, right]. A volume may add front and back.)");
  }
  pad.resize(2 * axes.size());
  const auto kind =
      static_cast<Kind>(fields.choice("mode", {"constant", "reflect", "replicate"}, "constant"));
  const float value = fields.real("value", {}, 0);
  if (value != 0 && kind != Kind::constant) fields.fail(R"("value" needs "mode": "constant".)");

  const auto along = [&](int size, std::size_t index) {
    const int before = pad[pad.size() - 2 * index - 2];
    const int after = pad[pad.size() - 2 * index - 1];
    if (size + before + after < 1 || std::min(before, after) < -size) {
      fields.fail(
          fmt::format("\"pad\" crops all of its input {}. Crop less.", layer.input().describe()));
    }
    if (kind == Kind::reflect && std::max(before, after) >= size) {
      fields.fail(fmt::format("to reflect, \"pad\" must be smaller than its input {}.",
                              layer.input().describe()));
    }
    return Sampling{kind, size, layer.dimension(size + before + after), before};
  };
  return resampled(layer, axes, along, value);
}

Kind read_interpolation(const Fields& fields) {
  const bool by_corners = fields.flag("align_corners", false);
  const std::size_t mode = fields.choice(
      "mode", {"nearest", "nearest-exact", "bicubic", "bilinear", "linear", "trilinear"},
      "nearest");
  if (mode < 2 && by_corners)
    fields.fail(R"("align_corners" needs "mode": "bilinear", "bicubic", "linear" or "trilinear".)");
  if (mode < 2) return mode == 0 ? Kind::nearest : Kind::nearest_exact;
  if (mode == 2) return by_corners ? Kind::cubic_by_corners : Kind::cubic;
  return by_corners ? Kind::linear_by_corners : Kind::linear;
}

Value build_upsample(Builder& layer) {
  const Fields& fields = layer.fields();
  const Kind kind = read_interpolation(fields);
  const Arrangement axes = kind >= Kind::cubic ? layer.spatial_axes(2) : layer.spatial_axes();
  if (fields.has("size") == fields.has("scale_factor")) {
    fields.fail(R"(give either "scale_factor" or "size".)");
  }
  const auto along = [&](int size, std::size_t axis) {
    if (fields.has("size"))
      return Sampling::scaling(kind, size,
                               fields.sizes("size", axes.size(), {1, limits::kDimension})[axis]);
    const auto factors = fields.numbers("scale_factor", {0, limits::kDimension});
    if (factors.size() != 1 && factors.size() != axes.size()) {
      fields.fail(R"("scale_factor" must be one number, or one for each size after the channels.)");
    }
    const double factor = factors[axis % factors.size()];
    const int y_size = layer.dimension(static_cast<std::int64_t>(size * factor));
    if (y_size < 1) {
      fields.fail(fmt::format("\"scale_factor\" leaves nothing of its input {}. Raise it.",
                              layer.input().describe()));
    }
    return Sampling::scaling(kind, size, y_size, factor);
  };
  return resampled(layer, axes, along);
}

}  // namespace

std::vector<LayerDefinition> resampling_layers() {
  return {{"pad", {"pad", "mode", "value"}, build_pad},
          {"upsample", {"scale_factor", "size", "mode", "align_corners"}, build_upsample}};
}

}  // namespace ooc
