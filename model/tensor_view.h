#pragma once

// A tensor of any rank, as a view of a stored one. Permuting, expanding and most reshaping change
// only the view. A node is added only where an operator needs the elements in another order.

#include <optional>
#include <span>
#include <vector>

#include "model/builder.h"

namespace ooc {

/// A factor of an axis of a view. Each step along it is `step` steps along a stored axis.
struct AxisPart {
  static constexpr int kRepeated =
      -1;  ///< In place of an axis: every step gives the same elements.

  int size = 1;
  int axis = kRepeated;
  int step = 1;

  [[nodiscard]] bool is_repeated() const { return axis == kRepeated; }
  friend bool operator==(AxisPart, AxisPart) = default;
};

/// It shows every stored element. With no tensor, it describes a *layout*.
struct TensorView {
  TensorId id = 0;
  Shape stored;
  std::vector<std::vector<AxisPart>> axes;  ///< The parts of each, the outermost first.

  /// Each of the `dims` lies along its entry of `places`. Several may share one, in their order.
  static TensorView laid_out(const Dims& dims, const Arrangement& places);
  /// In PyTorch's order in memory.
  static TensorView plain(const Dims& dims);
  /// With the batch as its first axis.
  static TensorView of(const Value& value);

  [[nodiscard]] Dims dims() const;
  [[nodiscard]] std::size_t rank() const { return axes.size(); }
  [[nodiscard]] bool has_repeats() const;
  /// The stored axis that an axis is all of, if there is one.
  [[nodiscard]] std::optional<int> place_of(std::size_t axis) const;
  /// The same layout for another tensor. Where that has the size 1, the view repeats it.
  [[nodiscard]] TensorView showing(TensorId tensor, const Shape& shape) const;
};

/// Axis i of the result is axis `order[i]` of x.
TensorView permuted(TensorView x, std::span<const int> order);
/// By PyTorch's rules of broadcasting.
TensorView expanded(TensorView x, const Dims& dims);
/// Empty if the elements must move first.
std::optional<TensorView> regrouped(TensorView x, const Dims& dims);
/// The most axes of which both `a` and `b` are splits: [2, 24] for [2, 6, 4] and [2, 4, 6].
Dims common_merger(const Dims& a, const Dims& b);

/// The elements of x in a layout of the same dims. Where x only repeats along one of the
/// `broadcast` axes, the result has the size 1 there.
TensorId stored_like(Builder& builder, TensorView x, const TensorView& layout,
                     std::span<const int> broadcast = {});
inline constexpr std::array<int, kAxes> kEveryAxis{Axis::n, Axis::v, Axis::d,
                                                   Axis::h, Axis::w, Axis::c};

// These move the elements only if they must.
TensorView reshaped(Builder& builder, const TensorView& x, const Dims& dims);
TensorView sliced(Builder& builder, TensorView x, std::size_t axis, Range range);
TensorView concatenated(Builder& builder, std::span<const TensorView> parts, std::size_t axis);
/// The same tensor, with its last axis as the stored channels.
TensorView with_last_as_channels(Builder& builder, const TensorView& x);

/// For an operator on elements: the layout in which views of the same dims need to move least.
TensorView common_layout(std::span<const TensorView> operands);

}  // namespace ooc
