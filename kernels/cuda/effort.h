// What a launch costs on a card. Free of CUDA, so that any machine can plan for one.
#pragma once

#include "kernels/cuda/frame.h"
#include "kernels/cuda/instructions.h"
#include "kernels/cuda/launch_sizes.h"
#include "kernels/cuda/scratch.h"

namespace ooc::kernels::cuda {

inline constexpr int kLanes = 4;

/// The launch's largest operand, whose order a kernel follows.
inline const View& leading_operand(const Call& call) {
  const View* leader = &call.output();
  for (const View& view : std::span(call.operands.data(), call.operand_count)) {
    if (view.shape().elements() > leader->shape().elements()) leader = &view;
  }
  return *leader;
}

/// The elements that lie side by side from the view's first on.
constexpr std::int64_t run_of(const View& view) {
  const Shape shape = view.shape();
  const Strides strides = view.strides();
  std::int64_t run = 1;
  for (std::int64_t before = 0; run != before;) {
    before = run;
    for (int axis = Axis::c; axis >= 0; --axis) run *= strides[axis] == run ? shape[axis] : 1;
  }
  return run;
}

constexpr bool has_channels_first(const View& view) { return view.strides().c > 1; }

/// A reduction's second launch, and the partial totals that it reads. It has none if one block
/// takes all the terms of a result. See ReduceGrid.
inline Effort merging_effort(const Call& call, const View& terms) {
  const Shape shape = terms.shape();
  const Shape results = call.output().shape();
  const bool sums_planes = results.c == shape.c && results.h < shape.h;
  const bool blocks_lie_along_terms =
      sums_planes && has_channels_first(terms) && run_of(terms) % kLanes == 0;
  const std::int64_t block_terms = kTermsPerThread * kBlockThreads * kLanes;
  if (blocks_lie_along_terms && shape.pixels() / results.n < 2 * block_terms) return {};
  return {1, 0, 2 * static_cast<double>(call.scratch_bytes)};
}

/// One of our own kernels takes as long as its bytes or as its instructions, whichever is longer.
/// The instructions that memory does not hide count as arithmetic.
inline Effort own_kernel_effort(const Call& call, Effort effort, double flops_per_byte) {
  constexpr double kFlopsPerInstruction = 2;
  const InstructionCeiling ceiling = instruction_ceiling(call.op->name());
  const View& leader = leading_operand(call);
  const auto elements = static_cast<double>(leader.shape().elements());
  bool takes_vectors = !(ceiling.gathers && has_channels_first(leader));
  for (const View& view : std::span(call.operands.data(), call.operand_count)) {
    if (view.shape().pixels() != leader.shape().pixels()) continue;
    const bool crosses = view.shape().c > 1 && view.shape().pixels() > 1 &&
                         has_channels_first(view) != has_channels_first(leader);
    if (crosses) effort.bytes += static_cast<double>(view.box().bytes());  // In half-used lines.
    takes_vectors = takes_vectors && !crosses && run_of(view) % kLanes == 0;
  }
  if (call.scratch_bytes > 0) effort += merging_effort(call, leader);
  const int instructions = takes_vectors ? ceiling.vector_path : ceiling.general_path;
  effort.flops = std::max(
      effort.flops, kFlopsPerInstruction * instructions * elements - flops_per_byte * effort.bytes);
  return effort;
}

/// See Target::effort. `flops_per_byte` is the card's balance of arithmetic and memory.
inline Effort effort(const Call& call, Regions regions, double flops_per_byte) {
  Effort total = Effort::of(*call.op, regions);
  if (call.accumulates) total.bytes += static_cast<double>(call.output().box().bytes());
  if (call.op->name() == MatMul::kName) return total;
  const auto* op = op_cast<Convolution>(*call.op);
  if (op == nullptr) return own_kernel_effort(call, total, flops_per_byte);
  const auto convolution = ConvolutionCall::of(*op, call);
  if (goes_to_cublas(convolution)) return total;
  if (const Bytes staged = staging_bytes(convolution, layout_of(convolution)); staged > 0) {
    total += {2, 0, 2 * static_cast<double>(staged)};
  }
  return total;
}

}  // namespace ooc::kernels::cuda
