#pragma once

namespace ooc::kernels::cuda {

// NOLINTNEXTLINE(modernize-avoid-c-arrays): CUDA's form for memory whose size the launch gives.
extern __shared__ double block_memory[];

template <class T>
__device__ T* shared_memory() {
  return reinterpret_cast<T*>(block_memory);
}

}  // namespace ooc::kernels::cuda
