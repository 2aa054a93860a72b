// The only file that nvcc compiles: the kernel templates, instantiated for every functor.
#include "kernels/cuda/functors.h"

#include <vector>

#include "kernels/cuda/check.h"
#include "kernels/cuda/launcher.h"
#include "kernels/dispatch.h"

namespace ooc::kernels::cuda {

std::vector<const void*>& all_kernels() {
  static std::vector<const void*> kernels;
  return kernels;
}

/// Naming it anywhere lists the kernel when the module loads.
template <auto kKernel>
const bool kListed = (all_kernels().push_back(reinterpret_cast<const void*>(kKernel)), true);

struct StreamQueue {
  cudaStream_t stream;

  template <auto kKernel, class... Arguments>
  void launch(const LaunchShape& shape, const Arguments&... arguments) const {
    static_cast<void>(kListed<kKernel>);
    kKernel<<<shape.blocks, shape.threads, shape.shared_bytes, stream>>>(arguments...);
    check(cudaGetLastError(), "a kernel launch");
  }

  void drain() const { OOC_CUDA(cudaStreamSynchronize, stream); }
};

int launch_functors(const Call& call, cudaStream_t stream) {
  Launcher launcher(StreamQueue{stream});
  dispatch(launcher, call);
  return launcher.launches();
}

cudaError_t load_functors() {
  for (const void* kernel : all_kernels()) {
    cudaFuncAttributes attributes{};
    const cudaError_t status = cudaFuncGetAttributes(&attributes, kernel);
    if (status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

}  // namespace ooc::kernels::cuda
