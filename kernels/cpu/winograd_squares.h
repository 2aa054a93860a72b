// Winograd's transforms along both axes of a square of cells, for each channel.
#pragma once

#include <array>
#include <cstring>

#include "kernels/call.h"

namespace ooc::kernels::cpu::winograd {

using Vector [[gnu::vector_size(32)]] = float;
inline constexpr int kVectorLanes = sizeof(Vector) / sizeof(float);

/// Each cell is a run of channels. One outside `rows` and `columns` reads as zero and is not
/// written.
struct Square {
  float* data = nullptr;
  std::int64_t origin = 0;  ///< Where cell (0, 0) would be.
  std::int64_t down = 0;
  std::int64_t across = 0;
  Range rows, columns;

  static Square whole(float* data, int side, std::int64_t across) {
    return {data, 0, side * across, across, {0, side}, {0, side}};
  }

  /// The pixels of a plane from `corner` on, as far as the view has them.
  static Square in(const View& view, Pixel corner, int plane) {
    const Box& box = view.box();
    const Strides strides = view.strides();
    const Point start{corner.n, corner.h, corner.w, box.c.begin, plane};
    return {view.data(),
            strides.offset(start) - strides.offset(box.corner()),
            strides.h,
            strides.w,
            box.h.shifted(-corner.h),
            box.w.shifted(-corner.w)};
  }

  [[nodiscard]] bool has(int i, int j) const { return rows.contains(i) && columns.contains(j); }
  [[nodiscard]] bool is_whole(int side) const { return has(0, 0) && has(side - 1, side - 1); }
  [[nodiscard]] float* at(int i, int j, int channel) const {
    return data + (origin + i * down + j * across + channel);
  }
};

template <class Transform, class T, bool kWhole>
void transform_lanes(const Square in, const Square out, int channel, bool add) {
  const auto load = [channel](const Square& square, int i, int j) {
    T value{};
    if (kWhole || square.has(i, j)) std::memcpy(&value, square.at(i, j, channel), sizeof(T));
    return value;
  };
  std::array<std::array<T, Transform::kOut>, Transform::kIn> half;
#pragma GCC unroll 6
  for (int i = 0; i < Transform::kIn; ++i) {
    std::array<T, Transform::kIn> row;
#pragma GCC unroll 6
    for (int j = 0; j < Transform::kIn; ++j) row[j] = load(in, i, j);
    half[i] = Transform::apply(row);
  }
#pragma GCC unroll 6
  for (int j = 0; j < Transform::kOut; ++j) {
    std::array<T, Transform::kIn> column;
#pragma GCC unroll 6
    for (int i = 0; i < Transform::kIn; ++i) column[i] = half[i][j];
    const auto result = Transform::apply(column);
#pragma GCC unroll 6
    for (int i = 0; i < Transform::kOut; ++i) {
      if (!kWhole && !out.has(i, j)) continue;
      const T value = add ? result[i] + load(out, i, j) : result[i];
      std::memcpy(out.at(i, j, channel), &value, sizeof(T));
    }
  }
}

template <class Transform>
void transform(const Square in, const Square out, int channels, bool add = false) {
  int channel = 0;
  if (in.is_whole(Transform::kIn) && out.is_whole(Transform::kOut)) {
    for (; channel + kVectorLanes <= channels; channel += kVectorLanes) {
      transform_lanes<Transform, Vector, true>(in, out, channel, add);
    }
  }
  for (; channel + kVectorLanes <= channels; channel += kVectorLanes) {
    transform_lanes<Transform, Vector, false>(in, out, channel, add);
  }
  for (; channel < channels; ++channel) {
    transform_lanes<Transform, float, false>(in, out, channel, add);
  }
}

}  // namespace ooc::kernels::cpu::winograd
