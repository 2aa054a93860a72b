// Reshapes, transposes and repeats cost nothing until a layer reads their result. Most then cancel,
// as those around each convolution of a channels-last model do.
#pragma once

#include <optional>
#include <vector>

#include "model/model.h"

namespace ooc::onnx_import {

/// Positions among a sample's axes, or among all axes: each function says which.
using Axes = std::vector<int>;

/// `size` elements, `stride` apart. A stride of 0 repeats one.
struct Run {
  std::int64_t size = 1;
  std::int64_t stride = 0;
  friend bool operator==(Run, Run) = default;
};

/// Nested loops, outermost first, with none of size 1 and no two that could be one.
using Runs = std::vector<Run>;
Runs merged(const Runs& runs);

/// One sample as the ONNX graph sees it, in terms of the elements that a layer holds.
struct View {
  Dims held;  ///< [C, H, W] or [F].
  Dims dims;
  Runs runs;  ///< Visit the held elements in the order of `dims`.

  static View of(const Dims& held);

  [[nodiscard]] bool is_in_order() const { return runs == of(held).runs; }
  [[nodiscard]] View reshaped(Dims to) const { return {held, std::move(to), runs}; }
  // These are empty if an axis ends in the midst of a run that it does not divide.
  [[nodiscard]] std::optional<View> transposed(const Axes& order) const;
  [[nodiscard]] std::optional<View> tiled(const Dims& repeats) const;
  friend bool operator==(const View&, const View&) = default;
};

/// How a layer holds a sample: [] as [1], [C, L] as [C, L, 1], and further axes merged into W.
Dims held_form(const Dims& dims);

Axes axes_in_order(std::size_t rank);
Axes inverse_of(const Axes& order);
Dims permuted(const Dims& dims, const Axes& order);
/// For dims that are known to be within the limits.
std::int64_t product_of(std::span<const std::int64_t> dims);

}  // namespace ooc::onnx_import
