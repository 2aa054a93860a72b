#pragma once

#include "kernels/cuda/axes.h"

namespace ooc::kernels::cuda {

/// Moves in one instruction.
template <class T, int kWidth>
struct alignas(sizeof(T) * kWidth) Vector {
  std::array<T, kWidth> lanes;

  __device__ T& operator[](int lane) { return lanes[lane]; }
  __device__ const T& operator[](int lane) const { return lanes[lane]; }
};

/// The elements in 16 bytes of the widest operand.
template <class... Operands>
inline constexpr int kVectorWidth = kVectorBytes /
                                    std::max({sizeof(typename Operands::Element)...});

/// One thread's registers for one operand: `kWidth` neighbouring columns. With more than one, the
/// stride along the columns is 1 or 0, unless there is no memory to touch.
template <int kWidth, class Operand>
class Cursor {
 public:
  __device__ Cursor(const Operand& operand, std::uint32_t start, std::uint32_t stride)
      : data_(static_cast<T*>(operand.data)), first_(operand.first), stride_(stride) {
    if constexpr (kUse == Use::parameter || kUse == Use::gate) load_at(start);
  }

  [[nodiscard]] __device__ bool stops_launch() const {
    if constexpr (kUse == Use::gate) return !is_finite(values_[0]);
    return false;
  }

  __device__ void fetch(std::uint32_t offset) {
    offset_ = offset;
    if constexpr (kUse == Use::read || kUse == Use::update) load_at(offset);
  }

  __device__ decltype(auto) operator[](int lane) {
    if constexpr (kUse == Use::index) {
      return first_ + static_cast<int>(offset_ + lane * stride_);
    } else if constexpr (kUse == Use::address) {
      return data_ + (offset_ + lane * stride_);
    } else {
      return values_[lane];
    }
  }

  __device__ void commit() const {
    if constexpr (kUse == Use::write || kUse == Use::update) {
      store(reinterpret_cast<Values*>(data_ + offset_), values_);
    }
  }

 private:
  using T = typename Operand::Element;
  using Values = Vector<T, kWidth>;
  static constexpr Use kUse = Operand::kUse;

  __device__ void load_at(std::uint32_t offset) {
    if (kWidth == 1 || kUse == Use::update || (kUse != Use::gate && stride_ != 0)) {
      values_ = load(reinterpret_cast<const Values*>(data_ + offset));
      return;
    }
    const T value = load(data_ + offset);
    OOC_UNROLL
    for (int lane = 0; lane < kWidth; ++lane) values_[lane] = value;
  }

  T* data_;
  int first_;
  std::uint32_t stride_;
  std::uint32_t offset_ = 0;
  Values values_{};
};

/// Calls body(lane, elements...) for each lane of the rows `row`, `row + pace.step`, and so on.
template <int kWidth, std::size_t kArrays, class Body, std::size_t... kIndex, class... Cursors>
__device__ void walk_cursors(const Axes<kArrays>& rows, const ShortOffsets<kArrays>& start,
                             std::uint32_t row, const Pace<kArrays>& pace, const Body& body,
                             std::index_sequence<kIndex...> /*operands*/, Cursors... cursors) {
  if ((cursors.stops_launch() || ...)) return;
  OOC_KEEP_LOOP
  while (row < rows.size) {
    ShortOffsets<kArrays> offsets = rows.moved(start, row);
    std::uint32_t place = pace.line.split(row).remainder;
    const std::uint32_t sheet_end = row - pace.sheet.split(row).remainder + pace.sheet.value;
    OOC_KEEP_LOOP
    do {
      (cursors.fetch(offsets[kIndex]), ...);
      OOC_UNROLL
      for (int lane = 0; lane < kWidth; ++lane) body(lane, cursors[lane]...);
      (cursors.commit(), ...);
      pace.advance(offsets, place);
      row += pace.step;
    } while (row < sheet_end);
  }
}

template <int kWidth, std::size_t kArrays, class Body, std::size_t... kIndex, class... Operands>
__device__ void walk_rows(const Walk<kArrays>& walk, const ShortOffsets<kArrays>& start,
                          std::uint32_t row, const Pace<kArrays>& pace, const Body& body,
                          std::index_sequence<kIndex...> indices, const Operands&... operands) {
  walk_cursors<kWidth>(
      walk.rows, start, row, pace, body, indices,
      Cursor<kWidth, Operands>(operands, start[kIndex], walk.column_strides[kIndex])...);
}

}  // namespace ooc::kernels::cuda
