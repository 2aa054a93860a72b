#include "scheduler/ladder.h"

#include <fmt/format.h>

#include <bit>
#include <utility>

#include "ooc/error.h"
#include "scheduler/cost.h"
#include "scheduler/precision.h"
#include "scheduler/recompute.h"

namespace ooc {
namespace {

constexpr Bytes kSmallestTileBytes = 4 * kKiB;
/// A smaller minimum is of use to nobody.
constexpr Bytes kSmallEnoughBytes = 32 * kMiB;
constexpr PlanSize kLargestPlanSize{4'000'000, 64'000'000};

/// A little more than the peak resident size of `ooc-run plan` on large graphs.
Bytes bytes_to_plan(PlanSize size) { return 256 * size.tasks + 160 * size.uses; }

}  // namespace

Ladder::Ladder(Program program, const Target& target) : target_(target) {
  program = with_its_precision(std::move(program), target);
  plain_ = fuse(program);
  program_ =
      target.layout == plain_->dense_layout ? plain_ : fuse(std::move(program), target.layout);
  Bytes largest_tensor = kSmallestTileBytes;
  for (const Tensor& tensor : program_->tensors) {
    largest_tensor = std::max(largest_tensor, tensor.shape.bytes());
  }
  Bytes size = std::min(std::bit_ceil(largest_tensor), target.largest_tile_bytes);
  for (; !(coarsest_ = cut(size)); size *= 2) {
    if (size > largest_tensor) {
      throw InputError(fmt::format(
          "the graph needs more than {} tasks a step, the plan-size limit. Use fewer layers.",
          kUsualPlanSize.tasks));
    }
  }
  if (target.longest_task_seconds) shorten_tasks(*target.longest_task_seconds);
  for (size = kSmallestTileBytes; size < coarsest_->tiling.tile_bytes && !finest_; size *= 2) {
    finest_ = cut(size);
  }
  if (!finest_ || finest_->least_device_bytes() >= coarsest_->least_device_bytes()) {
    finest_ = coarsest_;
  }
  estimate_large_plans();
}

void Ladder::estimate_large_plans() {
  for (Bytes size = finest_->tiling.tile_bytes / 2;
       size >= kSmallestTileBytes && least_device_bytes() > kSmallEnoughBytes; size /= 2) {
    const Tiling tiling = tile(program_, size, {}, target_.widest_whole_row);
    if (tiling.task_count > kLargestPlanSize.tasks || tiling.tile_count > kLargestPlanSize.uses)
      return;
    const ChunkEstimate estimate = estimate_chunks(tiling, target_);
    if (estimate.size.uses > kLargestPlanSize.uses) return;
    // A task that cannot be cut must not shrink all others.
    if (estimate.least_device_bytes <= least_device_bytes() / 8 * 7)
      large_plans_.push_back({size, estimate});
  }
}

Bytes Ladder::least_device_bytes() const {
  return large_plans_.empty() ? finest_->least_device_bytes()
                              : large_plans_.back().estimate.least_device_bytes;
}

const Ladder::LargePlan& Ladder::large_plan_for(Bytes device_bytes) const {
  return *std::find_if(large_plans_.begin(), large_plans_.end() - 1, [&](const LargePlan& plan) {
    return plan.estimate.least_device_bytes <= device_bytes;
  });
}

Ladder::Needs Ladder::needs_at(Bytes device_bytes) const {
  if (large_plans_.empty() || device_bytes >= finest_->least_device_bytes())
    return {finest_->least_host_bytes()};
  const ChunkEstimate& estimate = large_plan_for(device_bytes).estimate;
  return {estimate.least_host_bytes, bytes_to_plan(estimate.size)};
}

SharedGraph Ladder::cut_large(Bytes device_bytes) const {
  constexpr PlanSize kAnySize{4 * kLargestPlanSize.tasks, 4 * kLargestPlanSize.uses};
  const Bytes size = large_plan_for(device_bytes).tile_bytes;
  // Where grids do not nest, as after a crop, a task may need more than those of the estimate.
  for (const Bytes tile_bytes : {size, size / 2}) {
    SharedGraph graph =
        chunk(tile(program_, tile_bytes, {}, target_.widest_whole_row), target_, kAnySize);
    if (graph && graph->least_device_bytes() <= device_bytes) return graph;
  }
  return nullptr;
}

SharedGraph Ladder::finer_than(const SharedGraph& graph) const {
  for (Bytes size = graph->tiling.tile_bytes / 2; size > finest_->tiling.tile_bytes; size /= 2) {
    if (SharedGraph finer = cut(size)) return finer;
  }
  return graph == finest_ ? nullptr : finest_;
}

SharedGraph Ladder::cut(Bytes tile_bytes) const {
  return chunk(tile(program_, tile_bytes, {}, target_.widest_whole_row), target_);
}

SharedGraph Ladder::cut_variant(const Variant& variant, PlanSize limit) const {
  const auto deferring =
      variant.deferrals.empty() ? plain_ : fuse(with_deferrals(*plain_, variant.deferrals));
  Program program = with_recomputation(*deferring, variant.flops_per_recomputed_byte,
                                       variant.repeated_in_each_stage, variant.segments)
                        .value_or(*deferring);
  return chunk(tile(fuse(std::move(program), target_.layout, variant.parts), variant.tile_bytes,
                    variant.style, target_.widest_whole_row),
               target_, limit);
}

void Ladder::shorten_tasks(double limit) {
  constexpr double kWorthwhile = 0.75;  // A task that cannot be cut must not shrink all others.
  const auto longest = [&](const SharedGraph& graph) {
    double seconds = 0;
    for (const Effort& effort : graph->efforts)
      seconds = std::max(seconds, compute_seconds(target_, effort));
    return seconds;
  };
  for (Bytes size = coarsest_->tiling.tile_bytes / 2;
       size >= kSmallestTileBytes && longest(coarsest_) > limit; size /= 2) {
    SharedGraph finer = cut(size);
    if (!finer) return;
    if (longest(finer) < kWorthwhile * longest(coarsest_)) coarsest_ = std::move(finer);
  }
}

}  // namespace ooc
