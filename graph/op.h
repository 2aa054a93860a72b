// The one interface through which autodiff and the scheduler know an operator.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "graph/loop_nest.h"

namespace ooc {

class Backward;
class Parts;

/// Tensors this narrow are always taken with all of their columns, since sums and statistics keep
/// their few values for each channel there.
inline constexpr int kNarrowColumns = 4;

/// The shapes of a node's operands: inputs first, then outputs.
using Shapes = std::span<const Shape>;
/// The regions of those operands that one launch touches.
using Regions = std::span<const Box>;

/// For any operator that has a kernel.
inline constexpr std::size_t kMostOperands = 12;

/// Bit i is set if an earlier piece of work has written output i, so that this one adds to it.
using FilledOutputs = std::uint8_t;

struct Traits {
  /// Work has the coordinates of the operands, with axes of size 1 broadcast (in an input) or
  /// summed (in an output). It can be cut wherever an input's tiles are, so it needs no gather.
  bool pointwise = false;
  /// Cheap, pure, with one output whose coordinates are the work's: it may be computed again
  /// inside each consumer instead of being stored.
  bool recomputable = false;
  /// The kernel needs each input in one contiguous block, aligned to 16 bytes.
  bool dense_inputs = false;
  /// The kernel needs the channels of each operand side by side, whatever the target's layout.
  bool adjacent_channels = false;
  /// Much of the loop nest is empty. See `Op::needed`.
  bool sparse = false;
  /// It runs as launches of other operators, unless the target has a kernel. See `Op::run_parts`.
  bool has_parts = false;
  /// Its gradient reads all of its inputs, so computing it again keeps nothing more alive.
  bool keeps_inputs = false;
  /// On a target with `multiplies_bf16`, all of its inputs may be bf16.
  bool takes_bf16 = false;
  bool passes_gradient = true;  ///< Or else its outputs count as constants.
  bool gives_sums = false;      ///< Its output has a `sums_shape`.
  bool exchanges = false;       ///< Other processes wait for it, even if nothing here does.
};

class Op {
 public:
  virtual ~Op() = default;

  /// Unique to the class. Backends find the kernel by it.
  [[nodiscard]] virtual std::string_view name() const = 0;
  [[nodiscard]] virtual Traits traits() const { return {}; }

  /// By default, one loop along each axis of the last operand.
  [[nodiscard]] virtual LoopNest loops(Shapes shapes) const;

  /// For a sparse operator: the part of its own loop `loop` that contributes to the output region
  /// of `work`, and is never empty. Pieces outside it get no task.
  [[nodiscard]] virtual Range needed(Shapes /*shapes*/, const Work& work, int loop) const {
    return work[loop];
  }

  /// What a piece of work touches of one operand. By default, the pointwise rule.
  [[nodiscard]] virtual Box region(Shapes shapes, std::size_t operand, const Work& work) const;

  /// Whether this input is small beside weights that each meet all of it, so that many tasks read
  /// the same part. It is then stored, cut as those tasks want it.
  [[nodiscard]] virtual bool rereads(Shapes /*shapes*/, std::size_t /*input*/) const {
    return false;
  }

  /// Arithmetic beyond a few operations per element, which memory traffic hides.
  [[nodiscard]] virtual double flops(Regions /*regions*/) const { return 0; }

  /// Scratch that the kernel needs on every backend.
  [[nodiscard]] virtual Bytes scratch_bytes(Regions /*regions*/) const { return 0; }

  /// Whether this output is an activation or its gradient, which `precision` may keep as bf16.
  [[nodiscard]] virtual bool allows_rounding(std::size_t /*output*/) const { return false; }

  /// Whether the output may lie in the memory of this input, when the two have one shape.
  [[nodiscard]] virtual bool works_in_place(std::size_t /*input*/) const { return false; }

  /// For operators that only move data: where an input's origin lies in the output. They need no
  /// kernel, since the scheduler routes the data itself.
  [[nodiscard]] virtual std::optional<Point> origin_of(std::size_t /*input*/) const { return {}; }

  /// One operator that does this one and then the one-input `next`, if there is such a thing.
  [[nodiscard]] virtual std::shared_ptr<const Op> merged_with(const Op& /*next*/) const {
    return nullptr;
  }

  /// One operator that also does the work of `producer`, whose result, this input, is not stored.
  /// It takes the producer's inputs, and then this one's others. Null if there is no such thing.
  [[nodiscard]] virtual std::shared_ptr<const Op> absorbing(const Op& /*producer*/,
                                                            std::size_t /*input*/) const {
    return nullptr;
  }
  /// One operator that adds a further, last input to this one's result. Null if there is none.
  [[nodiscard]] virtual std::shared_ptr<const Op> with_addend() const { return nullptr; }

  virtual void run_parts(Parts& /*parts*/) const {}

  /// Appends the nodes that turn the outputs' gradients into the inputs'.
  virtual void differentiate(Backward& backward) const;
};

/// What launches ask of a device. Its rates turn that into seconds.
struct Effort {
  double launches = 0;
  double flops = 0;
  double bytes = 0;

  /// One launch that touches each region once.
  static Effort of(const Op& op, Regions regions) {
    Effort effort{1, op.flops(regions)};
    for (const Box& region : regions) effort.bytes += static_cast<double>(region.bytes());
    return effort;
  }

  Effort& operator+=(const Effort& other) {
    return *this = {launches + other.launches, flops + other.flops, bytes + other.bytes};
  }
};

/// For an operator that slides over an operand `width` wide: the columns that a piece reads of it.
/// `needed` may reach outside. A piece that has all of the `work_width` columns reads all.
constexpr Range columns_read(Range needed, int width, Range piece, int work_width) {
  const bool reads_all = width <= kNarrowColumns || piece.size() == work_width;
  return reads_all ? Range{0, width} : clamp_nonempty(needed, width);
}

/// Supplies `name` from `Derived::kName`.
template <class Derived>
class NamedOp : public Op {
 public:
  [[nodiscard]] std::string_view name() const final { return Derived::kName; }
};

/// An operator whose every output element depends on the inputs at the same place.
template <class Derived>
class ElementwiseOp : public NamedOp<Derived> {
 public:
  [[nodiscard]] Traits traits() const override { return {.pointwise = true, .recomputable = true}; }
  [[nodiscard]] bool works_in_place(std::size_t input) const override { return input == 0; }
};

/// Null unless `op` is a T. Unlike dynamic_cast, it works across a module boundary.
template <class T>
const T* op_cast(const Op& op) {
  return op.name() == T::kName ? static_cast<const T*>(&op) : nullptr;
}

}  // namespace ooc
