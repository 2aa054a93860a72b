// Tensor geometry. Every tensor has an element type and six axes, most of which have the size 1.
#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstdint>

#include "graph/element_type.h"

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

/// The axes in the order of memory: samples, volumes, planes, rows, columns, channels. The structs
/// below list an image's four first, so that code for images can leave out the other two.
struct Axis {
  enum : int { n, v, d, h, w, c };  // NOLINT(readability-identifier-naming)
};
inline constexpr int kAxes = 6;

template <class ByAxis>
constexpr auto& along(ByAxis& x, int axis) {
  if (axis >= Axis::h) return axis == Axis::h ? x.h : axis == Axis::w ? x.w : x.c;
  return axis == Axis::n ? x.n : axis == Axis::v ? x.v : x.d;
}

/// A filter has its outputs along n and its inputs along c.
struct Shape {
  int n = 1;
  int h = 1;
  int w = 1;
  int c = 1;
  int d = 1;
  int v = 1;
  ElementType type = ElementType::f32;

  constexpr int& operator[](int axis) { return along(*this, axis); }
  constexpr int operator[](int axis) const { return along(*this, axis); }

  /// Of all samples.
  [[nodiscard]] constexpr std::int64_t pixels() const { return std::int64_t{n} * v * d * h * w; }
  [[nodiscard]] constexpr std::int64_t elements() const { return pixels() * c; }
  [[nodiscard]] constexpr Bytes bytes() const { return elements() * element_bytes(type); }
  [[nodiscard]] constexpr Shape with(int axis, int size) const {
    Shape result = *this;
    result[axis] = size;
    return result;
  }
  [[nodiscard]] constexpr Shape with_channels(int channels) const {
    return with(Axis::c, channels);
  }
  [[nodiscard]] constexpr Shape as(ElementType other) const { return {n, h, w, c, d, v, other}; }
  friend constexpr bool operator==(const Shape&, const Shape&) = default;
};

/// The size of an image or a volume.
struct Extent {
  int rows = 0;
  int columns = 0;
  int planes = 1;

  static constexpr Extent of(Shape shape) { return {shape.h, shape.w, shape.d}; }
  [[nodiscard]] constexpr Shape with_channels(int channels) const {
    return {1, rows, columns, channels, planes};
  }
  friend constexpr auto operator<=>(Extent, Extent) = default;  // NOLINT(modernize-use-nullptr)
};

inline constexpr std::array kSides{&Extent::rows, &Extent::columns, &Extent::planes};

struct Point {
  int n = 0;
  int h = 0;
  int w = 0;
  int c = 0;
  int d = 0;
  int v = 0;

  constexpr int& operator[](int axis) { return along(*this, axis); }
  constexpr int operator[](int axis) const { return along(*this, axis); }
  constexpr Point operator-() const { return {-n, -h, -w, -c, -d, -v}; }
};

/// A region of a tensor.
struct Box {
  Range n, h, w, c;
  Range d{0, 1};
  Range v{0, 1};
  ElementType type = ElementType::f32;

  static constexpr Box of(const Shape& x) {
    return {{0, x.n}, {0, x.h}, {0, x.w}, {0, x.c}, {0, x.d}, {0, x.v}, x.type};
  }
  constexpr Range& operator[](int axis) { return along(*this, axis); }
  constexpr Range operator[](int axis) const { return along(*this, axis); }

  [[nodiscard]] constexpr Point corner() const {
    return {n.begin, h.begin, w.begin, c.begin, d.begin, v.begin};
  }
  [[nodiscard]] constexpr Shape shape() const {
    return {n.size(), h.size(), w.size(), c.size(), d.size(), v.size(), type};
  }
  [[nodiscard]] constexpr Bytes bytes() const { return shape().bytes(); }
  [[nodiscard]] constexpr bool empty() const { return shape().elements() == 0; }
  [[nodiscard]] constexpr Box shifted(const Point& by) const {
    return {n.shifted(by.n),
            h.shifted(by.h),
            w.shifted(by.w),
            c.shifted(by.c),
            d.shifted(by.d),
            v.shifted(by.v),
            type};
  }
  [[nodiscard]] constexpr Box within(const Box& x) const {
    return {n.within(x.n), h.within(x.h), w.within(x.w), c.within(x.c),
            d.within(x.d), v.within(x.v), type};
  }
  friend constexpr bool operator==(const Box&, const Box&) = default;
};

/// Visits each position in a box, in the order of memory.
template <class Visit>
void for_each_position(const Box& box, const Visit& visit) {
  if (box.empty()) return;
  Point position = box.corner();
  for (int axis = 0; axis >= 0;) {
    visit(position);
    for (axis = Axis::c; axis >= 0 && ++position[axis] == box[axis].end; --axis)
      position[axis] = box[axis].begin;
  }
}

/// Where the channels are in memory: last, or right before the rows. In both, the planes of a
/// volume lie like a batch of images. Homes are channels last.
enum class Layout { channels_last, channels_first };

/// Distances, in elements, between neighbours along each axis.
struct Strides {
  std::int64_t n = 0;
  std::int64_t h = 0;
  std::int64_t w = 0;
  std::int64_t c = 1;
  std::int64_t d = 0;
  std::int64_t v = 0;

  static constexpr Strides dense(const Shape& shape, Layout layout = Layout::channels_last) {
    const std::int64_t pixels = std::int64_t{shape.h} * shape.w;
    const std::int64_t plane = pixels * shape.c;
    const std::int64_t volume = plane * shape.d;
    const std::int64_t all = volume * shape.v;
    if (layout == Layout::channels_first) return {all, shape.w, 1, pixels, plane, volume};
    return {all, std::int64_t{shape.w} * shape.c, shape.c, 1, plane, volume};
  }
  constexpr std::int64_t& operator[](int axis) { return along(*this, axis); }
  constexpr std::int64_t operator[](int axis) const { return along(*this, axis); }

  /// Whether a box of this shape is one block in that layout. Some are so in both.
  [[nodiscard]] constexpr bool is_dense(const Shape& shape, Layout layout) const {
    const Strides packed = dense(shape, layout);
    return (shape.n == 1 || n == packed.n) && (shape.h == 1 || h == packed.h) &&
           (shape.w == 1 || w == packed.w) && (shape.c == 1 || c == packed.c) &&
           (shape.d == 1 || d == packed.d) && (shape.v == 1 || v == packed.v);
  }
  [[nodiscard]] constexpr std::int64_t offset(const Point& p) const {
    return p.n * n + p.v * v + p.d * d + p.h * h + p.w * w + p.c * c;
  }
  /// Elements from the first corner of `outer` to that of `inner`.
  [[nodiscard]] constexpr std::int64_t distance(const Box& outer, const Box& inner) const {
    return offset(inner.shifted(-outer.corner()).corner());
  }
};

}  // namespace ooc
