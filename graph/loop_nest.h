// How an operator tells the tiler what there is to cut.
#pragma once

#include <array>

#include "graph/shape.h"

namespace ooc {

/// The first six loops normally run along the axes of the output, and are numbered as `Axis`. The
/// others are the operator's own, such as a convolution's input channels.
inline constexpr int kMostLoops = 9;
inline constexpr int kDepthLoop = kAxes;

/// A box in a loop nest. A loop along which an output's region stays the same is a reduction: the
/// first piece of work overwrites that region, and the others accumulate into it.
struct Work {
  std::array<Range, kMostLoops> ranges{
      {{0, 1}, {0, 1}, {0, 1}, {0, 1}, {0, 1}, {0, 1}, {0, 1}, {0, 1}, {0, 1}}};

  static constexpr Work of(const Box& box) {
    return {{box.n, box.v, box.d, box.h, box.w, box.c, {0, 1}, {0, 1}, {0, 1}}};
  }
  constexpr Range& operator[](int loop) { return ranges[loop]; }
  constexpr Range operator[](int loop) const { return ranges[loop]; }
};

/// When the tiler cuts a loop. It cuts at multiples of a power of two, or of 1.5 times one along a
/// band, so a loop that must not be cut inside some unit counts in such units.
enum class Cut : std::uint8_t {
  band,         ///< First, one after the other. Neighbouring layers then run band by band.
  across,       ///< Only if an operand is very wide. At most one loop is of this kind.
  slice,        ///< Only if the thinnest band is still too large.
  inner_slice,  ///< After the slices, since it leaves short runs of bytes in some operand.
};

struct LoopNest {
  Work whole;
  std::array<Cut, kMostLoops> cuts{Cut::band,        Cut::band,        Cut::band,
                                   Cut::band,        Cut::across,      Cut::slice,
                                   Cut::inner_slice, Cut::inner_slice, Cut::inner_slice};

  static constexpr LoopNest over(const Shape& shape, int depth = 1) {
    LoopNest nest{Work::of(Box::of(shape))};
    nest.whole[kDepthLoop] = {0, depth};
    return nest;
  }

  /// The first piece if each band were as thin as can be, and nothing else were cut.
  [[nodiscard]] constexpr Work thinnest_band() const {
    Work band = whole;
    for (int loop = 0; loop < kMostLoops; ++loop) {
      if (cuts[loop] == Cut::band) band[loop] = {0, 1};
    }
    return band;
  }
  [[nodiscard]] constexpr bool has_bands() const { return thinnest_band().ranges != whole.ranges; }
};

}  // namespace ooc
