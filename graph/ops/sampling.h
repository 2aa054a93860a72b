#pragma once

#include <optional>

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

/// Keys' cubic over four neighbours with a = -0.75, as in PyTorch. Those past an edge repeat it.
struct CubicBlend {
  static constexpr int kTaps = 4;
  int below = 0;  ///< The second neighbour.
  int last = 0;   ///< Of x.
  float fraction = 0;

  [[nodiscard]] constexpr int position(int tap) const {
    return std::clamp(below - 1 + tap, 0, last);
  }
  [[nodiscard]] constexpr float share(int tap) const {
    constexpr float kA = -0.75F;
    const float d =
        tap < 2 ? static_cast<float>(1 - tap) + fraction : static_cast<float>(tap - 1) - fraction;
    return tap == 1 || tap == 2 ? ((kA + 2) * d - (kA + 3)) * d * d + 1
                                : ((kA * d - 5 * kA) * d + 8 * kA) * d - 4 * kA;
  }
  [[nodiscard]] constexpr float share_of(int x) const {
    float sum = 0;
    for (int tap = 0; tap < kTaps; ++tap) sum += position(tap) == x ? share(tap) : 0;
    return sum;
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
  enum class Kind {
    constant,
    reflect,
    replicate,
    nearest,
    nearest_exact,
    linear,
    linear_by_corners,
    cubic,
    cubic_by_corners
  };

  Kind kind = Kind::constant;
  int x_size = 1;
  int y_size = 1;
  int padding = 0;  ///< Before x's first position. A negative one crops.
  Spacing step{};   ///< When scaling.

  /// From `x_size` to `y_size`. A `factor` gives the step, where PyTorch would take it.
  static Sampling scaling(Kind kind, int x_size, int y_size, std::optional<double> factor = {});

  [[nodiscard]] constexpr bool is_nearest() const {
    return kind == Kind::nearest || kind == Kind::nearest_exact;
  }
  [[nodiscard]] constexpr bool is_cubic() const { return kind >= Kind::cubic; }
  [[nodiscard]] constexpr bool is_by_corners() const {
    return kind == Kind::linear_by_corners || kind == Kind::cubic_by_corners;
  }

  /// Where y lies in x when interpolating, in units of 1 / Spacing::kOne.
  [[nodiscard]] constexpr std::int64_t position(int y) const {
    return step.times(y) + (is_by_corners() ? 0 : (step.fixed - Spacing::kOne) >> 1);
  }

  /// Outside x only for constant padding. Of a cubic, it is the inner two neighbours.
  [[nodiscard]] constexpr Blend source(int y) const {
    if (is_padding()) {
      const int x = padded_source(y - padding);
      return {x, x};
    }
    if (is_nearest()) {  // In single precision, as in PyTorch.
      const float place = static_cast<float>(y) + (kind == Kind::nearest ? 0 : 0.5F);
      const int x = std::min(static_cast<int>(place * step.rounded), x_size - 1);
      return {x, x};
    }
    const std::int64_t place = position(y);
    const int first = std::clamp(static_cast<int>(place >> 32), 0, x_size - 1);
    if (place < 0 || first == x_size - 1) return {first, first};
    return {first, first + 1, fraction_of(place)};
  }

  [[nodiscard]] constexpr CubicBlend cubic_source(int y) const {
    const std::int64_t place = position(y);
    return {static_cast<int>(place >> 32), x_size - 1, fraction_of(place)};
  }

  /// Holds every position that these positions of y read.
  [[nodiscard]] constexpr Range x_under(Range y) const {
    const Blend start = source(y.begin);
    const Blend end = source(y.end - 1);
    Range x{std::min(start.first, end.first), std::max(start.second, end.second) + 1};
    if (is_cubic()) return Range{x.begin - 1, x.end + 1}.within({0, x_size});
    if (kind == Kind::reflect && y.contains(padding)) x.begin = 0;
    if (kind == Kind::reflect && y.contains(padding + x_size - 1)) x.end = x_size;
    return x;
  }

  /// Holds every position that reads one of these positions of x. It may reach beyond y.
  [[nodiscard]] constexpr Range y_over(Range x) const {
    if (is_cubic()) return {first_from(x.begin - 2), first_from(x.end + 1)};
    if (!is_padding()) return {first_from(is_nearest() ? x.begin : x.begin - 1), first_from(x.end)};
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
  static constexpr float fraction_of(std::int64_t place) {
    return static_cast<float>(static_cast<std::uint32_t>(place)) * 0x1p-32F;
  }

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
    const float centre = static_cast<float>(x) + (is_nearest() || is_by_corners() ? 0 : 0.5F);
    auto y = static_cast<int>(std::min(centre * step.inverse, static_cast<float>(y_size)));
    while (y > 0 && source(y - 1).first >= x) --y;
    while (y < y_size && source(y).first < x) ++y;
    return y;
  }
};

}  // namespace ooc
