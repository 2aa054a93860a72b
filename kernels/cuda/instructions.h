// The most instructions that a kernel may take for each element, in sm_52's machine code. The
// simulator charges these, and scripts/check_machine_code.py reads this file and holds the build to
// them.
#pragma once

#include <array>
#include <string_view>

namespace ooc::kernels::cuda {

struct InstructionCeiling {
  std::string_view op;
  std::string_view functor;
  int vector_path;
  int general_path;
};

// A pool's are for a result of a 2x2 window, and its gradient's for an element under one window.
// clang-format off
inline constexpr std::array kInstructionCeilings{
    InstructionCeiling{"fill", "Constant", 1, 1},
    InstructionCeiling{"copy", "Identity", 1, 1},
    InstructionCeiling{"broadcast", "Identity", 1, 1},
    InstructionCeiling{"add", "Plus", 1, 1},
    InstructionCeiling{"multiply", "Times", 1, 1},
    InstructionCeiling{"activation", "ApplyCurve Rectifier", 1, 1},
    InstructionCeiling{"activation_gradient", "ApplyDerivative Rectifier", 1, 1},
    InstructionCeiling{"leak", "ApplyLeak", 1, 1},
    InstructionCeiling{"leak_sums", "LeakTerms", 1, 1},
    InstructionCeiling{"dropout", "DropOut", 1, 1},
    InstructionCeiling{"moments", "MomentTerms", 1, 1},
    InstructionCeiling{"normalize", "ApplyNorm", 1, 1},
    InstructionCeiling{"normalize_sums", "NormTerms", 1, 1},
    InstructionCeiling{"normalize_gradient", "ApplyNormDerivative", 1, 1},
    InstructionCeiling{"channel_sum", "EachTerm", 1, 1},
    InstructionCeiling{"axis_sum", "EachTerm", 1, 1},
    InstructionCeiling{"pool", "MaxPool", 1, 1},
    InstructionCeiling{"pool_gradient", "UnPool", 1, 1},
    InstructionCeiling{"resample", "BlendPixels", 1, 1},
    InstructionCeiling{"resample_gradient", "CollectShares", 1, 1},
    InstructionCeiling{"largest_channel", "FiniteTerm", 1, 1},
    InstructionCeiling{"exponential_sum", "ExponentialTerm", 1, 1},
    InstructionCeiling{"softmax", "ApplySoftmax", 1, 1},
    InstructionCeiling{"cross_entropy", "CrossEntropyTerms", 1, 1},
    InstructionCeiling{"cross_entropy_gradient", "CrossEntropyDerivative", 1, 1},
    InstructionCeiling{"sgd", "SgdStep", 1, 1},
    InstructionCeiling{"adam", "AdamStep", 1, 1},
    InstructionCeiling{"rmsprop", "RmsPropStep", 1, 1}};
// clang-format on

}  // namespace ooc::kernels::cuda
