#include "kernels/cuda/cudnn_convolution.h"

#include "kernels/cuda/scratch.h"

#include <algorithm>

namespace ooc::kernels::cuda {
namespace {

using Pass = Convolution::Pass;

/// The deterministic algorithms that fit, in cuDNN's order. `rank` and `measure` are one pass's
/// heuristic and workspace queries, and `descriptors` are the leading arguments that they share.
template <class Performance, class Rank, class Measure, class... Descriptors>
std::vector<int> usable(Bytes workspace_bytes, Rank rank, Measure measure,
                        Descriptors... descriptors) {
  constexpr int kMostAlgorithms = 16;  // Each may be listed for two math types.
  std::array<Performance, kMostAlgorithms> ranked{};
  int count = 0;
  const cudnnStatus_t ranking = rank(descriptors..., kMostAlgorithms, &count, ranked.data());
  if (is_refusal(ranking)) return {};
  check(ranking, "cuDNN's ranking of convolution algorithms");
  std::vector<int> algorithms;
  for (const Performance& candidate : std::span(ranked).first(count)) {
    if (candidate.status != CUDNN_STATUS_SUCCESS || candidate.determinism != CUDNN_DETERMINISTIC ||
        std::ranges::count(algorithms, static_cast<int>(candidate.algo)) > 0) {
      continue;
    }
    // The ranking's own figure may be for another math type than the descriptor's.
    std::size_t bytes = 0;
    const cudnnStatus_t status = measure(descriptors..., candidate.algo, &bytes);
    if (is_refusal(status)) continue;
    check(status, "cuDNN's workspace query");
    if (bytes <= workspace_bytes) algorithms.push_back(candidate.algo);
  }
  return algorithms;
}

/// The boxes of x, w and y as cuDNN sees them.
std::array<Box, 3> shown_boxes(const ConvolutionCall& call) {
  return {frame_of(call).box, call.w.box(), call.y.box()};
}

}  // namespace

/// A dense box of a tensor on the card.
struct CudnnConvolution::Operand {
  float* data = nullptr;
  Box box;
  bool planar = false;

