#pragma once

#include "scheduler/chunk.h"

namespace ooc {

using SharedGraph = std::shared_ptr<const TaskGraph>;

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
