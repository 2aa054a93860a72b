#include "kernels/cuda/cudnn_convolution.h"

#include <algorithm>

#include "kernels/cuda/cudnn_engines.h"

namespace ooc::kernels::cuda {

std::string Method::label() const {
  return (staging.layout == Layout::channels_first ? "nchw " : "nhwc ") + algorithm.name;
}

Sizes sizes_of(const ConvolutionCall& call, Bytes scratch_bytes) {
  const auto [pass, layout, rows, columns, x, w, y] = Problem(call, layout_of(call));
  const auto signed_bytes = [](Bytes bytes) { return static_cast<std::int64_t>(bytes); };
  // clang-format off
  return {static_cast<int>(pass), static_cast<int>(layout), static_cast<int>(call.accumulates),
          signed_bytes(scratch_bytes), signed_bytes(staging_bytes(call, Layout::channels_last)),
          signed_bytes(staging_bytes(call, Layout::channels_first)),
          static_cast<int>(frame_of(call).box == call.x.box()),
          x.n, x.h, x.w, x.c, w.c, y.c,
          rows.size, rows.stride, rows.dilation, rows.padding,
          columns.size, columns.stride, columns.dilation, columns.padding};
  // clang-format on
}

void Troubles::note(const Outcome& outcome) {
  if (!outcome.failed()) return;
  // A sound cuDNN also has single algorithms that are for other cards.
  const bool is_of_installation = setup_fault(outcome.status) != nullptr &&
                                  outcome.status != CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH;
  if (is_of_installation) installation_ = outcome.text;
  if (outcome.status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) ++failed_allocations_;
  if (!gravest_.failed() || !is_refusal(outcome.status)) gravest_ = outcome;
}

std::string Troubles::gravest() const {
  return installation_.value_or(gravest_.failed()
                                    ? gravest_.text
                                    : "none that is deterministic and right fits the workspace");
}

CudnnConvolution::CudnnConvolution(cudaStream_t stream, int architecture, bool allow_tf32)
    : stream_(stream),
      uses_graph_api_(uses_graph_api(architecture)),
      allows_tf32_(allow_tf32),
      handle_(make<decltype(handle_)>("cudnnCreate", cudnnCreate)),
      legacy_(handle_.get(), allow_tf32) {
  OOC_CUDA(cudnnSetStream, handle_.get(), stream);
}

std::vector<Method> CudnnConvolution::methods(const ConvolutionCall& call, Bytes scratch_bytes,
                                              bool for_timing) {
  constexpr std::size_t kMostEnginesTimed = 8;
  std::vector<Method> methods;
  const auto add = [&](Offer offer, Staging staging, bool is_reserve) {
    for (const Outcome& obstacle : offer.obstacles) troubles_.note(obstacle);
    for (Algorithm& algorithm : offer.algorithms) {
      methods.push_back({staging, std::move(algorithm), is_reserve});
    }
  };
  std::array layouts{Layout::channels_last, Layout::channels_first};
  if (layout_of(call) != layouts.front()) std::ranges::reverse(layouts);
  for (const Layout layout : layouts) {
    const Problem problem(call, layout);
    const std::size_t earlier = methods.size();
    const Staging for_engines{layout, false};
    if (uses_graph_api_ && (for_timing || earlier == 0) &&
        for_engines.bytes(call) <= scratch_bytes) {
      add(offer_engines(handle_.get(), problem, scratch_bytes - for_engines.bytes(call),
                        allows_tf32_, for_timing ? kMostEnginesTimed : 1),
          for_engines, false);
    }
    // Only the legacy calls add to their result in place, so there they compete with the engines.
    const bool is_reserve = methods.size() > earlier && !call.accumulates;
    const Staging for_legacy{layout, true};
    if (for_legacy.bytes(call) <= scratch_bytes) {
      add(legacy_.offer(problem, call.accumulates && !for_legacy.holds_result(call),
                        scratch_bytes - for_legacy.bytes(call)),
          for_legacy, is_reserve);
    }
  }
  return methods;
}

Outcome CudnnConvolution::run(const ConvolutionCall& call, const Method& method, Scratch scratch) {
  Outcome outcome = method.staging.run(call, method.algorithm, scratch, stream_);
  troubles_.note(outcome);
  return outcome;
}

}  // namespace ooc::kernels::cuda
