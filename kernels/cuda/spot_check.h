// A library's convolution against plain loops on the host, at a few outputs.
#pragma once

#include <functional>

#include "kernels/convolution_call.h"
#include "kernels/cuda/check.h"

namespace ooc::kernels::cuda {

enum class Verdict { right, wrong, failed };

/// Fills the call's operands, which lie in one allocation, with pseudo-random numbers. Then has
/// `convolve` enqueue the call, or return false, and compares the result's corners and some other
/// elements. Meanwhile it pins 1 MiB of the host's memory.
Verdict spot_check(const ConvolutionCall& call, bool allow_tf32, cudaStream_t stream,
                   const std::function<bool()>& convolve);

}  // namespace ooc::kernels::cuda
