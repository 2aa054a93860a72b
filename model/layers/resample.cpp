#include <fmt/format.h>

#include "base/limits.h"
#include "graph/ops/resample.h"
#include "model/layers/registry.h"

namespace ooc {
namespace {

using Kind = Sampling::Kind;

Value resampled(Builder& layer, const Resample& op) {
  const Shape x = layer.input().shape;
  return layer.result(op, {layer.input().id},
                      {x.n, op.geometry.rows.y_size, op.geometry.columns.y_size, x.c});
}

Value build_pad(Builder& layer) {
  const Fields& fields = layer.fields();
  const Shape x = layer.image_input().shape;
  std::vector<int> pad = fields.integers("pad", {-limits::kDimension, limits::kDimension});
  if (pad.size() != 2 && pad.size() != 4) {
    fields.fail("\"pad\" must be [left, right, top, bottom], or [left, right].");
  }
  pad.resize(4);
  const auto kind =
      static_cast<Kind>(fields.choice("mode", {"constant", "reflect", "replicate"}, "constant"));
  const float value = fields.real("value", {}, 0);
  if (value != 0 && kind != Kind::constant) fields.fail(R"("value" needs "mode": "constant".)");

  const auto along = [&](int size, int before, int after) {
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
  return resampled(layer,
                   Resample({along(x.h, pad[2], pad[3]), along(x.w, pad[0], pad[1])}, value));
}

Kind read_interpolation(const Fields& fields) {
  const bool by_corners = fields.flag("align_corners", false);
  const std::size_t mode =
      fields.choice("mode", {"nearest", "nearest-exact", "bilinear", "bicubic"}, "nearest");
  if (!by_corners)
    return std::array{Kind::nearest, Kind::nearest_exact, Kind::linear, Kind::cubic}.at(mode);
  if (mode < 2) fields.fail(R"("align_corners" needs "mode": "bilinear" or "bicubic".)");
  return mode == 2 ? Kind::linear_by_corners : Kind::cubic_by_corners;
}

Value build_upsample(Builder& layer) {
  const Fields& fields = layer.fields();
  const Shape x = layer.image_input().shape;
  const Kind kind = read_interpolation(fields);
  if (fields.has("size") == fields.has("scale_factor")) {
    fields.fail(R"(give either "scale_factor" or "size".)");
  }
  const auto along = [&](int size, std::size_t axis) {
    if (fields.has("size"))
      return Sampling::scaling(kind, size, fields.pair("size", {1, limits::kDimension})[axis]);
    const auto factors = fields.numbers("scale_factor", {0, limits::kDimension});
    if (factors.empty() || factors.size() > 2) {
      fields.fail("\"scale_factor\" must be one number or a pair.");
    }
    const double factor = axis == 0 ? factors.front() : factors.back();
    const int y_size = layer.dimension(static_cast<std::int64_t>(size * factor));
    if (y_size < 1) {
      fields.fail(fmt::format("\"scale_factor\" leaves nothing of its input {}. Raise it.",
                              layer.input().describe()));
    }
    return Sampling::scaling(kind, size, y_size, factor);
  };
  return resampled(layer, Resample({along(x.h, 0), along(x.w, 1)}));
}

}  // namespace

std::vector<LayerDefinition> resampling_layers() {
  return {{"pad", {"pad", "mode", "value"}, build_pad},
          {"upsample", {"scale_factor", "size", "mode", "align_corners"}, build_upsample}};
}

}  // namespace ooc
