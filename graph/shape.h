// Tensor geometry. Every tensor is fp32 with the four axes n, h, w, c.
#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>

#include "base/bytes.h"

namespace ooc {

/// The half-open interval [begin, end).
struct Range {
  int begin = 0;
  int end = 0;

  [[nodiscard]] constexpr int size() const { return end - begin; }
  [[nodiscard]] constexpr bool contains(int index) const { return begin <= index && index < end; }
  [[nodiscard]] constexpr Range shifted(int by) const { return {begin + by, end + by}; }
  /// The blocks of `factor` positions that the range touches, and the positions in such blocks.
  [[nodiscard]] constexpr Range coarsened(int factor) const {
    return {begin / factor, ceil_div(end, factor)};
  }
  [[nodiscard]] constexpr Range refined(int factor) const { return {begin * factor, end * factor}; }
  [[nodiscard]] constexpr Range within(Range other) const {
    const int first = std::max(begin, other.begin);
    return {first, std::max(first, std::min(end, other.end))};
  }
  friend constexpr bool operator==(Range, Range) = default;
};

/// The part of `range` in [0, size), or else the nearest position, since a region is never empty.
constexpr Range clamp_nonempty(Range range, int size) {
  const int begin = std::clamp(range.begin, 0, size - 1);
  return {begin, std::clamp(range.end, begin + 1, size)};
}

/// Activations are samples, rows, columns, channels. Filters are outputs, rows, columns, inputs.
struct Shape {
  int n = 1;
  int h = 1;
  int w = 1;
  int c = 1;

  [[nodiscard]] constexpr std::int64_t pixels() const { return std::int64_t{n} * h * w; }
  [[nodiscard]] constexpr std::int64_t elements() const { return pixels() * c; }
  [[nodiscard]] constexpr Bytes bytes() const { return elements() * sizeof(float); }
  [[nodiscard]] constexpr Shape with_channels(int channels) const { return {n, h, w, channels}; }
  friend constexpr bool operator==(Shape, Shape) = default;
};

/// The size of an image.
struct Extent {
  int rows = 0;
  int columns = 0;

  static constexpr Extent of(Shape shape) { return {shape.h, shape.w}; }
  friend constexpr auto operator<=>(Extent, Extent) = default;  // NOLINT(modernize-use-nullptr)
};

struct Point {
  int n = 0;
  int h = 0;
  int w = 0;
  int c = 0;

  constexpr Point operator-() const { return {-n, -h, -w, -c}; }
};

struct Box {
  Range n, h, w, c;

  static constexpr Box of(Shape shape) {
    return {{0, shape.n}, {0, shape.h}, {0, shape.w}, {0, shape.c}};
  }
  [[nodiscard]] constexpr Shape shape() const { return {n.size(), h.size(), w.size(), c.size()}; }
  [[nodiscard]] constexpr Bytes bytes() const { return shape().bytes(); }
  [[nodiscard]] constexpr bool empty() const { return shape().elements() == 0; }
  [[nodiscard]] constexpr Box shifted(Point by) const {
    return {n.shifted(by.n), h.shifted(by.h), w.shifted(by.w), c.shifted(by.c)};
  }
  [[nodiscard]] constexpr Box within(const Box& other) const {
    return {n.within(other.n), h.within(other.h), w.within(other.w), c.within(other.c)};
  }
  friend constexpr bool operator==(const Box&, const Box&) = default;
};

/// The order of a box's elements in memory: n, h, w, c or n, c, h, w. Homes are channels last.
enum class Layout { channels_last, channels_first };

/// Distances, in elements, between neighbours along each axis.
struct Strides {
  std::int64_t n = 0;
  std::int64_t h = 0;
  std::int64_t w = 0;
  std::int64_t c = 1;

  static constexpr Strides dense(Shape shape, Layout layout = Layout::channels_last) {
    const std::int64_t plane = std::int64_t{shape.h} * shape.w;
    if (layout == Layout::channels_first) return {plane * shape.c, shape.w, 1, plane};
    return {plane * shape.c, std::int64_t{shape.w} * shape.c, shape.c, 1};
  }
  /// Whether a box of this shape is one block in that layout. Some are so in both.
  [[nodiscard]] constexpr bool is_dense(Shape shape, Layout layout) const {
    const Strides packed = dense(shape, layout);
    return (shape.n == 1 || n == packed.n) && (shape.h == 1 || h == packed.h) &&
           (shape.w == 1 || w == packed.w) && (shape.c == 1 || c == packed.c);
  }
  /// Elements from the first corner of `outer` to that of `inner`.
  [[nodiscard]] constexpr std::int64_t distance(const Box& outer, const Box& inner) const {
    return (inner.n.begin - outer.n.begin) * n + (inner.h.begin - outer.h.begin) * h +
           (inner.w.begin - outer.w.begin) * w + (inner.c.begin - outer.c.begin) * c;
  }
};

}  // namespace ooc
