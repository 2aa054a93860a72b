// Padding and interpolation.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/limits.h"
#include "formats/onnx/layout.h"
#include "formats/onnx/operators.h"
#include "graph/ops/sampling.h"

namespace ooc::onnx_import {
namespace {

/// Spreads values for the listed axes, or for all, over all axes with the batch.
template <class T>
std::vector<T> by_axis(Translation& node, std::span<const T> values,
                       const std::optional<Dims>& axes, std::vector<T> all) {
  if (values.size() != (axes ? axes->size() : all.size())) {
    node.fail("it needs one value for each axis. Export the model again.");
  }
  for (std::size_t index = 0; index < values.size(); ++index) {
    all[axes ? node.axis((*axes)[index], all.size()) : index] = values[index];
  }
  return all;
}

/// Layers resize rows and columns. This holds data so that the axes that change are those.
class AsImage {
 public:
  AsImage(Translation& node, const std::vector<bool>& changes) : node_(node) {
    Data x = node.data(0);
    if (changes.front()) node.refuse("this node along the batch axis");
    if (x.rank() > 3) node.refuse("this node on data with more than 4 axes");
    added_ = 3 - x.rank();
    const bool leads = x.rank() > 0 && changes[1];  // Then an added axis serves as the channels.
    first_ = leads && added_ > 0 ? 1 : 0;
    x.view.dims.insert(x.view.dims.begin(), first_, 1);
    x.view.dims.resize(3, 1);
    std::optional<Axes> best;
    for (int channels = 0; channels < 3; ++channels) {
      if (const auto axis = original(channels); axis && changes[*axis]) continue;
      const Axes order = cheapest_order(x, channels);
      if (!best || cost_of(x, order) < cost_of(x, *best)) best = order;
    }
    if (!best) node.refuse("this node along more than two axes");
    order_ = *best;
    image_ = held(node, x, order_);
  }

  /// The axis, counted with the batch, that the rows (1) or the columns (2) stand for.
  [[nodiscard]] std::optional<int> axis_of(int held_axis) const {
    return original(order_[held_axis]);
  }
  [[nodiscard]] const Dims& dims() const { return image_.dims(); }

  void give(const std::string& op, std::int64_t rows, std::int64_t columns, FieldValues settings) {
    Data y = restored(
        node_, node_.add(op, {image_}, {dims()[0], rows, columns}, std::move(settings)), order_);
    y.view.dims.erase(y.view.dims.begin(), y.view.dims.begin() + first_);
    y.view.dims.resize(3 - added_);
    node_.give(y);
  }

 private:
  [[nodiscard]] std::optional<int> original(int axis) const {
    if (axis < first_ || axis - first_ >= 3 - added_) return {};
    return axis - first_ + 1;
  }

