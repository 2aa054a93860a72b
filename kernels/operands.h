// How `map` and `reduce` are told of their operands: any element type, on up to six axes.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/call.h"

namespace ooc::kernels {

inline constexpr std::size_t kMostAxes = kAxes;

using AxisSizes = std::array<int, kMostAxes>;
/// In elements. A stride of 0 broadcasts.
using AxisStrides = std::array<std::int64_t, kMostAxes>;

constexpr AxisSizes axes_of(const Shape& x) { return {x.n, x.v, x.d, x.h, x.w, x.c}; }

constexpr AxisStrides strides_of(const View& view) {
  const Strides strides = view.strides();
  return {strides.n, strides.v, strides.d,
          strides.h, strides.w, view.shape().c > 1 ? strides.c : 0};
}

/// What a functor is given for an operand.
enum class Use {
  read,       ///< Its element.
  write,      ///< A reference to its element, which the functor must set.
  update,     ///< The same, holding the old value.
  parameter,  ///< As `read`, for one that is broadcast along most axes and so is loaded rarely.
  gate,       ///< A scalar. Unless it is finite, the launch does nothing.
  address,    ///< The address of its element.
  index,      ///< `first` plus the element's offset, as an int. There is no memory behind it.
};

/// An operand without its type.
struct Array {
  Use use = Use::read;
  int element_bytes = 0;
  void* data = nullptr;
  AxisStrides strides{};
  int first = 0;

  [[nodiscard]] constexpr bool is_written() const {
    return use == Use::write || use == Use::update;
  }
  [[nodiscard]] constexpr bool is_loaded_rarely() const {
    return use == Use::parameter || use == Use::gate;
  }
  [[nodiscard]] constexpr bool is_touched() const {
    return use != Use::address && use != Use::index;
  }
};

template <class T, Use kHow>
struct Operand : Array {
  using Element = T;
  static constexpr Use kUse = kHow;

  Operand(T* elements, const AxisStrides& steps) : Array{kHow, sizeof(T), elements, steps} {}
  explicit Operand(const View& view)
      : Operand(reinterpret_cast<T*>(view.data()), strides_of(view)) {}
};

using Read = Operand<float, Use::read>;
using ReadLabels = Operand<std::int32_t, Use::read>;
using Write = Operand<float, Use::write>;
using Update = Operand<float, Use::update>;
using Parameter = Operand<float, Use::parameter>;
using GateOperand = Operand<float, Use::gate>;
using AddressIn = Operand<float, Use::address>;

inline Operand<int, Use::index> positions_along(int axis, const Box& box) {
  Operand<int, Use::index> numbers(nullptr, {});
  numbers.strides[axis] = 1;
  numbers.first = box[axis].begin;
  return numbers;
}

/// Where a reduction's totals go. It reduces the axes along which the stride is 0.
struct Results {
  float* data = nullptr;
  AxisStrides strides{};
  bool accumulates = false;
  std::int64_t to_remainder = 0;  ///< From a rounded total to its remainder, or 0 to keep none.
  std::int64_t to_second = 0;     ///< From the first total to the second, if there are two.
  /// Room for partial totals. The more there is, the more finely the terms can be divided.
  std::span<std::byte> scratch;
};

}  // namespace ooc::kernels
