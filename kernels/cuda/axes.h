// A nest as a GPU thread walks it: 32-bit offsets, and no division instruction.
#pragma once

#include <bit>

#include "kernels/cuda/launch_sizes.h"
#include "kernels/functors/functor.h"
#include "kernels/nest.h"
#include "ooc/error.h"

namespace ooc::kernels::cuda {

/// Allows 128 registers a thread. Left to itself, ptxas spills to fit more blocks.
inline constexpr unsigned kLeastResidentBlocks = 2;
inline constexpr std::size_t kVectorBytes = 16;

struct LaunchShape {
  unsigned blocks = 1;
  unsigned threads = kBlockThreads;
  unsigned shared_bytes = 0;
  double operations = 0;  ///< A rough count, for the stand-in's clock.

  /// For threads that do not work together.
  static LaunchShape of(std::int64_t count, double operations) {
    const auto threads =
        static_cast<unsigned>(std::min<Bytes>(align_up(count, kWarpThreads), kBlockThreads));
    return {static_cast<unsigned>(ceil_div<std::int64_t>(count, threads)), threads, 0, operations};
  }
};

inline std::uint32_t narrow(std::int64_t count) {
  if (count > INT32_MAX) throw InternalError("a tile is too large for one launch");
  return static_cast<std::uint32_t>(count);
}

/// Divides numbers under 2^31 by a multiplication and a shift.
struct Divisor {
  struct Split {
    std::uint32_t quotient, remainder;
  };

  explicit Divisor(std::int64_t divisor = 1)
      : value(narrow(divisor)),
        shift(std::bit_width(value - 1)),
        multiplier(static_cast<std::uint32_t>(
            (((std::uint64_t{1} << shift) - value) << 32U) / value + 1)) {}

  [[nodiscard]] __device__ Split split(std::uint32_t number) const {
    const std::uint32_t quotient = (__umulhi(number, multiplier) + number) >> shift;
    return {quotient, number - quotient * value};
  }

  std::uint32_t value;
  std::uint32_t shift;
  std::uint32_t multiplier;
};

template <std::size_t kArrays>
using ShortOffsets = std::array<std::uint32_t, kArrays>;

template <std::size_t kArrays>
ShortOffsets<kArrays> shortened(const Offsets& offsets) {
  ShortOffsets<kArrays> result{};
  for (std::size_t i = 0; i < kArrays; ++i) result[i] = narrow(offsets[i]);
  return result;
}

template <std::size_t kArrays>
__device__ void add_steps(ShortOffsets<kArrays>& offsets, std::uint32_t steps,
                          const ShortOffsets<kArrays>& strides) {
  OOC_UNROLL
  for (std::size_t i = 0; i < kArrays; ++i) offsets[i] += steps * strides[i];
}

/// Loops under one index. The outermost needs no division, and usually there is no other.
template <std::size_t kArrays>
struct Axes {
  explicit Axes(const Loops& loops) : size(narrow(loops.size())) {
    if (loops.all().empty()) return;
    outermost = shortened<kArrays>(loops.all().back().strides);
    for (const Loop& loop : loops.all().first(loops.all().size() - 1)) {
      inner[inner_count++] = {Divisor(loop.size), shortened<kArrays>(loop.strides)};
    }
  }

  [[nodiscard]] __device__ ShortOffsets<kArrays> moved(ShortOffsets<kArrays> offsets,
                                                       std::uint32_t index) const {
    OOC_KEEP_LOOP
    for (int axis = 0; axis < inner_count; ++axis) {
      const Divisor::Split split = inner[axis].size.split(index);
      add_steps(offsets, split.remainder, inner[axis].strides);
      index = split.quotient;
    }
    add_steps(offsets, index, outermost);
    return offsets;
  }

  struct Inner {
    Divisor size;
    ShortOffsets<kArrays> strides{};
  };

  std::uint32_t size;
  int inner_count = 0;
  ShortOffsets<kArrays> outermost{};
  std::array<Inner, kMostAxes - 1> inner;
};

/// Takes `step` rows at a time by additions alone, as far as the two innermost axes reach. The
/// first of those makes a line, and both make a sheet. Offsets wrap, so a step may go back.
template <std::size_t kArrays>
struct Pace {
  Pace(const Axes<kArrays>& rows, std::uint32_t step)
      : step(step),
        line(rows.inner_count > 0 ? rows.inner[0].size.value : rows.size),
        sheet(rows.inner_count > 1 ? line.value * rows.inner[1].size.value : rows.size),
        along(step % line.value) {
    const ShortOffsets<kArrays>& first =
        rows.inner_count > 0 ? rows.inner[0].strides : rows.outermost;
    const ShortOffsets<kArrays>& second =
        rows.inner_count > 1 ? rows.inner[1].strides : rows.outermost;
    for (std::size_t i = 0; i < kArrays; ++i) {
      within_line[i] = along * first[i] + step / line.value * second[i];
      past_line[i] = within_line[i] - line.value * first[i] + second[i];
    }
  }

  /// `place` is the row's within its line.
  __device__ void advance(ShortOffsets<kArrays>& offsets, std::uint32_t& place) const {
    place += along;
    const bool passes = place >= line.value;
    if (passes) place -= line.value;
    OOC_UNROLL
    for (std::size_t i = 0; i < kArrays; ++i) offsets[i] += passes ? past_line[i] : within_line[i];
  }

  std::uint32_t step;
  Divisor line, sheet;
  std::uint32_t along;
  ShortOffsets<kArrays> within_line{}, past_line{};
};

/// A thread keeps to one plane and one vector of columns, and takes every so many rows. So it loads
/// parameters once, and a reduction's totals stay in its registers.
template <std::size_t kArrays>
struct Walk {
  /// Columns that move no parameter count as rows, each of one vector.
  static Walk of(Nest nest, int width) {
    for (std::size_t i = 0; i < kArrays; ++i) {
      narrow(nest.planes.offsets_at(nest.planes.size() - 1)[i] +
             nest.rows.offsets_at(nest.rows.size() - 1)[i] +
             nest.columns.size * nest.columns.strides[i]);
    }
    narrow(nest.planes.size() * nest.rows.size() * nest.columns.size);
    if (!nest.moves_parameter(nest.columns) && nest.columns.size > width) {
      Loop vectors{nest.columns.size / width, nest.columns.strides};
      for (std::int64_t& stride : vectors.strides) stride *= width;
      nest.rows.add_inner(vectors);
      nest.columns.size = width;
    }
    return {Axes<kArrays>(nest.planes), Axes<kArrays>(nest.rows),
            shortened<kArrays>(nest.columns.strides), narrow(nest.columns.size / width)};
  }

  [[nodiscard]] __device__ ShortOffsets<kArrays> start(std::uint32_t plane,
                                                       std::uint32_t column) const {
    ShortOffsets<kArrays> offsets = planes.moved({}, plane);
    add_steps(offsets, column, column_strides);
    return offsets;
  }

  Axes<kArrays> planes, rows;
  ShortOffsets<kArrays> column_strides;
  std::uint32_t vectors;  ///< In a row.
};

}  // namespace ooc::kernels::cuda
