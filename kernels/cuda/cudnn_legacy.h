#pragma once

#include "kernels/cuda/cudnn_algorithm.h"

namespace ooc::kernels::cuda {

/// cuDNN's legacy convolution calls, which serve every card and can add to their result. For one
/// thread at a time. It must outlive the algorithms that it offers.
class LegacyCalls {
 public:
  LegacyCalls(cudnnHandle_t handle, bool allow_tf32);

  Offer offer(const Problem& problem, bool accumulates, Bytes workspace_bytes);

 private:
  using Tensor = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;

  /// cuDNN needs both to pick a kernel.
  struct Choice {
    int number = 0;  ///< In the pass's own enumeration.
    cudnnMathType_t math = CUDNN_FMA_MATH;

    friend bool operator==(Choice, Choice) = default;
  };

  void describe(const Problem& problem, cudnnMathType_t math);
  [[nodiscard]] std::optional<cudnnMathType_t> math_for(cudnnMathType_t listed) const;
  template <class Performance, class Rank, class Measure, class... Descriptors>
  std::vector<Choice> usable(Bytes workspace_bytes, std::vector<Outcome>& obstacles, Rank rank,
                             Measure measure, Descriptors... descriptors);
  cudnnStatus_t convolve(const Problem& problem, Choice choice, bool accumulates,
                         const Addresses& at);

  cudnnHandle_t handle_;
  cudnnMathType_t usual_math_;
  // cuDNN reads a descriptor only during a call, so these serve every launch in turn.
  Tensor x_, y_;
  Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor> w_;
  Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor> convolution_;
};

}  // namespace ooc::kernels::cuda
