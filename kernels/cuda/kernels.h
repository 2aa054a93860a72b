// The CUDA backend's arithmetic, as the runtime sees it.
#pragma once

#include "kernels/cuda/rehearsal_room.h"
#include "kernels/cuda/tuned_convolution.h"
#include "kernels/products.h"

namespace ooc::kernels::cuda {

/// Sends convolutions and matrix products to cuDNN or cuBLAS, and all else to the functors. For one
/// thread at a time.
class Kernels {
 public:
  /// `architecture` is the card's, such as 86 for sm_86.
  Kernels(cudaStream_t stream, int architecture, bool allow_tf32);

  /// Runs each kind of library call once, since the libraries take memory at first use. False if
  /// cuDNN cannot convolve on this card.
  bool warm_up();

  /// If a library does the call: chooses how, and runs it in `room`, so that the library loads its
  /// kernels now. False if it finds that a large convolution is left to plain loops.
  bool rehearse(const Call& call, RehearsalRoom& room, Rankings& rankings);

  /// Enqueues the call on the stream. Returns how many launches or library calls may be pending.
  int execute(const Call& call);

  /// As `Device::count_ways` and `Device::launch_by`.
  int count_ways(const Call& call);
  void execute_by(const Call& call, int way);

  [[nodiscard]] const Troubles& cudnn_troubles() const { return cudnn_.troubles(); }

 private:
  std::span<const Method> methods(const Call& call);
  int multiply(const Products& products, Scratch workspace);

  cudaStream_t stream_;
  Owned<cublasHandle_t, cublasDestroy_v2> cublas_;
  TunedConvolution cudnn_;
};

}  // namespace ooc::kernels::cuda
