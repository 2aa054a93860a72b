// Operators that only move data. They have no kernels: see `Op::origin_of`.
#pragma once

#include <utility>
#include <vector>

#include "graph/op.h"

namespace ooc {

template <class Derived>
class RoutingOp : public NamedOp<Derived> {
 public:
  [[nodiscard]] Traits traits() const override { return {.recomputable = true}; }
  [[nodiscard]] Box region(Shapes shapes, std::size_t operand, const Work& work) const final {
    const Box output = Op::region(shapes, shapes.size() - 1, work);
    if (operand + 1 == shapes.size()) return output;
    return output.shifted(-*this->origin_of(operand)).within(Box::of(shapes[operand]));
  }
};

/// (x...) -> the inputs side by side along an axis. Narrow columns cannot be joined.
struct Concat final : RoutingOp<Concat> {
  static constexpr std::string_view kName = "concat";
  explicit Concat(std::vector<int> starts, int axis = Axis::c)
      : starts(std::move(starts)), axis(axis) {}

  [[nodiscard]] std::optional<Point> origin_of(std::size_t input) const override {
    Point origin;
    origin[axis] = starts[input];
    return origin;
  }
  void differentiate(Backward& backward) const override;

  std::vector<int> starts;
  int axis;
};

/// (x) -> x, as a constant.
struct Detach final : RoutingOp<Detach> {
  static constexpr std::string_view kName = "detach";
  [[nodiscard]] Traits traits() const override {
    return {.recomputable = true, .passes_gradient = false};
  }
  [[nodiscard]] std::optional<Point> origin_of(std::size_t /*input*/) const override {
    return Point{};
  }
};

/// (x) -> the box of x that begins at `start`.
struct Slice final : RoutingOp<Slice> {
  static constexpr std::string_view kName = "slice";
  explicit Slice(Point start) : start(start) {}
  /// Sum `index` of a `sums_shape` tensor, as plain floats.
  static Slice rounded_sum(int index) { return Slice({.w = 2 * index}); }
  [[nodiscard]] std::optional<Point> origin_of(std::size_t /*input*/) const override {
    return -start;
  }
  void differentiate(Backward& backward) const override;

  Point start;
};

}  // namespace ooc
