#include "kernels/cuda/cudnn_legacy.h"

#include <algorithm>

namespace ooc::kernels::cuda {

LegacyCalls::LegacyCalls(cudnnHandle_t handle, bool allow_tf32)
    : handle_(handle),
      usual_math_(allow_tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH),
      x_(make<Tensor>("cudnnCreateTensorDescriptor", cudnnCreateTensorDescriptor)),
      y_(make<Tensor>("cudnnCreateTensorDescriptor", cudnnCreateTensorDescriptor)),
      w_(make<decltype(w_)>("cudnnCreateFilterDescriptor", cudnnCreateFilterDescriptor)),
      convolution_(make<decltype(convolution_)>("cudnnCreateConvolutionDescriptor",
                                                cudnnCreateConvolutionDescriptor)) {}

void LegacyCalls::describe(const Problem& problem, cudnnMathType_t math) {
  const auto& [pass, layout, rows, columns, x, w, y] = problem;
  const auto format = layout == Layout::channels_first ? CUDNN_TENSOR_NCHW : CUDNN_TENSOR_NHWC;
  OOC_CUDA(cudnnSetTensor4dDescriptor, x_.get(), format, CUDNN_DATA_FLOAT, x.n, x.c, x.h, x.w);
  OOC_CUDA(cudnnSetTensor4dDescriptor, y_.get(), format, CUDNN_DATA_FLOAT, y.n, y.c, y.h, y.w);
  OOC_CUDA(cudnnSetFilter4dDescriptor, w_.get(), CUDNN_DATA_FLOAT, format, w.n, w.c, w.h, w.w);
  OOC_CUDA(cudnnSetConvolution2dDescriptor, convolution_.get(), rows.padding, columns.padding,
           rows.stride, columns.stride, rows.dilation, columns.dilation, CUDNN_CROSS_CORRELATION,
           CUDNN_DATA_FLOAT);
  OOC_CUDA(cudnnSetConvolutionGroupCount, convolution_.get(), x.c / w.c);
  OOC_CUDA(cudnnSetConvolutionMathType, convolution_.get(), math);
}

/// What to run an entry of cuDNN's ranking with. Empty if it computes with too few bits.
std::optional<cudnnMathType_t> LegacyCalls::math_for(cudnnMathType_t listed) const {
  // The ranking may say "default", which admits TF32, where the descriptor has ruled that out.
  if (listed == CUDNN_DEFAULT_MATH || listed == CUDNN_FMA_MATH) return usual_math_;
  if (listed == CUDNN_TENSOR_OP_MATH && usual_math_ != CUDNN_FMA_MATH) return listed;
  return {};
}

/// `rank` and `measure` are one pass's heuristic and workspace queries, and `descriptors` are the
/// leading arguments that they share.
template <class Performance, class Rank, class Measure, class... Descriptors>
std::vector<LegacyCalls::Choice> LegacyCalls::usable(Bytes workspace_bytes,
                                                     std::vector<Outcome>& obstacles, Rank rank,
                                                     Measure measure, Descriptors... descriptors) {
  const auto succeeded = [&](cudnnStatus_t status, const char* query) {
    if (setup_fault(status) != nullptr) {
      obstacles.push_back(Outcome::of(status));
    } else if (!is_refusal(status)) {
      check(status, query);
    }
    return status == CUDNN_STATUS_SUCCESS;
  };
  constexpr int kMostEntries = 16;  // Each algorithm may be listed for two math types.
  std::array<Performance, kMostEntries> ranked{};
  int count = 0;
  if (!succeeded(rank(descriptors..., kMostEntries, &count, ranked.data()),
                 "cuDNN's ranking of convolution algorithms")) {
    return {};
  }
  std::vector<Choice> choices;
  for (const Performance& entry : std::span(ranked).first(count)) {
    const auto math = math_for(entry.mathType);
    if (!math || entry.determinism != CUDNN_DETERMINISTIC) continue;
    if (setup_fault(entry.status) != nullptr) obstacles.push_back(Outcome::of(entry.status));
    const Choice choice{entry.algo, *math};
    if (entry.status != CUDNN_STATUS_SUCCESS || std::ranges::count(choices, choice) > 0) continue;
    // The ranking's own figure may be for another math type.
    std::size_t bytes = 0;
    OOC_CUDA(cudnnSetConvolutionMathType, convolution_.get(), *math);
    if (succeeded(measure(descriptors..., entry.algo, &bytes), "cuDNN's workspace query") &&
        bytes <= workspace_bytes) {
      choices.push_back(choice);
    }
  }
  return choices;
}

Offer LegacyCalls::offer(const Problem& problem, bool accumulates, Bytes workspace_bytes) {
  describe(problem, usual_math_);
  Offer offer;
  std::vector<Choice> choices;
  int unfused_winograd = 0;
  switch (problem.pass) {
    case Convolution::Pass::forward:
      unfused_winograd = CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED;
      choices = usable<cudnnConvolutionFwdAlgoPerf_t>(
          workspace_bytes, offer.obstacles, cudnnGetConvolutionForwardAlgorithm_v7,
          cudnnGetConvolutionForwardWorkspaceSize, handle_, x_.get(), w_.get(), convolution_.get(),
          y_.get());
      break;
    case Convolution::Pass::input_gradient:
      unfused_winograd = CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD_NONFUSED;
      choices = usable<cudnnConvolutionBwdDataAlgoPerf_t>(
          workspace_bytes, offer.obstacles, cudnnGetConvolutionBackwardDataAlgorithm_v7,
          cudnnGetConvolutionBackwardDataWorkspaceSize, handle_, w_.get(), y_.get(),
          convolution_.get(), x_.get());
      break;
    case Convolution::Pass::weight_gradient:
      unfused_winograd = CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD_NONFUSED;
      choices = usable<cudnnConvolutionBwdFilterAlgoPerf_t>(
          workspace_bytes, offer.obstacles, cudnnGetConvolutionBackwardFilterAlgorithm_v7,
          cudnnGetConvolutionBackwardFilterWorkspaceSize, handle_, x_.get(), y_.get(),
          convolution_.get(), w_.get());
      break;
  }
  for (const Choice choice : choices) {
    if (choice.number == unfused_winograd && !problem.suits_winograd()) continue;
    offer.algorithms.push_back(
        {std::to_string(choice.number) + (choice.math == usual_math_ ? "" : " on tensor cores"),
         [this, problem, choice, accumulates](const Addresses& at) {
           return Outcome::of(convolve(problem, choice, accumulates, at));
         }});
  }
  return offer;
}

cudnnStatus_t LegacyCalls::convolve(const Problem& problem, Choice choice, bool accumulates,
                                    const Addresses& at) {
  describe(problem, choice.math);
  const float one = 1;
  const float kept = accumulates ? 1 : 0;
  const Scratch workspace = at.workspace;
  if (problem.pass == Convolution::Pass::forward) {
    return cudnnConvolutionForward(handle_, &one, x_.get(), at.x, w_.get(), at.w,
                                   convolution_.get(),
                                   static_cast<cudnnConvolutionFwdAlgo_t>(choice.number),
                                   workspace.data(), workspace.size(), &kept, y_.get(), at.y);
  }
  if (problem.pass == Convolution::Pass::input_gradient) {
    return cudnnConvolutionBackwardData(handle_, &one, w_.get(), at.w, y_.get(), at.y,
                                        convolution_.get(),
                                        static_cast<cudnnConvolutionBwdDataAlgo_t>(choice.number),
                                        workspace.data(), workspace.size(), &kept, x_.get(), at.x);
  }
  return cudnnConvolutionBackwardFilter(handle_, &one, x_.get(), at.x, y_.get(), at.y,
                                        convolution_.get(),
                                        static_cast<cudnnConvolutionBwdFilterAlgo_t>(choice.number),
                                        workspace.data(), workspace.size(), &kept, w_.get(), at.w);
}

}  // namespace ooc::kernels::cuda
