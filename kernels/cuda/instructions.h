// The most instructions that a kernel may take for each element, in sm_52's machine code. The
// simulator charges these, and scripts/check_machine_code.py reads this file and holds the build to
// them.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace ooc::kernels::cuda {

struct InstructionCeiling {
  std::string_view op;
  std::string_view functor;
  int vector_path;
  int general_path;
  bool gathers = false;  ///< If so, its vectors are of channels, which must be last.
};

// For each element of the largest operand. Those of pools and resizes are for a factor of 2.
// clang-format off
inline constexpr std::array kInstructionCeilings{
    InstructionCeiling{"fill", "Constant", 7, 23},
    InstructionCeiling{"copy", "Identity", 10, 33},
    InstructionCeiling{"broadcast", "Identity", 10, 33},
    InstructionCeiling{"reshape", "Identity", 10, 33},
    InstructionCeiling{"add", "Plus", 15, 42},
    InstructionCeiling{"multiply", "Times", 15, 42},
    InstructionCeiling{"activation", "ApplyCurve Rectifier", 13, 36},
    InstructionCeiling{"activation_gradient", "ApplyDerivative Rectifier", 18, 45},
    InstructionCeiling{"leak", "ApplyLeak", 18, 44},
    InstructionCeiling{"leak_sums", "LeakTerms", 26, 43},
    InstructionCeiling{"dropout", "DropOut", 78, 85},
    InstructionCeiling{"moments", "MomentTerms", 34, 49},
    InstructionCeiling{"normalize", "ApplyNorm", 17, 43},
    InstructionCeiling{"normalize_sums", "NormTerms", 43, 64},
    InstructionCeiling{"normalize_gradient", "ApplyNormDerivative", 26, 58},
    InstructionCeiling{"channel_sum", "EachTerm", 20, 33},
    InstructionCeiling{"axis_sum", "EachTerm", 20, 33},
    InstructionCeiling{"pool", "MaxPool", 24, 37, true},
    InstructionCeiling{"pool_gradient", "UnPool", 64, 87, true},
    InstructionCeiling{"resample", "BlendPixels", 34, 71, true},
    InstructionCeiling{"resample_gradient", "CollectShares", 122, 158, true},
    InstructionCeiling{"largest_channel", "FiniteTerm", 15, 29},
    InstructionCeiling{"exponential_sum", "ExponentialTerm", 32, 46},
    InstructionCeiling{"softmax", "ApplySoftmax", 45, 82},
    InstructionCeiling{"cross_entropy", "CrossEntropyTerms", 100, 126},
    InstructionCeiling{"cross_entropy_gradient", "CrossEntropyDerivative", 49, 62},
    InstructionCeiling{"sgd", "SgdStep", 21, 52},
    InstructionCeiling{"adam", "AdamStep", 59, 111},
    InstructionCeiling{"rmsprop", "RmsPropStep", 57, 110}};
// clang-format on

/// An operator that is not listed is assumed to be as costly as a softmax.
constexpr InstructionCeiling instruction_ceiling(std::string_view op) {
  const auto find = [](std::string_view name) {
    return std::ranges::find(kInstructionCeilings, name, &InstructionCeiling::op);
  };
  return find(op) == kInstructionCeilings.end() ? *find("softmax") : *find(op);
}

}  // namespace ooc::kernels::cuda
