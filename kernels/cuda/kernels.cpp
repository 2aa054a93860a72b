#include "kernels/cuda/kernels.h"

#include <algorithm>

#include "kernels/cuda/functors.h"
#include "kernels/cuda/launch_sizes.h"

namespace ooc::kernels::cuda {
namespace {

constexpr auto kForward = Convolution::Pass::forward;
constexpr auto kInputGradient = Convolution::Pass::input_gradient;
constexpr auto kWeightGradient = Convolution::Pass::weight_gradient;

/// Pixels by channels, or for a filter outputs by inputs.
Matrix as_matrix(const View& view) {
  if (view.is_dense(Layout::channels_last)) return {view.data(), view.shape().c};
  return {view.data(), view.shape().pixels(), true};
}

MatrixProduct as_product(const ConvolutionCall& call) {
  const std::int64_t pixels = call.y.shape().pixels();
  const int inputs = call.x.shape().c;
  const int outputs = call.y.shape().c;
  const Matrix x = as_matrix(call.x);
  const Matrix w = as_matrix(call.w);
  const Matrix y = as_matrix(call.y);
  const bool adds = call.accumulates;
  if (call.pass == kForward) return upright({pixels, outputs, inputs, x, w.transpose(), y, adds});
  if (call.pass == kInputGradient) return upright({pixels, inputs, outputs, y, w, x, adds});
  return {outputs, inputs, pixels, y.transpose(), x, w, adds};
}

}  // namespace

Kernels::Kernels(cudaStream_t stream, int architecture, bool allow_tf32)
    : stream_(stream),
      cublas_(make<decltype(cublas_)>("cublasCreate", cublasCreate_v2)),
      cudnn_(stream, architecture, allow_tf32) {
  OOC_CUDA(cublasSetStream, cublas_.get(), stream);
  OOC_CUDA(cublasSetMathMode, cublas_.get(),
           allow_tf32 ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH);
}

bool Kernels::warm_up() {
  constexpr int kChannels = 16;
  constexpr Bytes kOperandBytes = 64 * kKiB;
  constexpr Bytes kScratchBytes = 4 * kMiB;
  const DeviceMemory memory = try_allocate(3 * kOperandBytes + kScratchBytes);
  if (!memory) throw RunError("there is no memory to warm up in");
  auto* const bytes = static_cast<std::byte*>(memory.get());
  OOC_CUDA(cudaMemsetAsync, bytes, 0, 3 * kOperandBytes, stream_);
  const auto operand = [&](int index, Shape shape) {
    return View::dense(reinterpret_cast<float*>(bytes + index * kOperandBytes), Box::of(shape));
  };
  const Scratch scratch(bytes + 3 * kOperandBytes, kScratchBytes);
  const View x = operand(0, {1, 8, 8, kChannels});
  const View y = operand(1, {1, 8, 8, kChannels});
  const Window window{.size = 3, .padding = 1};
  bool convolves = true;
  for (const auto pass : {kForward, kInputGradient, kWeightGradient}) {
    multiply({as_product({pass, {}, {}, x, operand(2, {kChannels, 1, 1, kChannels}), y})}, scratch);
    convolves = convolves && cudnn_.warm_up({pass, window, window, x,
                                             operand(2, {kChannels, 3, 3, kChannels}), y},
                                            scratch);
  }
  OOC_CUDA(cudaStreamSynchronize, stream_);
  return convolves;
}

bool Kernels::rehearse(const Call& call, RehearsalRoom& room, Rankings& rankings) {
  const auto* op = op_cast<Convolution>(*call.op);
  if (op == nullptr && call.op->name() != MatMul::kName) return true;
  const std::optional<Call> placed = room.place(call, stream_);
  if (!placed) return true;
  if (op != nullptr && !goes_to_cublas(ConvolutionCall::of(*op, *placed))) {
    return cudnn_.rehearse(ConvolutionCall::of(*op, *placed),
                           {placed->scratch, placed->scratch_bytes}, rankings);
  }
  execute(*placed);
  OOC_CUDA(cudaStreamSynchronize, stream_);
  return true;
}

int Kernels::execute(const Call& call) {
  const Scratch scratch(call.scratch, call.scratch_bytes);
  if (const auto* op = op_cast<MatMul>(*call.op)) return multiply(Products::of(*op, call), scratch);
  if (const auto* op = op_cast<Convolution>(*call.op)) {
    const auto convolution = ConvolutionCall::of(*op, call);
    if (goes_to_cublas(convolution)) return multiply({as_product(convolution)}, scratch);
    if (cudnn_.try_run(convolution, scratch)) return 1;
  }
  return launch_functors(call, stream_);
}

std::span<const Method> Kernels::methods(const Call& call) {
  const auto* op = op_cast<Convolution>(*call.op);
  if (op == nullptr) return {};
  const auto convolution = ConvolutionCall::of(*op, call);
  if (goes_to_cublas(convolution)) return {};
  return cudnn_.methods(convolution, call.scratch_bytes);
}

int Kernels::count_ways(const Call& call) {
  return std::max(1, static_cast<int>(methods(call).size()));
}

void Kernels::execute_by(const Call& call, int way) {
  const std::span<const Method> all = methods(call);
  if (all.empty() || !cudnn_.try_run_by(ConvolutionCall::of(*op_cast<Convolution>(*call.op), call),
                                        all[way], {call.scratch, call.scratch_bytes})) {
    execute(call);
  }
}

int Kernels::multiply(const Products& products, Scratch workspace) {
  const auto form = [](const Matrix& m) { return m.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
  const auto narrow = [](std::int64_t size) { return static_cast<int>(size); };
  const Repeat batch = products.batches.empty() ? Repeat{} : products.batches.front();
  const float one = 1;
  int launches = 0;
  OOC_CUDA(cublasSetWorkspace, cublas_.get(), workspace.data(), workspace.size());
  for (std::int64_t first = 0; first < Products::count(products.batches); first += batch.count) {
    for (std::int64_t term = 0; term < Products::count(products.terms); ++term) {
      if (++launches > kMostLaunchesOfCall) {
        OOC_CUDA(cudaStreamSynchronize, stream_);
        launches = 1;
      }
      const auto [rows, columns, depth, a, b, c, accumulates] = products.at(first, term);
      const float kept = accumulates ? 1 : 0;
      // cuBLAS is column-major, so it sees every matrix transposed, and is asked for c' = b' * a'.
      if (products.has_bf16_factors) {
        OOC_CUDA(cublasGemmStridedBatchedEx, cublas_.get(), form(b), form(a), narrow(columns),
                 narrow(rows), narrow(depth), &one, products.factor_address(b, products.first.b),
                 CUDA_R_16BF, narrow(b.pitch), batch.strides[1],
                 products.factor_address(a, products.first.a), CUDA_R_16BF, narrow(a.pitch),
                 batch.strides[0], &kept, c.data, CUDA_R_32F, narrow(c.pitch), batch.strides[2],
                 narrow(batch.count), CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
        continue;
      }
      if (batch.count == 1) {
        OOC_CUDA(cublasSgemm, cublas_.get(), form(b), form(a), narrow(columns), narrow(rows),
                 narrow(depth), &one, b.data, narrow(b.pitch), a.data, narrow(a.pitch), &kept,
                 c.data, narrow(c.pitch));
        continue;
      }
      OOC_CUDA(cublasSgemmStridedBatched, cublas_.get(), form(b), form(a), narrow(columns),
               narrow(rows), narrow(depth), &one, b.data, narrow(b.pitch), batch.strides[1], a.data,
               narrow(a.pitch), batch.strides[0], &kept, c.data, narrow(c.pitch), batch.strides[2],
               narrow(batch.count));
    }
  }
  return launches;
}

}  // namespace ooc::kernels::cuda
