// Runs the routines of model/routines.h, for any number of models, inside one pair of budgets. The
// tiers hold nothing between two runs but the frames of calls that await their backward pass.
#pragma once

#include <map>
#include <set>

#include "model/routines.h"
#include "runtime/engine.h"
#include "storage/frames.h"
#include "train/planning.h"

namespace ooc {

using Arguments = std::map<std::string, std::shared_ptr<const WeightSource>>;

/// The plans of a forward pass and of any backward pass, or of an optimizer's step.
struct Routine {
  PlanSummary summary;  ///< Of one run of each pass. Its disk traffic leaves the frame out.
  std::vector<std::set<std::string>> arguments;  ///< By pass.
  std::map<std::string, Dims> gradient_sizes;    ///< See `TracedCall`.
  std::vector<std::string> counters;             ///< See `TracedCall`.
  Bytes frame_bytes = 0;
  bool was_remembered = false;  ///< Whether an earlier search has spared this one.

  // For the engine.
  PlanSet plans;
  std::map<std::string, Bytes> frame_addresses;
  std::shared_ptr<Arguments> bound = std::make_shared<Arguments>();  ///< What the plans read now.
  bool has_run = false;
};

/// One thread may use it at a time.
class SharedEngine {
 public:
  /// Opens the backend. Throws InputError or RunError.
  explicit SharedEngine(Options options);

  // They throw InputError or BudgetError.
  std::shared_ptr<Routine> plan_call(const Trace& trace, bool learns, bool uses_bf16);
  std::shared_ptr<Routine> plan_optimizer(const Fields& optimizer,
                                          const std::vector<Dims>& parameters);

  /// The two passes of one call take the same frame, of at least the routine's `frame_bytes`.
  void run(const std::shared_ptr<Routine>& routine, std::size_t pass, Arguments arguments,
           const Frame& frame, const StepInputs& inputs);

  /// It has the part of the host budget that the plans leave.
  [[nodiscard]] const std::shared_ptr<FramePool>& pool() const { return pool_; }

 private:
  void plan(Routine& routine, std::vector<Program> programs);
  Planned plan_within(const std::vector<Program>& programs, Bytes host_bytes, Routine& routine);
  void load(const std::shared_ptr<Routine>& routine);

  Options options_;
  std::unique_ptr<Device> device_;  // Until there is an engine.
  EarlierPlans machine_;
  std::shared_ptr<FramePool> pool_;
  std::unique_ptr<Engine> engine_;
  std::shared_ptr<Routine> loaded_;  // The engine has its plans.
};

}  // namespace ooc
