#pragma once

#include <vector>

#include "graph/op.h"

namespace ooc {

/// A factor of an axis of x that is also a factor of an axis of y. Reshaping [6] to [2, 3] has two.
struct Factor {
  /// The position along `axis` is the sum, over its factors, of each one's index times its `step`.
  struct Place {
    int axis = 0;
    int step = 1;

    friend bool operator==(Place, Place) = default;
  };

  int size = 1;
  Place x, y;
};

/// A range of indices for each factor: elements that one strided copy moves.
using FactorBox = std::vector<Range>;

/// (x) -> the same elements, with the axes split, merged and reordered.
///
/// An axis of x that y keeps follows y's loop. Other axes of x have loops of their own, and each
/// piece of work fills in the elements that it has. Only pieces that have some get a task, so the
/// tasks are linear in the tiles, times the size of the shorter axis if two change places.
struct Reshape final : NamedOp<Reshape> {
  static constexpr std::string_view kName = "reshape";
  /// Each factor has a size above 1.
  Reshape(std::vector<Factor> factors, Shape x, Shape y);

  [[nodiscard]] Traits traits() const override { return {.sparse = true}; }
  [[nodiscard]] LoopNest loops(Shapes shapes) const override;
  [[nodiscard]] Box region(Shapes shapes, std::size_t operand, const Work& work) const override;
  [[nodiscard]] Range needed(Shapes shapes, const Work& work, int loop) const override;
  void differentiate(Backward& backward) const override;

  /// The elements that are in both regions.
  [[nodiscard]] std::vector<FactorBox> shared(const Box& x, const Box& y) const;

  std::vector<Factor> factors;

 private:
  static constexpr int kNoLoop = -1;
  std::array<int, kAxes> loop_of_x_{kNoLoop, kNoLoop, kNoLoop, kNoLoop, kNoLoop, kNoLoop};
};

}  // namespace ooc
