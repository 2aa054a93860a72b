#include "kernels/cuda/tuned_convolution.h"
#include "kernels/cuda/scratch.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

namespace ooc::kernels::cuda {
namespace {

std::string label_of(Method method) {
  return fmt::format("{} {}", method.planar ? "nchw" : "nhwc", method.algorithm);
}

/// Leaves out the halo and the padding, and rounds the sizes up, so that the bands of one layer,
/// and images of about one size, are timed once.
std::string kind_of(const ConvolutionCall& call, Bytes scratch_bytes) {
  constexpr std::array kPasses{"forward", "input gradient", "weight gradient"};
  const Shape band =
      call.pass == Convolution::Pass::input_gradient ? call.x.shape() : call.y.shape();
  const auto rounded = [](unsigned size) { return std::bit_ceil(size); };
  return fmt::format(
      "{} of up to {}x{}x{}, channels {} to {} in {} groups, filter {}x{}, stride {}x{}, dilation "
      "{}x{}, "
      "scratch 2^{}",
      kPasses.at(static_cast<std::size_t>(call.pass)), rounded(band.n), rounded(band.h),
      rounded(band.w), call.x.shape().c, call.y.shape().c, call.groups(), call.rows.size,
      call.columns.size, call.rows.stride, call.columns.stride, call.rows.dilation,
      call.columns.dilation, std::bit_width(scratch_bytes));
}

/// A smaller one takes about as long as its launches, so the method with the fewest is best.
bool is_worth_timing(const ConvolutionCall& call) {
  constexpr double kLeastProducts = 1e7;
  return static_cast<double>(call.y.shape().pixels()) *
             static_cast<double>(call.w.shape().elements()) >=
         kLeastProducts;
}

}  // namespace

TunedConvolution::TunedConvolution(cudaStream_t stream, bool allow_tf32)
    : stream_(stream), cudnn_(stream, allow_tf32) {}

TunedConvolution::Sizes TunedConvolution::sizes_of(const ConvolutionCall& call,
                                                   Bytes scratch_bytes) {
  const Frame frame = frame_of(call);
  const Shape x = frame.box.shape();
  // clang-format off
  return {static_cast<int>(call.pass), static_cast<std::int64_t>(scratch_bytes),
          static_cast<std::int64_t>(staging_bytes(call, Layout::channels_last)),
          x.n, x.h, x.w, x.c, call.y.shape().c, call.groups(),
          call.rows.size, call.rows.stride, call.rows.dilation, frame.row_padding,
          call.columns.size, call.columns.stride, call.columns.dilation, frame.column_padding};
  // clang-format on
}

/// In milliseconds. Empty if the method fails but leaves the card sound: cuDNN lists some that do.
std::optional<float> TunedConvolution::time(const ConvolutionCall& call, Method method,
                                            Scratch scratch) {
  OOC_CUDA(cudaEventRecord, start_.get(), stream_);
  const cudnnStatus_t status = cudnn_.run(call, method, scratch);
  if (status != CUDNN_STATUS_SUCCESS) last_failure_ = describe_failure(status);
  if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) {
    last_failure_ += ", which a lower --device-memory may cure";
    ++allocation_failures_;
  }
  OOC_CUDA(cudaEventRecord, end_.get(), stream_);
  OOC_CUDA(cudaEventSynchronize, end_.get());
  if (status != CUDNN_STATUS_SUCCESS) return {};
  float milliseconds = 0;
  OOC_CUDA(cudaEventElapsedTime, &milliseconds, start_.get(), end_.get());
  return milliseconds;
}

std::vector<std::string> TunedConvolution::rank(const ConvolutionCall& call,
                                                const std::vector<Method>& methods,
                                                Scratch scratch) {
  // The first run loads code. A third is for where it is cheap, and a desktop's own work may have
  // disturbed the second.
  constexpr float kCheapMilliseconds = 20;
  std::multimap<float, std::string> by_time;
  for (const Method method : methods) {
    std::optional<float> best = time(call, method, scratch);
    for (int run = 1; best && run < (*best < kCheapMilliseconds ? 3 : 2); ++run) {
      best = std::min(best, time(call, method, scratch));
    }
    if (best) by_time.emplace(*best, label_of(method));
  }
  std::vector<std::string> labels;
  for (auto& entry : by_time) labels.push_back(std::move(entry.second));
  return labels;
}

bool TunedConvolution::rehearse(const ConvolutionCall& call, Scratch scratch, Rankings& rankings) {
  const Sizes sizes = sizes_of(call, scratch.size());
  if (methods_.contains(sizes)) return true;
  std::vector<Method> methods = cudnn_.methods(call, scratch.size());
  if (methods.size() > 1 && is_worth_timing(call)) {
    const std::string kind = kind_of(call, scratch.size());
    if (!rankings.by_kind.contains(kind)) {
      rankings.on_timing();
      const int earlier_failures = allocation_failures_;
      rankings.by_kind.emplace(kind, rank(call, methods, scratch));
      if (allocation_failures_ == earlier_failures) rankings.on_worth_keeping(kind);
    }
    const std::vector<std::string>& ranking = rankings.by_kind.at(kind);
    std::ranges::stable_sort(methods, {}, [&](Method method) {
      return std::ranges::find(ranking, label_of(method)) - ranking.begin();
    });
  }
  while (!methods.empty() && !time(call, methods.front(), scratch)) methods.erase(methods.begin());
  return !methods_.emplace(sizes, std::move(methods)).first->second.empty() ||
         !is_worth_timing(call);
}

bool TunedConvolution::try_run(const ConvolutionCall& call, Scratch scratch) {
  const Sizes sizes = sizes_of(call, scratch.size());
  auto known = methods_.find(sizes);
  if (known == methods_.end())
    known = methods_.emplace(sizes, cudnn_.methods(call, scratch.size())).first;
  for (std::vector<Method>& methods = known->second; !methods.empty();
       methods.erase(methods.begin())) {
    const cudnnStatus_t status = cudnn_.run(call, methods.front(), scratch);
    if (is_refusal(status)) continue;
    check(status, "a cuDNN convolution");
    return true;
  }
  return false;
}

bool TunedConvolution::warm_up(const ConvolutionCall& call, Scratch scratch) {
  const auto works = [&](Method method) { return try_run_by(call, method, scratch); };
  return std::ranges::count_if(cudnn_.methods(call, scratch.size()), works) > 0;
}

}  // namespace ooc::kernels::cuda