  /// Describes a part of it, and returns where that starts.
  float* describe(const Box& part, cudnnTensorDescriptor_t descriptor) const {
    const Shape shape = box.shape();
    const int column = planar ? 1 : shape.c;
    const int row = column * shape.w;
    const int channel = planar ? row * shape.h : 1;
    const int sample = shape.h * shape.w * shape.c;
    OOC_CUDA(cudnnSetTensor4dDescriptorEx, descriptor, CUDNN_DATA_FLOAT, part.n.size(),
             part.c.size(), part.h.size(), part.w.size(), sample, channel, row, column);
    return data + (part.n.begin - box.n.begin) * sample + (part.c.begin - box.c.begin) * channel +
           (part.h.begin - box.h.begin) * row + (part.w.begin - box.w.begin) * column;
  }
};

CudnnConvolution::CudnnConvolution(cudaStream_t stream, bool allow_tf32)
    : stream_(stream),
      handle_(make<decltype(handle_)>("cudnnCreate", cudnnCreate)),
      w_(make<decltype(w_)>("cudnnCreateFilterDescriptor", cudnnCreateFilterDescriptor)),
      convolution_(make<decltype(convolution_)>("cudnnCreateConvolutionDescriptor",
                                                cudnnCreateConvolutionDescriptor)),
      math_(allow_tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH) {
  for (Tensor* tensor : {&x_, &y_, &from_, &to_}) {
    *tensor = make<Tensor>("cudnnCreateTensorDescriptor", cudnnCreateTensorDescriptor);
  }
  OOC_CUDA(cudnnSetStream, handle_.get(), stream);
}

void CudnnConvolution::describe(const ConvolutionCall& call, bool planar) {
  const cudnnTensorFormat_t format = planar ? CUDNN_TENSOR_NCHW : CUDNN_TENSOR_NHWC;
  const Frame frame = frame_of(call);
  const Shape x = frame.box.shape();
  const Shape w = call.w.shape();
  const Shape y = call.y.shape();
  OOC_CUDA(cudnnSetTensor4dDescriptor, x_.get(), format, CUDNN_DATA_FLOAT, x.n, x.c, x.h, x.w);
  OOC_CUDA(cudnnSetTensor4dDescriptor, y_.get(), format, CUDNN_DATA_FLOAT, y.n, y.c, y.h, y.w);
  OOC_CUDA(cudnnSetFilter4dDescriptor, w_.get(), CUDNN_DATA_FLOAT, format, w.n, w.c, w.h, w.w);
  OOC_CUDA(cudnnSetConvolution2dDescriptor, convolution_.get(), frame.row_padding,
           frame.column_padding, call.rows.stride, call.columns.stride, call.rows.dilation,
           call.columns.dilation, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
  OOC_CUDA(cudnnSetConvolutionGroupCount, convolution_.get(), call.groups());
  OOC_CUDA(cudnnSetConvolutionMathType, convolution_.get(), math_);
}

std::vector<int> CudnnConvolution::algorithms(const ConvolutionCall& call, Bytes workspace_bytes) {
  std::vector<int> found;
  int unfused_winograd = 0;
  switch (call.pass) {
    case Pass::forward:
      unfused_winograd = CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED;
      found = usable<cudnnConvolutionFwdAlgoPerf_t>(
          workspace_bytes, cudnnGetConvolutionForwardAlgorithm_v7,
          cudnnGetConvolutionForwardWorkspaceSize, handle_.get(), x_.get(), w_.get(),
          convolution_.get(), y_.get());
      break;
    case Pass::input_gradient:
      unfused_winograd = CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD_NONFUSED;
      found = usable<cudnnConvolutionBwdDataAlgoPerf_t>(
          workspace_bytes, cudnnGetConvolutionBackwardDataAlgorithm_v7,
          cudnnGetConvolutionBackwardDataWorkspaceSize, handle_.get(), w_.get(), y_.get(),
          convolution_.get(), x_.get());
      break;
    case Pass::weight_gradient:
      unfused_winograd = CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD_NONFUSED;
      found = usable<cudnnConvolutionBwdFilterAlgoPerf_t>(
          workspace_bytes, cudnnGetConvolutionBackwardFilterAlgorithm_v7,
          cudnnGetConvolutionBackwardFilterWorkspaceSize, handle_.get(), x_.get(), y_.get(),
          convolution_.get(), w_.get());
      break;
  }
  // Winograd's rounding error grows quickly with the filter.
  if (call.rows.size > 3) std::erase(found, unfused_winograd);
  return found;
}

std::vector<Method> CudnnConvolution::methods(const ConvolutionCall& call, Bytes scratch_bytes) {
  std::vector<Method> methods;
  for (const bool planar : {false, true}) {
    const Bytes staging =
        staging_bytes(call, planar ? Layout::channels_first : Layout::channels_last);
    if (staging > scratch_bytes) continue;
    describe(call, planar);
    for (const int algorithm : algorithms(call, scratch_bytes - staging)) {
      methods.push_back({planar, algorithm});
    }
  }
  return methods;
}

/// Where `from` has nothing, it counts as zeros.
cudnnStatus_t CudnnConvolution::move(const Operand& from, const Operand& to, bool accumulates) {
  const Box shared = to.box.within(from.box);
  if (!accumulates && shared != to.box) {
    OOC_CUDA(cudaMemsetAsync, to.data, 0, to.box.bytes(), stream_);
  }
  if (shared.empty()) return CUDNN_STATUS_SUCCESS;
  const float one = 1;
  const float kept = accumulates ? 1 : 0;
  const float* const source = from.describe(shared, from_.get());
  float* const destination = to.describe(shared, to_.get());
  return cudnnTransformTensor(handle_.get(), &one, from_.get(), source, &kept, to_.get(),
                              destination);
}

cudnnStatus_t CudnnConvolution::convolve(Pass pass, int algorithm,
                                         const std::array<Operand, 3>& xwy, bool accumulates,
                                         Scratch workspace) {
  const auto& [x, w, y] = xwy;
  const float one = 1;
  const float kept = accumulates ? 1 : 0;
  if (pass == Pass::forward) {
    return cudnnConvolutionForward(handle_.get(), &one, x_.get(), x.data, w_.get(), w.data,
                                   convolution_.get(),
                                   static_cast<cudnnConvolutionFwdAlgo_t>(algorithm),
                                   workspace.data(), workspace.size(), &kept, y_.get(), y.data);
  }
  if (pass == Pass::input_gradient) {
    return cudnnConvolutionBackwardData(
        handle_.get(), &one, w_.get(), w.data, y_.get(), y.data, convolution_.get(),
        static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm), workspace.data(), workspace.size(),
        &kept, x_.get(), x.data);
  }
  return cudnnConvolutionBackwardFilter(
      handle_.get(), &one, x_.get(), x.data, y_.get(), y.data, convolution_.get(),
      static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm), workspace.data(), workspace.size(),
      &kept, w_.get(), w.data);
}

cudnnStatus_t CudnnConvolution::run(const ConvolutionCall& call, Method method, Scratch scratch) {
  const std::array<Operand, 3> given{{{call.x.data(), call.x.box()},
                                      {call.w.data(), call.w.box()},
                                      {call.y.data(), call.y.box()}}};
  const std::size_t result = call.pass == Pass::input_gradient    ? 0
                             : call.pass == Pass::weight_gradient ? 1
                                                                  : 2;
  const std::array<Box, 3> boxes = shown_boxes(call);
  std::array<Operand, 3> shown = given;
  for (std::size_t i = 0; i < shown.size(); ++i) {
    const View& view = i == 0 ? call.x : i == 1 ? call.w : call.y;
    if (boxes[i] == given[i].box &&
        view.is_dense(method.planar ? Layout::channels_first : Layout::channels_last))
      continue;
    shown[i] = {reinterpret_cast<float*>(scratch.data()), boxes[i], method.planar};
    scratch = scratch.subspan(staging_room(boxes[i]));
    if (i == result) continue;
    const cudnnStatus_t status = move(given[i], shown[i], false);
    if (status != CUDNN_STATUS_SUCCESS) return status;
  }
  describe(call, method.planar);
  const bool in_place = shown[result].data == given[result].data;
  const cudnnStatus_t status =
      convolve(call.pass, method.algorithm, shown, in_place && call.accumulates, scratch);
  if (status != CUDNN_STATUS_SUCCESS || in_place) return status;
  return move(shown[result], given[result], call.accumulates);
}

}  // namespace ooc::kernels::cuda
