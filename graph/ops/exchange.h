// The operators of a program that several processes run together. See scheduler/divide.h.
#pragma once

#include <utility>
#include <vector>

#include "graph/division.h"
#include "graph/op.h"

namespace ooc {

/// What the processes do with a message, in place. A process's rows are its `even_part`.
enum class Collective : std::uint8_t {
  all_reduce,      ///< Each gets the sum of all.
  reduce_scatter,  ///< Each gets that sum in its own rows.
  all_gather,      ///< Each gets the others' rows.
};

/// (x) -> x after a collective, or () -> state, in place. Each tile of the output is one message.
struct Exchange final : NamedOp<Exchange> {
  static constexpr std::string_view kName = "exchange";
  Exchange(Collective collective, const Shape& whole, const Shape& message, int processes)
      : collective(collective), message(message), processes(processes) {
    for (int axis = 0; axis < kAxes; ++axis) counts[axis] = ceil_div(whole[axis], message[axis]);
  }

  [[nodiscard]] Traits traits() const override { return {.exchanges = true}; }
  [[nodiscard]] std::optional<Point> origin_of(std::size_t /*input*/) const override {
    return Point{};
  }

  [[nodiscard]] int turn_of(const Work& work) const {
    Point position;
    for (int axis = 0; axis < kAxes; ++axis) position[axis] = work[axis].begin / message[axis];
    return turns.at(Strides::dense(counts).offset(position));
  }
  /// What one process sends, and receives, for a message of this size.
  [[nodiscard]] Bytes sent_bytes(Bytes bytes) const {
    return rounds() * (bytes - bytes / processes);
  }
  [[nodiscard]] int rounds() const { return collective == Collective::all_reduce ? 2 : 1; }

  Collective collective;
  Shape message;
  Shape counts;  ///< Of the messages along each axis.
  int processes;
  std::vector<int> turns;  ///< By message: its place among all of the program's.
};

/// A pointwise operator on this process's rows. One of its operands has all of a parameter's rows,
/// and the work has the coordinates of the others. A piece of work is one message.
struct OnOwnRows final : NamedOp<OnOwnRows> {
  static constexpr std::string_view kName = "on_own_rows";
  OnOwnRows(std::shared_ptr<const Op> op, const OwnRows& rows, std::size_t whole_operand,
            std::size_t inputs, std::size_t outputs)
      : op(std::move(op)),
        rows(rows),
        whole_operand(whole_operand),
        inputs(inputs),
        outputs(outputs) {}

  [[nodiscard]] Traits traits() const override { return {.has_parts = true}; }
  [[nodiscard]] Box region(Shapes shapes, std::size_t operand, const Work& work) const override;
  void run_parts(Parts& parts) const override;

  std::shared_ptr<const Op> op;
  OwnRows rows;
  std::size_t whole_operand;
  std::size_t inputs;
  std::size_t outputs;
};

}  // namespace ooc
