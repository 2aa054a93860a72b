#include "kernels/cpu/kernels.h"

#include "kernels/cpu/attention.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/launcher.h"
#include "kernels/dispatch.h"

namespace ooc::kernels::cpu {

void execute(const Call& call) {
  if (const auto* op = op_cast<MatMul>(*call.op)) return multiply(Products::of(*op, call));
  if (const auto* op = op_cast<Attention>(*call.op)) return attend(*op, call);
  Launcher launcher;
  dispatch(launcher, call);
}

bool runs_whole(const Op& op, Regions regions, Bytes tile_bytes) {
  if (op.name() == Convolution::kName) return extra_scratch(op, regions, tile_bytes) > 0;
  const auto* attention = op_cast<Attention>(op);
  return attention != nullptr && has_kernel(*attention);
}

std::vector<std::string_view> kernel_names() {
  std::vector names(OpsWithKernels::kNames.begin(), OpsWithKernels::kNames.end());
  names.push_back(MatMul::kName);
  return names;
}

}  // namespace ooc::kernels::cpu
