#pragma once

#include <cuda_runtime_api.h>

#include "kernels/call.h"

namespace ooc::kernels::cuda {

/// Enqueues a call as the project's own kernels. A convolution is done by its definition.
/// Returns how many launches may be pending.
int launch_functors(const Call& call, cudaStream_t stream);

/// Loads all of them, which CUDA would otherwise do, and take memory for, at their first launch.
/// Fails if the build holds no code that the current card can run.
cudaError_t load_functors();

}  // namespace ooc::kernels::cuda
