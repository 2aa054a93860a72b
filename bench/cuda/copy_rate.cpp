#include "bench/copy_rate.h"

#include <chrono>

#include "graph/shape.h"
#include "kernels/cuda/check.h"

namespace ooc {

std::optional<double> card_copy_rate() {
  namespace cuda = kernels::cuda;
  constexpr Bytes kBytes = 128 * kMiB;  // More than any card's cache.
  constexpr int kCopies = 10;
  const cuda::DeviceMemory from = cuda::try_allocate(kBytes);
  const cuda::DeviceMemory to = cuda::try_allocate(kBytes);
  if (!from || !to) return {};
  const auto stream = cuda::make<cuda::Owned<cudaStream_t, cudaStreamDestroy>>(
      "cudaStreamCreateWithFlags", cudaStreamCreateWithFlags, cudaStreamNonBlocking);
  OOC_CUDA(cudaMemsetAsync, from.get(), 1, kBytes, stream.get());
  double best = 0;
  for (int round = 0; round < 3; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int copy = 0; copy < kCopies; ++copy) {
      OOC_CUDA(cudaMemcpyAsync, to.get(), from.get(), kBytes, cudaMemcpyDeviceToDevice,
               stream.get());
    }
    OOC_CUDA(cudaStreamSynchronize, stream.get());
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    best = std::max(best, 2.0 * kCopies * kBytes / seconds.count());
  }
  return best;
}

}  // namespace ooc
