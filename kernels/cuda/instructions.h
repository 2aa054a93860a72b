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
    InstructionCeiling{"fill", "Constant", 15, 54},
    InstructionCeiling{"copy", "Identity", 18, 67},
    InstructionCeiling{"broadcast", "Identity", 18, 67},
    InstructionCeiling{"add", "Plus", 24, 84},
    InstructionCeiling{"multiply", "Times", 24, 84},
    InstructionCeiling{"activation", "ApplyCurve Rectifier", 21, 70},
    InstructionCeiling{"activation_gradient", "ApplyDerivative Rectifier", 27, 86},
    InstructionCeiling{"leak", "ApplyLeak", 27, 87},
    InstructionCeiling{"leak_sums", "LeakTerms", 39, 84},
    InstructionCeiling{"dropout", "DropOut", 78, 85},
    InstructionCeiling{"moments", "MomentTerms", 50, 90},
    InstructionCeiling{"normalize", "ApplyNorm", 24, 80},
    InstructionCeiling{"normalize_sums", "NormTerms", 60, 110},
    InstructionCeiling{"normalize_gradient", "ApplyNormDerivative", 37, 106},
    InstructionCeiling{"channel_sum", "EachTerm", 33, 71},
    InstructionCeiling{"axis_sum", "EachTerm", 33, 71},
    InstructionCeiling{"pool", "MaxPool", 24, 37, true},
    InstructionCeiling{"pool_gradient", "UnPool", 64, 87, true},
    InstructionCeiling{"resample", "BlendPixels", 34, 71, true},
    InstructionCeiling{"resample_gradient", "CollectShares", 115, 150, true},
    InstructionCeiling{"largest_channel", "FiniteTerm", 26, 65},
    InstructionCeiling{"exponential_sum", "ExponentialTerm", 43, 81},
    InstructionCeiling{"softmax", "ApplySoftmax", 58, 137},
    InstructionCeiling{"cross_entropy", "CrossEntropyTerms", 119, 182},
    InstructionCeiling{"cross_entropy_gradient", "CrossEntropyDerivative", 49, 62},
    InstructionCeiling{"sgd", "SgdStep", 31, 95},
    InstructionCeiling{"adam", "AdamStep", 75, 174},
    InstructionCeiling{"rmsprop", "RmsPropStep", 73, 172}};
// clang-format on

/// An operator that is not listed is assumed to be as costly as a softmax.
constexpr InstructionCeiling instruction_ceiling(std::string_view op) {
  const auto find = [](std::string_view name) {
    return std::ranges::find(kInstructionCeilings, name, &InstructionCeiling::op);
  };
  return find(op) == kInstructionCeilings.end() ? *find("softmax") : *find(op);
}

}  // namespace ooc::kernels::cuda
