// Inputs broadcast along each axis on which their size is 1, except the channels. That takes a
// Broadcast.
#pragma once

#include "graph/ops/sums.h"
#include "graph/program.h"

namespace ooc {

/// () -> the same value everywhere.
struct Fill final : ElementwiseOp<Fill> {
  static constexpr std::string_view kName = "fill";
  explicit Fill(float value) : value(value) {}

  float value;
};

/// (x) -> x. The scheduler gathers with it. It also converts any element type to or from f32.
struct Copy final : ElementwiseOp<Copy> {
  static constexpr std::string_view kName = "copy";
  /// A stored copy is never computed again, so its input can go at once.
  explicit Copy(bool is_stored = false) : is_stored(is_stored) {}
  [[nodiscard]] Traits traits() const override {
    return {.pointwise = true, .recomputable = !is_stored};
  }
  void differentiate(Backward& backward) const override;

  bool is_stored;
};

/// (x) -> x, with each of its channels repeated `repeats` times, or its only one throughout.
struct Broadcast final : NamedOp<Broadcast> {
  static constexpr std::string_view kName = "broadcast";
  explicit Broadcast(int repeats = 1) : repeats(repeats) {}
  [[nodiscard]] Traits traits() const override {
    return {.pointwise = repeats == 1, .recomputable = true};
  }
  [[nodiscard]] Box region(Shapes shapes, std::size_t operand, const Work& work) const override;
  void differentiate(Backward& backward) const override;

  int repeats;
};

/// (a, b) -> a + b.
struct Add final : ElementwiseOp<Add> {
  static constexpr std::string_view kName = "add";
  [[nodiscard]] bool works_in_place(std::size_t /*input*/) const override { return true; }
  [[nodiscard]] std::shared_ptr<const Op> absorbing(const Op& producer,
                                                    std::size_t /*input*/) const override {
    return producer.with_addend();
  }
  void differentiate(Backward& backward) const override;
};

/// (a, b) -> a * b.
struct Multiply final : ElementwiseOp<Multiply> {
  static constexpr std::string_view kName = "multiply";
  [[nodiscard]] bool works_in_place(std::size_t /*input*/) const override { return true; }
  void differentiate(Backward& backward) const override;
};

/// (a, b) -> a / b. It broadcasts along the channels too, as the next two do.
struct Divide final : ElementwiseOp<Divide> {
  static constexpr std::string_view kName = "divide";
  void differentiate(Backward& backward) const override;
};

/// (a, b) -> 1 where a stands in the relation to b, and else 0.
struct Compare final : ElementwiseOp<Compare> {
  static constexpr std::string_view kName = "compare";
  enum class Relation { less, less_or_equal, equal };
  explicit Compare(Relation relation) : relation(relation) {}

  [[nodiscard]] Traits traits() const override {
    return {.pointwise = true, .recomputable = true, .passes_gradient = false};
  }

  Relation relation;
};

/// (condition, a, b) -> b where the condition is 0, and else a.
struct Select final : ElementwiseOp<Select> {
  static constexpr std::string_view kName = "select";
  void differentiate(Backward& backward) const override;
};

/// (a, b) -> the larger, or NaN if either is.
struct Maximum final : ElementwiseOp<Maximum> {
  static constexpr std::string_view kName = "maximum";
  void differentiate(Backward& backward) const override;
};

/// (a, b) -> a's share in the larger of the two: 1, 0, or a half where they are equal.
struct ShareOfMaximum final : ElementwiseOp<ShareOfMaximum> {
  static constexpr std::string_view kName = "share_of_maximum";
};

}  // namespace ooc
