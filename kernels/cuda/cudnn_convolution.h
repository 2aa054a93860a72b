#pragma once

#include <span>
#include <vector>

#include "kernels/cuda/check.h"
#include "kernels/cuda/scratch.h"

namespace ooc::kernels::cuda {

using Scratch = std::span<std::byte>;

/// One way to have cuDNN do a convolution.
struct Method {
  /// Whether the operands are first transposed to NCHW, where older cards have their fast kernels.
  bool planar = false;
  int algorithm = 0;  ///< In the pass's own enumeration.
};

/// Convolutions through cuDNN, with deterministic algorithms only. For one thread at a time.
class CudnnConvolution {
 public:
  CudnnConvolution(cudaStream_t stream, bool allow_tf32);

  /// Those that fit the scratch: first the ones without a transposition, each in cuDNN's own order.
  std::vector<Method> methods(const ConvolutionCall& call, Bytes scratch_bytes);

  /// Enqueues the call by one of its `methods`. cuDNN may still refuse, and another can then run.
  cudnnStatus_t run(const ConvolutionCall& call, Method method, Scratch scratch);

 private:
  using Tensor = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;
  struct Operand;

  void describe(const ConvolutionCall& call, bool planar);
  std::vector<int> algorithms(const ConvolutionCall& call, Bytes workspace_bytes);
  cudnnStatus_t convolve(Convolution::Pass pass, int algorithm, const std::array<Operand, 3>& xwy,
                         bool accumulates, Scratch workspace);
  cudnnStatus_t move(const Operand& from, const Operand& to, bool accumulates);

  cudaStream_t stream_;
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
  // cuDNN reads a descriptor only during a call, so these serve every launch in turn.
  Tensor x_, y_, from_, to_;
  Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor> w_;
  Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor> convolution_;
  cudnnMathType_t math_;
};

inline bool is_refusal(cudnnStatus_t status) {
  return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED;
}

}  // namespace ooc::kernels::cuda
