// One kernel launch with its addresses filled in: all that a backend gets.
#pragma once

#include <array>
#include <cstddef>
#include <optional>

#include "graph/op.h"

namespace ooc {

struct Pixel {
  int n = 0;
  int h = 0;
  int w = 0;
};

/// The pixel at `index` in a box, counted in memory order.
constexpr Pixel pixel_at(const Box& box, std::int64_t index) {
  const std::int64_t row = index / box.w.size();
  return {box.n.begin + static_cast<int>(row / box.h.size()),
          box.h.begin + static_cast<int>(row % box.h.size()),
          box.w.begin + static_cast<int>(index % box.w.size())};
}

/// The place of an element in a box, counted in memory order.
constexpr std::int64_t index_in(const Box& box, Pixel pixel, int channel) {
  const std::int64_t row =
      std::int64_t{pixel.n - box.n.begin} * box.h.size() + pixel.h - box.h.begin;
  return (row * box.w.size() + pixel.w - box.w.begin) * box.c.size() + channel - box.c.begin;
}

/// Moves to the next pixel of a box.
constexpr void advance(Pixel& pixel, const Box& box) {
  if (++pixel.w < box.w.end) return;
  pixel.w = box.w.begin;
  if (++pixel.h < box.h.end) return;
  pixel.h = box.h.begin;
  ++pixel.n;
}

/// A region of a tensor, addressed in the coordinates of the whole tensor. Along each axis but
/// the channels, a region of size 1 broadcasts. The functions that take a `Pixel` are for images:
/// for one plane of 32-bit elements.
class View {
 public:
  constexpr View() = default;
  constexpr View(float* data, const Box& box, Strides strides)
      : data_(data),
        box_(box),
        strides_{box.n.size() > 1 ? strides.n : 0, box.h.size() > 1 ? strides.h : 0,
                 box.w.size() > 1 ? strides.w : 0, box.c.size() > 1 ? strides.c : 1,
                 box.d.size() > 1 ? strides.d : 0, box.v.size() > 1 ? strides.v : 0},
        origin_(strides_.distance(box, Box{})) {}

  static constexpr View dense(float* data, const Box& box, Layout layout = Layout::channels_last) {
    return {data, box, Strides::dense(box.shape(), layout)};
  }

  [[nodiscard]] constexpr const Box& box() const { return box_; }
  [[nodiscard]] constexpr Shape shape() const { return box_.shape(); }
  /// The region's first element.
  [[nodiscard]] constexpr float* data() const { return data_; }

  [[nodiscard]] constexpr Strides strides() const { return strides_; }
  [[nodiscard]] constexpr bool is_dense(Layout layout) const {
    return strides_.is_dense(shape(), layout);
  }

  [[nodiscard]] constexpr float* element(Pixel pixel, int channel) const {
    return at(pixel) + channel * strides_.c;
  }
  /// The channels of a pixel, where they are adjacent. Only those in the box may be touched.
  [[nodiscard]] constexpr float* at(Pixel pixel) const {
    return data_ + (origin_ + pixel.n * strides_.n + pixel.h * strides_.h + pixel.w * strides_.w);
  }
  /// From `data` to an element, in 32-bit arithmetic, whose overflows on the way cancel.
  [[nodiscard]] constexpr std::uint32_t short_offset(Pixel pixel, int channel) const {
    const auto low = [](std::int64_t value) { return static_cast<std::uint32_t>(value); };
    return low(origin_) + low(pixel.n) * low(strides_.n) + low(pixel.h) * low(strides_.h) +
           low(pixel.w) * low(strides_.w) + low(channel) * low(strides_.c);
  }

  [[nodiscard]] std::byte* address(const Point& position) const {
    return reinterpret_cast<std::byte*>(data_) +
           (origin_ + strides_.offset(position)) * element_bytes(box_.type);
  }
  /// From the region's first element to the end of its last.
  [[nodiscard]] constexpr Bytes extent_bytes() const {
    std::int64_t last = 0;
    for (int axis = 0; axis < kAxes; ++axis) last += (box_[axis].size() - 1) * strides_[axis];
    return (last + 1) * element_bytes(box_.type);
  }
  /// The same region in a copy of the memory.
  [[nodiscard]] constexpr View moved_to(float* data) const { return {data, box_, strides_}; }

  [[nodiscard]] View part(const Box& inner) const {
    return {reinterpret_cast<float*>(address(inner.corner())), inner, strides_};
  }
  /// For tensors that keep a few values per channel along w.
  [[nodiscard]] View column(int index) const {
    return part({box_.n, box_.h, {index, index + 1}, box_.c});
  }

 private:
  float* data_ = nullptr;
  Box box_;
  Strides strides_;
  std::int64_t origin_ = 0;  // Where element (0, 0, 0, 0) would be.
};

/// Values that change from step to step, and so are never part of a plan.
struct StepInputs {
  double learning_rate = 0;
  std::int64_t step = 1;  ///< Counts from 1.
  int batch = 1;          ///< The batches that this step has taken, the current one included.
  std::uint64_t random_key = 0;              ///< New for each batch.
  std::span<const double> group_rates = {};  ///< Of the parameter groups from 1 on.
  /// In place of the optimizer's own "momentum", or of its first beta.
  std::optional<double> momentum = {};

  [[nodiscard]] double rate_of(int group) const {
    return group == 0 ? learning_rate : group_rates[group - 1];
  }
};

struct Call {
  const Op* op = nullptr;
  std::size_t operand_count = 0;
  std::array<View, kMostOperands> operands;  ///< Inputs, then outputs.
  bool accumulates = false;
  std::byte* scratch = nullptr;
  Bytes scratch_bytes = 0;
  StepInputs step;
  std::size_t output_count = 1;
  FilledOutputs filled = 0;  ///< For an operator whose outputs differ in whether it `accumulates`.

  [[nodiscard]] const View& output() const { return operands[operand_count - 1]; }
};

}  // namespace ooc
