// The list of kernels, shared by all backends. A backend supplies a Launcher, whose calls run a
// functor in any order and in parallel:
//
//   map(sizes, functor, operands...)
//       functor(elements...) at each position. See kernels/operands.h.
//   copy(from, to)
//       A map that is also fast between layouts.
//   reduce(Total, sizes, results, functor, operands...)
//       functor(totals..., elements...) adds a position's terms to its Functor::kTotals totals, 1
//       or 2. Launcher::Sum is the backend's sum. The order of the terms never depends on timing.
//   gather(result, sources, functor, cost = 1)
//       functor(Pixel)(run) for each run of the result's channels, where the functor finds its own
//       pixels of the sources. `run.load(source, pixel)` gives an array by lane,
//       `run.store(result, pixel, value_of_lane)` writes one, `run.lanes(value)` makes a local one,
//       and `run.each(body)` visits the lanes. `cost` is the work per element, in simple
//       operations.
//   for_each(result, functor, cost = 1)
//       functor(Pixel, Range channels), for kernels that find their own channels too.
//   convolve(op, call)
//
// A functor that sets `kIsCostly` is bound by its arithmetic, and gets a CPU's widest vectors.
//
// A MatMul has no functor. Each backend gives it to its matrix library: see kernels/products.h.
#pragma once

#include <string>

#include "kernels/functors/activation.h"
#include "kernels/functors/arithmetic.h"
#include "kernels/functors/attention.h"
#include "kernels/functors/convolution.h"
#include "kernels/functors/cross_entropy.h"
#include "kernels/functors/dice.h"
#include "kernels/functors/element_losses.h"
#include "kernels/functors/embedding.h"
#include "kernels/functors/normalization.h"
#include "kernels/functors/optimizers.h"
#include "kernels/functors/pixel_shuffle.h"
#include "kernels/functors/pooling.h"
#include "kernels/functors/reduction.h"
#include "kernels/functors/resample.h"
#include "kernels/functors/reshape.h"
#include "kernels/functors/row_norm.h"
#include "kernels/functors/slicing.h"
#include "kernels/functors/softmax.h"
#include "kernels/functors/token_loss.h"
#include "kernels/functors/updates.h"
#include "ooc/error.h"

namespace ooc::kernels {

using OpsWithKernels = decltype(
    ActivationKernels{} + ArithmeticKernels{} + AttentionKernels{} + ConvolutionKernels{} +
    CrossEntropyKernels{} + DiceKernels{} + ElementLossesKernels{} + EmbeddingKernels{} +
    NormalizationKernels{} + OptimizersKernels{} + PixelShuffleKernels{} + PoolingKernels{} +
    ReductionKernels{} + ResampleKernels{} + ReshapeKernels{} + RowNormKernels{} +
    SlicingKernels{} + SoftmaxKernels{} + TokenLossKernels{} + UpdatesKernels{});

template <class... Ops, class Launcher>
void dispatch_among(OpList<Ops...>, Launcher& launcher, const Call& call) {
  const auto try_run = [&](const auto* op) {
    if (op != nullptr) run(launcher, *op, call);
    return op != nullptr;
  };
  if (!(try_run(op_cast<Ops>(*call.op)) || ...)) {
    throw InternalError("operator " + std::string(call.op->name()) + " has no kernel");
  }
}

template <class Launcher>
void dispatch(Launcher& launcher, const Call& call) {
  dispatch_among(OpsWithKernels{}, launcher, call);
}

}  // namespace ooc::kernels
