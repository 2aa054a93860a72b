// How an operator with `Traits::has_parts` spells out a piece of its work as launches of simpler
// operators, on its operands and on scratch. Its intermediate results then never become tensors.
#pragma once

#include <functional>
#include <initializer_list>

#include "graph/op.h"

namespace ooc {

using TileId = int;
inline constexpr TileId kScratch = -1;

/// Where a region lies: in a tile, or in the task's scratch.
struct Location {
  TileId tile = kScratch;
  Bytes offset = 0;  ///< Of the region's first element.
  Strides strides;
};

/// A region of a tensor, and where it lies.
struct Place {
  Box box;
  Location location;

  [[nodiscard]] Place part(const Box& inner) const;
  /// The part that lies in `block` along each of the `axes` on which it is not broadcast.
  [[nodiscard]] Place following(const Box& block, std::initializer_list<int> axes) const;
  /// The same memory, in the coordinates of another tensor.
  [[nodiscard]] Place shifted(Point by) const { return {box.shifted(by), location}; }
  /// The start of the same memory, as another dense region that is no larger.
  [[nodiscard]] Place holding(const Box& other, Layout layout = Layout::channels_last) const {
    return {other, {location.tile, location.offset, Strides::dense(other.shape(), layout)}};
  }
  [[nodiscard]] bool is_dense(Layout layout) const {
    return location.strides.is_dense(box.shape(), layout);
  }
  /// See `Traits::dense_inputs`.
  [[nodiscard]] bool is_aligned_block(Layout layout) const {
    constexpr Bytes kVectorBytes = 16;
    return is_dense(layout) && location.offset % kVectorBytes == 0;
  }
};

class Parts {
 public:
  virtual ~Parts() = default;

  /// Inputs, then outputs.
  [[nodiscard]] virtual const Place& operand(std::size_t index) const = 0;
  /// Whether an earlier piece of work has written this operand, which is an output.
  [[nodiscard]] virtual bool is_filled(std::size_t index) const = 0;
  /// How large an intermediate result may be, where it can be cut that far.
  [[nodiscard]] virtual Bytes room() const = 0;
  /// It lasts until the piece of work is done.
  virtual Place take_scratch(const Shape& shape) = 0;
  /// Of the operands of an operator with `Traits::dense_inputs`.
  [[nodiscard]] virtual Layout dense_layout() const = 0;
  /// The operator must live as long as the program.
  virtual void launch(const Op& op, std::span<const Place> places, std::size_t outputs,
                      bool accumulates) = 0;

  // For operators with one output.
  void overwrite(const Op& op, std::initializer_list<Place> places) {
    launch(op, places, 1, false);
  }
  void accumulate(const Op& op, std::initializer_list<Place> places) {
    launch(op, places, 1, true);
  }
  void fill_with_zeros(const Place& place);
};

/// An axis, and the size down to which it may be halved.
struct Shrinking {
  int axis = 0;
  int least = 1;
};

/// Halves the block along each axis in turn, until it takes at most `room`.
Shape shrunk_to_fit(Shape block, Bytes room, std::initializer_list<Shrinking> order);

/// Covers `whole` with blocks of at most this shape, in the order of memory.
void for_each_block(const Box& whole, const Shape& block,
                    const std::function<void(const Box&)>& visit);

}  // namespace ooc
