// The CPU's convolution algorithms. Each `_scratch` function gives the bytes that its algorithm
// wants when about `allowance` are on offer, or 0 if it does not suit the call. Each `try_`
// function runs the algorithm if it suits the call and fits the scratch.
#pragma once

#include <optional>
#include <span>

#include "kernels/functors/convolution.h"

namespace ooc::kernels::cpu {

using Scratch = std::span<std::byte>;

/// Winograd's F(4x4, 3x3): a quarter of the multiplications, for dense 3x3 filters, and for
/// small ones of 3x3x3.
Bytes winograd_scratch(const ConvolutionCall& call, Bytes allowance);
bool try_winograd(const ConvolutionCall& call, Scratch scratch);
/// Beside reading and writing the operands. Empty if `try_winograd` would decline.
std::optional<Effort> winograd_effort(const ConvolutionCall& call, Bytes scratch);

/// Moves the filter's columns among the outputs, for too few of those to fill a GEMM.
Bytes folded_scratch(const ConvolutionCall& call, Bytes allowance);
bool try_folded(const ConvolutionCall& call, Scratch scratch);

/// Copies each window into a row of a matrix, for inputs with too few channels to fill a GEMM.
Bytes unfolded_scratch(const ConvolutionCall& call, Bytes allowance);
bool try_unfolded(const ConvolutionCall& call, Scratch scratch);

/// For one input and one output channel in each group. It needs no scratch.
bool try_depthwise(const ConvolutionCall& call);

/// One GEMM per tap and row, on the tensors where they lie. Suits every call, with no scratch.
void convolve_by_taps(const ConvolutionCall& call);

}  // namespace ooc::kernels::cpu
