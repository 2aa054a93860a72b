#include "scheduler/ladder.h"

#include <fmt/format.h>

#include <bit>
#include <utility>

#include "ooc/error.h"
#include "scheduler/cost.h"
#include "scheduler/recompute.h"

namespace ooc {
namespace {

constexpr Bytes kSmallestTileBytes = 4 * kKiB;

}  // namespace

Ladder::Ladder(Program program, const Target& target)
    : plain_(fuse(program)),
      program_(target.layout == plain_->dense_layout ? plain_
                                                     : fuse(std::move(program), target.layout)),
      target_(target) {
  Bytes largest_tensor = kSmallestTileBytes;
  for (const Tensor& tensor : program_->tensors) {
    largest_tensor = std::max(largest_tensor, tensor.shape.bytes());
  }
  Bytes size = std::min(std::bit_ceil(largest_tensor), target.largest_tile_bytes);
  for (; !(coarsest_ = cut(size)); size *= 2) {
    if (size > largest_tensor) {
      throw InputError(fmt::format(
          "the graph needs more than {} tasks a step, the plan-size limit. Use fewer layers.",
          kMostTasks));
    }
  }
  if (target.longest_task_seconds) shorten_tasks(*target.longest_task_seconds);
  for (size = kSmallestTileBytes; size < coarsest_->tiling.tile_bytes && !finest_; size *= 2) {
    finest_ = cut(size);
  }
  if (!finest_ || finest_->least_device_bytes() >= coarsest_->least_device_bytes()) {
    finest_ = coarsest_;
  }
}

SharedGraph Ladder::finer_than(const SharedGraph& graph) const {
  for (Bytes size = graph->tiling.tile_bytes / 2; size > finest_->tiling.tile_bytes; size /= 2) {
    if (SharedGraph finer = cut(size)) return finer;
  }
  return graph == finest_ ? nullptr : finest_;
}

SharedGraph Ladder::cut(Bytes tile_bytes) const {
  return chunk(tile(program_, tile_bytes), target_);
}

SharedGraph Ladder::cut_variant(const Variant& variant) const {
  const auto deferring =
      variant.deferrals.empty() ? plain_ : fuse(with_deferrals(*plain_, variant.deferrals));
  Program program = with_recomputation(*deferring, variant.flops_per_recomputed_byte,
                                       variant.repeated_in_each_stage)
                        .value_or(*deferring);
  return chunk(tile(fuse(std::move(program), target_.layout, variant.parts), variant.tile_bytes,
                    variant.style),
               target_);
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
