#pragma once

#include "graph/shape.h"

namespace ooc {

/// A blend of two positions.
struct Blend {
  int first = 0;
  int second = 0;
  float second_share = 0;

  [[nodiscard]] constexpr float share_of(int position) const {
    return (position == first ? 1 - second_share : 0) + (position == second ? second_share : 0);
  }
};

/// The distance in x between neighbours in y, in the forms that a GPU is quick with: no fp64.
struct Spacing {
  static constexpr std::int64_t kOne = std::int64_t{1} << 32;

  constexpr explicit Spacing(double step = 1)
      : fixed(static_cast<std::int64_t>(step * kOne)),
        finer(static_cast<std::uint32_t>((step * kOne - static_cast<double>(fixed)) * kOne)),
        rounded(static_cast<float>(step)),
        inverse(step == 0 ? 0 : static_cast<float>(1 / step)) {}

  /// In units of 1 / kOne.
  [[nodiscard]] constexpr std::int64_t times(std::uint32_t count) const {
    return fixed * count + static_cast<std::int64_t>(std::uint64_t{finer} * count >> 32);
  }

  std::int64_t fixed;
  std::uint32_t finer;  ///< The next 32 bits.
  float rounded;
  float inverse;
};

/// Along one axis, where each position of y takes its value from x: by padding or by scaling.
///
/// Each position comes from a single product, so that the planner and the kernels agree
/// on it whether or not a compiler fuses multiplications with additions.
struct Sampling {
  enum class Kind { constant, reflect, replicate, nearest, linear, linear_by_corners };

  Kind kind = Kind::constant;
  int x_size = 1;
  int y_size = 1;
  int padding = 0;  ///< Before x's first position. A negative one crops.
  Spacing step{};   ///< When scaling.

  /// Outside x only for constant padding.
  [[nodiscard]] constexpr Blend source(int y) const {
    if (is_padding()) {
      const int x = padded_source(y - padding);
      return {x, x};
    }
    if (kind == Kind::nearest) {  // In single precision, as in PyTorch.
      const auto below = static_cast<int>(static_cast<float>(y) * step.rounded);
      const int x = std::min(below, x_size - 1);
      return {x, x};
    }
    const std::int64_t centring = kind == Kind::linear ? (step.fixed - Spacing::kOne) >> 1 : 0;
    const std::int64_t position = step.times(y) + centring;
    const int first = std::clamp(static_cast<int>(position >> 32), 0, x_size - 1);
    if (position < 0 || first == x_size - 1) return {first, first};
    const auto fraction = static_cast<std::uint32_t>(position);
    return {first, first + 1, static_cast<float>(fraction) * 0x1p-32F};
  }

  /// Holds every position that these positions of y read.
  [[nodiscard]] constexpr Range x_under(Range y) const {
    const Blend start = source(y.begin);
    const Blend end = source(y.end - 1);
    Range x{std::min(start.first, end.first), std::max(start.second, end.second) + 1};
    if (kind == Kind::reflect && y.contains(padding)) x.begin = 0;
    if (kind == Kind::reflect && y.contains(padding + x_size - 1)) x.end = x_size;
    return x;
  }

  /// Holds every position that reads one of these positions of x. It may reach beyond y.
  [[nodiscard]] constexpr Range y_over(Range x) const {
    if (!is_padding()) {
      return {first_from(kind == Kind::nearest ? x.begin : x.begin - 1), first_from(x.end)};
    }
    Range y = x.shifted(padding);
    if (kind == Kind::replicate && x.begin == 0) y.begin = std::min(y.begin, 0);
    if (kind == Kind::replicate && x.end == x_size) y.end = std::max(y.end, y_size);
    if (kind == Kind::reflect) {
      const int after = y_size - x_size - padding;
      if (x.begin <= padding) y.begin = std::max(padding - (x.end - 1), 0);
      if (x_size - x.end <= after) y.end = std::min(padding + 2 * x_size - 1 - x.begin, y_size);
    }
    return y;
  }

 private:
  [[nodiscard]] constexpr bool is_padding() const { return kind <= Kind::replicate; }

  [[nodiscard]] constexpr int padded_source(int x) const {
    if (kind == Kind::constant) return x;
    const int edge = std::clamp(x, 0, x_size - 1);
    return kind == Kind::replicate ? edge : 2 * edge - x;
  }

  /// The first position of y whose blend starts at `x` or later, or else y's size.
  [[nodiscard]] constexpr int first_from(int x) const {
    if (x <= 0) return 0;
    if (x >= x_size || step.fixed == 0) return y_size;
    const float centre = static_cast<float>(x) + (kind == Kind::linear ? 0.5F : 0);
    auto y = static_cast<int>(std::min(centre * step.inverse, static_cast<float>(y_size)));
    while (y > 0 && source(y - 1).first >= x) --y;
    while (y < y_size && source(y).first < x) ++y;
    return y;
  }
};

}  // namespace ooc