  Translation& node_;
  int added_ = 0;  // Axes of size 1, of which `first_` come before the data's own.
  int first_ = 0;
  Axes order_;
  Data image_;
};

void import_pad(Translation& node) {
  const Dims pads = node.required_integers("pads", 1);
  const Dims none(node.dims_of(0).size(), 0);
  const std::optional<Dims> axes = node.integers("axes", 3);
  const Dims before = by_axis(node, std::span(pads).first(pads.size() / 2), axes, none);
  const Dims after = by_axis(node, std::span(pads).subspan(pads.size() / 2), axes, none);
  if (before == none && after == none) return node.give(node.data(0));
  const std::string mode = node.text("mode", "constant");
  if (mode != "constant" && mode != "reflect" && mode != "edge")
    node.refuse("padding that wraps around");
  std::vector<bool> changes(none.size());
  for (std::size_t axis = 0; axis < none.size(); ++axis)
    changes[axis] = before[axis] != 0 || after[axis] != 0;
  AsImage image(node, changes);
  Dims sides;
  for (const int held_axis : {2, 1}) {
    const std::optional<int> axis = image.axis_of(held_axis);
    sides.insert(sides.end(), {axis ? before[*axis] : 0, axis ? after[*axis] : 0});
  }
  constexpr double kLowest = std::numeric_limits<float>::lowest();  // Before a max pool it is -inf.
  image.give("pad", image.dims()[1] + sides[2] + sides[3], image.dims()[2] + sides[0] + sides[1],
             {{"pad", sides},
              {"mode", mode == "edge" ? "replicate" : mode},
              {"value", mode == "constant" ? std::max(node.number("value", 0, 2), kLowest) : 0}});
}

/// Along one axis.
struct Scaling {
  int from = 1;
  int to = 1;
  double scale = 1;
};

using Kind = Sampling::Kind;

Sampling sampling_of(const Scaling& along, Kind kind, bool by_size) {
  return Sampling::scaling(kind, along.from, along.to,
                           by_size ? std::nullopt : std::optional(along.scale));
}

FieldValues upsample_settings(Kind kind, bool by_size, const Scaling& rows,
                              const Scaling& columns) {
  // The layer rounds its product down in double precision.
  const auto factor = [](const Scaling& one) {
    return std::max(one.scale, (one.to + 1e-9) / one.from);
  };
  const Sampling sampling{kind};
  const char* const nearest = kind == Kind::nearest ? "nearest" : "nearest-exact";
  const char* const blended = sampling.is_cubic() ? "bicubic" : "bilinear";
  return {by_size ? FieldValues::value_type{"size", {rows.to, columns.to}}
                  : FieldValues::value_type{"scale_factor", {factor(rows), factor(columns)}},
          {"mode", sampling.is_nearest() ? nearest : blended},
          {"align_corners", sampling.is_by_corners()}};
}

/// ONNX has many ways to place samples, and PyTorch has a few. They are matched by their results.
class Interpolation {
 public:
  explicit Interpolation(Translation& node) : is_from_pytorch_(node.is_from_pytorch()) {
    constexpr int kFirstWithChoices = 11;
    constexpr double kCubicCoefficient = -0.75;
    const bool is_old = node.op() == "Upsample" || node.opset() < kFirstWithChoices;
    const std::string mode = node.text("mode", "nearest");
    if (node.flag("antialias") || node.text("keep_aspect_ratio_policy", "stretch") != "stretch") {
      node.refuse("a resize that is antialiased or keeps the aspect ratio");
    }
    is_nearest_ = mode == "nearest";
    is_cubic_ = mode == "cubic";
    if (is_cubic_ && (node.number("cubic_coeff_a", kCubicCoefficient) != kCubicCoefficient ||
                      node.flag("exclude_outside"))) {
      node.refuse("a cubic that is unlike PyTorch's");
    }
    placing_ = is_old ? "asymmetric" : node.text("coordinate_transformation_mode", "half_pixel");
    rounding_ = is_old ? "floor" : node.text("nearest_mode", "round_prefer_floor");
  }

  [[nodiscard]] std::array<Kind, 2> likely_kinds() const {
    if (is_nearest_) return {Kind::nearest, Kind::nearest_exact};
    return is_cubic_ ? std::array{Kind::cubic, Kind::cubic_by_corners}
                     : std::array{Kind::linear, Kind::linear_by_corners};
  }

  [[nodiscard]] bool equals(const Scaling& along, Kind kind, bool by_size) const {
    const Sampling ours = sampling_of(along, kind, by_size);
    // This is how PyTorch exports its own, whose rounding is then the one to keep.
    if (is_nearest_ && placing_ == "asymmetric" && rounding_ == "floor")
      return !by_size || along.scale == 1.0 * along.to / along.from;
    // PyTorch's bilinear leaves an axis alone whose size stays, whatever the factor.
    if (is_from_pytorch_ && kind == Kind::linear && along.from == along.to) return true;
    for (int y = 0; y < along.to; ++y) {
      double theirs = is_nearest_ ? rounded(place(along, y)) : place(along, y);
      double own = static_cast<double>(ours.position(y)) / Spacing::kOne;
      if (!is_cubic_ || along.from == 1) {
        const Blend blend = ours.source(y);
        own = blend.first + double{blend.second_share};
        theirs = std::clamp(theirs, 0.0, along.from - 1.0);
      }
      if (!(std::abs(own - theirs) < 1e-5)) return false;
    }
    return true;
  }

 private:
  /// NaN for a placing that has no equal.
  [[nodiscard]] double place(const Scaling& along, int y) const {
    const double length = along.from * along.scale;
    if (placing_ == "asymmetric") return y / along.scale;
    if (placing_ == "align_corners") {
      // By ONNX's text, the last corner lies at the unrounded length. PyTorch means its last pixel.
      const double aligned = is_from_pytorch_ ? along.to : double{static_cast<float>(length)};
      return along.to == 1 ? 0 : y * (along.from - 1.0) / (aligned - 1);
    }
    if (placing_ == "tf_half_pixel_for_nn") return (y + 0.5) / along.scale;
    const double centre = (y + 0.5) / along.scale - 0.5;
    if (placing_ == "half_pixel_symmetric")
      return centre + along.from * (1 - along.to / length) / 2;
    if (placing_ == "pytorch_half_pixel") return along.to == 1 ? 0 : centre;
    return placing_ == "half_pixel" ? centre : std::nan("");
  }

