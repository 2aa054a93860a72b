// Programs for a caller who owns the tensors. Each input, output and state with no elements of its
// own is an *argument*, which the caller supplies by name for each run.
//
// Arguments lie in PyTorch's order, but inputs and outputs of four axes have axis 1 last, and so
// do their gradients. For those of weights, see `TracedCall::gradient_sizes`.
#pragma once

#include <string>
#include <vector>

#include "model/network.h"
#include "model/trace/trace.h"

namespace ooc {

struct TracedCall {
  Program program;
  std::vector<TensorId> gradients;  ///< The outputs of the backward pass.
  /// By weight: its elements as [a, b, c], where its gradient lies as [a, c, b].
  std::map<std::string, Dims> gradient_sizes;
  std::vector<std::string> counters;  ///< Of a batch norm's batches, once for each that it sees.
};

/// The forward pass writes `output_name_of` each output, and tracks statistics. If it `learns`, the
/// backward pass takes `gradient_name_of` each output that passes one, and writes
/// `gradient_state_of` each input and weight that gets one. Throws InputError.
TracedCall build_call(const Trace& trace, bool learns);

/// One step on parameters that are named "0", "1" and so on. The other arguments are named like
/// "0:gradient" and "0:exp_avg". Throws InputError.
Program build_optimizer_step(const Fields& optimizer, const std::vector<Dims>& parameters);

}  // namespace ooc
