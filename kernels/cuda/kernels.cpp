#include "kernels/cuda/kernels.h"

#include <algorithm>

#include "kernels/cuda/functors.h"
#include "kernels/matrix.h"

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

/// The product, or its transpose if that is what the result's memory holds.
MatrixProduct upright(const MatrixProduct& p) {
  if (!p.c.transposed) return p;
  return {p.columns, p.rows, p.depth, p.b.transpose(), p.a.transpose(), p.c.transpose()};
}

MatrixProduct as_product(const ConvolutionCall& call) {
  const std::int64_t pixels = call.y.shape().pixels();
  const int inputs = call.x.shape().c;
  const int outputs = call.y.shape().c;
  const Matrix x = as_matrix(call.x);
  const Matrix w = as_matrix(call.w);
  const Matrix y = as_matrix(call.y);
  if (call.pass == kForward) return upright({pixels, outputs, inputs, x, w.transpose(), y});
  if (call.pass == kInputGradient) return upright({pixels, inputs, outputs, y, w, x});
  return {outputs, inputs, pixels, y.transpose(), x, w};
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
    multiply({pass, {}, {}, x, operand(2, {kChannels, 1, 1, kChannels}), y}, scratch);
    convolves = convolves && cudnn_.warm_up({pass, window, window, x,
                                             operand(2, {kChannels, 3, 3, kChannels}), y},
                                            scratch);
  }
  OOC_CUDA(cudaStreamSynchronize, stream_);
  return convolves;
}

bool Kernels::rehearse(const Call& call, RehearsalRoom& room, Rankings& rankings) {
  const auto* op = op_cast<Convolution>(*call.op);
  if (op == nullptr) return true;
  const auto placed =
      room.place(ConvolutionCall::of(*op, call), {call.scratch, call.scratch_bytes}, stream_);
  if (!placed) return true;
  if (!goes_to_cublas(placed->call))
    return cudnn_.rehearse(placed->call, placed->scratch, rankings);
  multiply(placed->call, placed->scratch);
  OOC_CUDA(cudaStreamSynchronize, stream_);
  return true;
}

void Kernels::execute(const Call& call) {
  if (const auto* op = op_cast<Convolution>(*call.op)) {
    const auto convolution = ConvolutionCall::of(*op, call);
    const Scratch scratch(call.scratch, call.scratch_bytes);
    if (goes_to_cublas(convolution)) return multiply(convolution, scratch);
    if (cudnn_.try_run(convolution, scratch)) return;
  }
  launch_functors(call, stream_);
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

void Kernels::multiply(const ConvolutionCall& call, Scratch workspace) {
  const MatrixProduct product = as_product(call);
  const auto form = [](const Matrix& m) { return m.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
  const auto narrow = [](std::int64_t size) { return static_cast<int>(size); };
  const float one = 1;
  const float kept = call.accumulates ? 1 : 0;
  OOC_CUDA(cublasSetWorkspace, cublas_.get(), workspace.data(), workspace.size());
  // cuBLAS is column-major, so it sees every matrix transposed, and is asked for c' = b' * a'.
  OOC_CUDA(cublasSgemm, cublas_.get(), form(product.b), form(product.a), narrow(product.columns),
           narrow(product.rows), narrow(product.depth), &one, product.b.data,
           narrow(product.b.pitch), product.a.data, narrow(product.a.pitch), &kept, product.c.data,
           narrow(product.c.pitch));
}

}  // namespace ooc::kernels::cuda