  [[nodiscard]] double rounded(double position) const {
    if (rounding_ == "floor") return std::floor(position);
    if (rounding_ == "ceil") return std::ceil(position);
    return rounding_ == "round_prefer_ceil" ? std::floor(position + 0.5)
                                            : std::ceil(position - 0.5);
  }

  bool is_from_pytorch_;
  bool is_nearest_ = true;
  bool is_cubic_ = false;
  std::string placing_, rounding_;
};

/// For all axes, with the batch.
std::vector<Scaling> read_scalings(Translation& node) {
  const Dims dims = node.dims_of(0);
  const std::vector<double> from(dims.begin(), dims.end());
  const std::optional<Dims> axes = node.integers("axes");
  const std::vector<double> sizes = node.numbers("sizes", 3).value_or(std::vector<double>{});
  const std::vector<double> scales =
      node.numbers("scales", node.input_count() == 2 ? 1 : 2).value_or(std::vector<double>{});
  const bool by_size = !sizes.empty();
  const std::vector<double> given =
      by_size ? by_axis(node, std::span(sizes), axes, from)
              : by_axis(node, std::span(scales), axes, std::vector(dims.size(), 1.0));
  std::vector<Scaling> scalings(dims.size());
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    // A scale is single precision, and its product is meant to be too.
    const double to =
        std::floor(by_size ? given[axis] : static_cast<float>(from[axis] * given[axis]));
    if (!(to >= 1 && std::max(to, from[axis]) <= limits::kDimension))
      node.refuse("a resize to so small or so large a size");
    scalings[axis] = {static_cast<int>(from[axis]), static_cast<int>(to),
                      by_size ? to / from[axis] : given[axis]};
  }
  return scalings;
}

void import_resize(Translation& node) {
  const Interpolation theirs(node);
  const std::vector<Scaling> scalings = read_scalings(node);
  std::vector<bool> changes(scalings.size());
  for (std::size_t axis = 0; axis < changes.size(); ++axis)
    changes[axis] = scalings[axis].scale != 1;
  AsImage image(node, changes);
  const auto along = [&](int held_axis) {
    return image.axis_of(held_axis) ? scalings[*image.axis_of(held_axis)] : Scaling{};
  };
  const Scaling rows = along(1);
  const Scaling columns = along(2);
  for (const Kind kind : theirs.likely_kinds()) {
    for (const bool by_size : {true, false}) {
      if (!theirs.equals(rows, kind, by_size) || !theirs.equals(columns, kind, by_size)) continue;
      return image.give("upsample", rows.to, columns.to,
                        upsample_settings(kind, by_size, rows, columns));
    }
  }
  node.refuse("a resize that places its samples unlike PyTorch's");
}

/// A scaling that takes these positions. The file does not keep the factor, so this tries the ends
/// and the middle of the range of steps that they allow.
std::optional<Scaling> scaling_that_picks(const Dims& picks, std::int64_t from, Kind kind) {
  if (std::ssize(picks) > limits::kDimension) return {};
  Scaling along{static_cast<int>(from), static_cast<int>(picks.size())};
  const double by_size = 1.0 * along.from / along.to;
  double least = along.from / (along.to + 0.999);
  double most = by_size;
  for (int y = 0; y < along.to; ++y) {
    const double place = y + (kind == Kind::nearest ? 0 : 0.5);
    if (place == 0) continue;
    least = std::max(least, static_cast<double>(picks[y]) / place);
    if (picks[y] < from - 1) most = std::min(most, static_cast<double>(picks[y] + 1) / place);
  }
  for (const double step : {by_size, (least + most) / 2, least, most}) {
    along.scale = 1 / step;
    if (!(step > 0) || std::floor(along.from * along.scale + 1e-9) != along.to) continue;
    const Sampling ours = sampling_of(along, kind, false);
    int y = 0;
    while (y < along.to && ours.source(y).first == picks[y]) ++y;
    if (y == along.to) return along;
  }
  return {};
}

}  // namespace

std::optional<Data> resized_by_picking(Translation& node, const Data& x, const Dims& rows,
                                       const Dims& columns) {
  for (const Kind kind : {Kind::nearest_exact, Kind::nearest}) {
    const std::optional<Scaling> down = scaling_that_picks(rows, x.dims()[1], kind);
    const std::optional<Scaling> across = scaling_that_picks(columns, x.dims()[2], kind);
    if (!down || !across) continue;
    return node.add("upsample", {held(node, x)}, {x.dims()[0], down->to, across->to},
                    upsample_settings(kind, false, *down, *across));
  }
  return {};
}

std::vector<Operator> resizing_operators() {
  return {{"Pad", import_pad}, {"Resize", import_resize}, {"Upsample", import_resize}};
}

}  // namespace ooc::onnx_import
