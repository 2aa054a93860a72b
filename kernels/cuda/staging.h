// Copies of a convolution's operands, for a library that cannot use them where they lie.
#pragma once

#include "kernels/cuda/cudnn_algorithm.h"

namespace ooc::kernels::cuda {

/// How a call's operands are shown to cuDNN.
struct Staging {
  /// What the copies take of the scratch.
  [[nodiscard]] Bytes bytes(const ConvolutionCall& call) const;
  /// Whether the result goes through the scratch. If so, the algorithm must not add to it.
  [[nodiscard]] bool holds_result(const ConvolutionCall& call) const;

  /// Enqueues the copies in, the algorithm and, unless that fails, the copy out.
  [[nodiscard]] Outcome run(const ConvolutionCall& call, const Algorithm& algorithm,
                            Scratch scratch, cudaStream_t stream) const;

  Layout layout = Layout::channels_last;
  bool algorithm_can_add = true;
};

}  // namespace ooc::kernels::cuda
