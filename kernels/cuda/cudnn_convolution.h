#pragma once

#include "kernels/cuda/cudnn_legacy.h"
#include "kernels/cuda/staging.h"

namespace ooc::kernels::cuda {

/// One way to have cuDNN do the calls of one size.
struct Method {
  /// Such as "nchw 6" or "nhwc eng34_k2=1".
  [[nodiscard]] std::string label() const;

  Staging staging;
  Algorithm algorithm;
  bool is_reserve = false;  ///< Only for when the others have failed.
};

/// All that a call's methods depend on.
using Sizes = std::array<std::int64_t, 21>;
Sizes sizes_of(const ConvolutionCall& call, Bytes scratch_bytes);

/// What has gone wrong with cuDNN, in words for the user.
class Troubles {
 public:
  void note(const Outcome& outcome);

  /// The likeliest reason for a call to have no method.
  [[nodiscard]] std::string gravest() const;
  /// A fault of the driver or the libraries, even if it cost only some of the algorithms.
  [[nodiscard]] const std::optional<std::string>& installation() const { return installation_; }
  [[nodiscard]] int failed_allocations() const { return failed_allocations_; }

 private:
  Outcome gravest_;
  std::optional<std::string> installation_;
  int failed_allocations_ = 0;
};

/// Convolutions through cuDNN, with deterministic algorithms only. For one thread at a time.
class CudnnConvolution {
 public:
  /// `architecture` is the card's, such as 86 for sm_86.
  CudnnConvolution(cudaStream_t stream, int architecture, bool allow_tf32);

  /// Those that fit the scratch: first the ones in the call's own layout, each in cuDNN's order.
  /// Of the graph API's engines, it prepares more than the first only `for_timing`.
  std::vector<Method> methods(const ConvolutionCall& call, Bytes scratch_bytes, bool for_timing);

  /// Enqueues the call by one of its `methods`. cuDNN may still refuse, and another can then run.
  Outcome run(const ConvolutionCall& call, const Method& method, Scratch scratch);

  [[nodiscard]] const Troubles& troubles() const { return troubles_; }

 private:
  cudaStream_t stream_;
  bool uses_graph_api_;
  bool allows_tf32_;
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
  LegacyCalls legacy_;
  Troubles troubles_;
};

}  // namespace ooc::kernels::cuda
