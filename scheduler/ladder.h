#pragma once

#include "scheduler/chunk.h"
#include "scheduler/defer.h"

namespace ooc {

using SharedGraph = std::shared_ptr<const TaskGraph>;

/// All that decides the tasks of a program. The defaults give a rung of its ladder.
struct Variant {
  Bytes tile_bytes = 0;
  CutStyle style;
  PartsInPlace parts = PartsInPlace::all;
  double flops_per_recomputed_byte = 0;
  std::vector<TensorId> repeated_in_each_stage;
  std::vector<Deferral> deferrals;

  friend bool operator==(const Variant&, const Variant&) = default;
};

/// One program at each tile size, in powers of two, from the largest that is of use to the
/// smallest that stays within the plan-size limit.
class Ladder {
 public:
  /// Throws InputError past that limit.
  Ladder(Program program, const Target& target);

  [[nodiscard]] const FusedProgram& program() const { return *program_; }
  /// Without the copies that the target's layout needs.
  [[nodiscard]] const FusedProgram& plain_program() const { return *plain_; }
  [[nodiscard]] const SharedGraph& coarsest() const { return coarsest_; }
  /// Its needs are the minimum budgets.
  [[nodiscard]] const SharedGraph& finest() const { return finest_; }

  /// Null after the finest.
  [[nodiscard]] SharedGraph finer_than(const SharedGraph& graph) const;

  /// Null past the plan-size limit. Its tensors and stages are those of `plain_program`.
  [[nodiscard]] SharedGraph cut_variant(const Variant& variant) const;

 private:
  [[nodiscard]] SharedGraph cut(Bytes tile_bytes) const;
  void shorten_tasks(double limit);

  std::shared_ptr<const FusedProgram> plain_;
  std::shared_ptr<const FusedProgram> program_;
  const Target& target_;
  SharedGraph coarsest_;
  SharedGraph finest_;
};

}  // namespace ooc
