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
  int segments = 1;  ///< See `with_recomputation`.

  friend bool operator==(const Variant&, const Variant&) = default;
};

/// One program at each tile size, in powers of two, from the largest that is of use to the
/// smallest that stays within `kUsualPlanSize`. Where that one needs much of the device, the ladder
/// goes on with *large plans*, which are only estimated until a budget calls for one.
class Ladder {
 public:
  /// Throws InputError past that limit.
  Ladder(Program program, const Target& target);

  [[nodiscard]] const FusedProgram& program() const { return *program_; }
  /// Without the copies that the target's layout needs.
  [[nodiscard]] const FusedProgram& plain_program() const { return *plain_; }
  [[nodiscard]] const SharedGraph& coarsest() const { return coarsest_; }
  [[nodiscard]] const SharedGraph& finest() const { return finest_; }

  [[nodiscard]] Bytes least_device_bytes() const;

  /// What a device budget of at least that leads to.
  struct Needs {
    Bytes host_cache_bytes = 0;  ///< The least in which tiles can pass through the host.
    Bytes plan_bytes = 0;        ///< Host memory for making and keeping a large plan, or else 0.
  };
  [[nodiscard]] Needs needs_at(Bytes device_bytes) const;

  /// For a budget that `finest` does not fit. Null if no plan does.
  [[nodiscard]] SharedGraph cut_large(Bytes device_bytes) const;

  /// Null after the finest.
  [[nodiscard]] SharedGraph finer_than(const SharedGraph& graph) const;

  /// Null past the plan-size limit. Its tensors and stages are those of `plain_program`.
  [[nodiscard]] SharedGraph cut_variant(const Variant& variant,
                                        PlanSize limit = kUsualPlanSize) const;

 private:
  [[nodiscard]] SharedGraph cut(Bytes tile_bytes) const;
  void shorten_tasks(double limit);
  void estimate_large_plans();

  struct LargePlan {
    Bytes tile_bytes = 0;
    ChunkEstimate estimate;
  };
  [[nodiscard]] const LargePlan& large_plan_for(Bytes device_bytes) const;

  std::shared_ptr<const FusedProgram> plain_;
  std::shared_ptr<const FusedProgram> program_;
  const Target& target_;
  SharedGraph coarsest_;
  SharedGraph finest_;
  std::vector<LargePlan> large_plans_;  // Each needs less of the device than the one before.
};

}  // namespace ooc
