#include "kernels/cuda/tuned_convolution.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

namespace ooc::kernels::cuda {
namespace {

/// Leaves out the halo and the padding, and rounds the sizes up, so that the bands of one layer,
/// and images of about one size, are timed once.
std::string kind_of(const ConvolutionCall& call, Bytes scratch_bytes) {
  constexpr std::array kPasses{"forward", "input gradient", "weight gradient"};
  const Shape band =
      call.pass == Convolution::Pass::input_gradient ? call.x.shape() : call.y.shape();
  const auto rounded = [](unsigned size) { return std::bit_ceil(size); };
  return fmt::format(
      "{}{} of up to {}x{}x{} {}, channels {} to {} in {} groups, filter {}x{}, stride {}x{}, "
      "dilation {}x{}, scratch 2^{}",
      call.accumulates ? "added " : "", kPasses.at(static_cast<std::size_t>(call.pass)),
      rounded(band.n), rounded(band.h), rounded(band.w),
      layout_of(call) == Layout::channels_first ? "nchw" : "nhwc", call.x.shape().c,
      call.y.shape().c, call.groups(), call.rows.size, call.columns.size, call.rows.stride,
      call.columns.stride, call.rows.dilation, call.columns.dilation,
      std::bit_width(scratch_bytes));
}

/// A smaller one takes about as long as its launches, so the method with the fewest is best.
bool is_worth_timing(const ConvolutionCall& call) {
  constexpr double kLeastProducts = 1e7;
  return static_cast<double>(call.y.shape().pixels()) *
             static_cast<double>(call.w.shape().elements()) >=
         kLeastProducts;
}

}  // namespace

TunedConvolution::TunedConvolution(cudaStream_t stream, int architecture, bool allow_tf32)
    : stream_(stream), allows_tf32_(allow_tf32), cudnn_(stream, architecture, allow_tf32) {}

/// In milliseconds. Empty if the method fails but leaves the card sound: cuDNN lists some that do.
std::optional<float> TunedConvolution::time(const ConvolutionCall& call, const Method& method,
                                            Scratch scratch) {
  OOC_CUDA(cudaEventRecord, start_.get(), stream_);
  const Outcome outcome = cudnn_.run(call, method, scratch);
  OOC_CUDA(cudaEventRecord, end_.get(), stream_);
  OOC_CUDA(cudaEventSynchronize, end_.get());
  if (outcome.failed()) {
    static_cast<void>(cudaGetLastError());  // Or our next launch would report it as its own.
    return {};
  }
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
  for (const bool reserves : {false, true}) {
    if (!by_time.empty()) break;
    for (const Method& method : methods) {
      if (method.is_reserve != reserves) continue;
      std::optional<float> best = time(call, method, scratch);
      for (int run = 1; best && run < (*best < kCheapMilliseconds ? 3 : 2); ++run) {
        best = std::min(best, time(call, method, scratch));
      }
      if (best) by_time.emplace(*best, method.label());
    }
  }
  std::vector<std::string> labels;
  for (auto& entry : by_time) labels.push_back(std::move(entry.second));
  return labels;
}

/// Checks each method once for a kind.
bool TunedConvolution::is_right(const ConvolutionCall& call, const Method& method, Scratch scratch,
                                const Rankings& rankings) {
  const std::pair key(kind_of(call, scratch.size()), method.label());
  if (!verdicts_.contains(key)) {
    const Verdict verdict =
        spot_check(call, allows_tf32_, stream_, [&] { return try_run_by(call, method, scratch); });
    if (verdict == Verdict::failed) return false;  // It may yet work for other sizes.
    if (verdict == Verdict::wrong) rankings.on_wrong(key.first, key.second);
    verdicts_.emplace(key, verdict);
  }
  return verdicts_.at(key) == Verdict::right;
}

/// The fastest method that works and is right, or none.
std::vector<Method> TunedConvolution::tune(const ConvolutionCall& call, Scratch scratch,
                                           Rankings& rankings) {
  const int earlier_failures = troubles().failed_allocations();
  std::vector<Method> methods = cudnn_.methods(call, scratch.size(), true);
  if (methods.empty()) return {};
  const std::string kind = kind_of(call, scratch.size());
  const bool is_new = !rankings.by_kind.contains(kind);
  if (is_new) {
    rankings.on_timing();
    rankings.by_kind.emplace(kind, rank(call, methods, scratch));
  }
  std::vector<std::string>& ranking = rankings.by_kind.at(kind);
  if (!is_new && !ranking.empty()) verdicts_.try_emplace({kind, ranking.front()}, Verdict::right);
  std::ranges::stable_sort(methods, {}, [&](const Method& method) {
    return std::ranges::find(ranking, method.label()) - ranking.begin();
  });
  std::vector<Method> winner;
  for (const Method& method : methods) {
    if (try_run_by(call, method, scratch) && is_right(call, method, scratch, rankings)) {
      winner.push_back(method);
      break;
    }
    if (is_new) std::erase(ranking, method.label());
  }
  if (is_new && troubles().failed_allocations() == earlier_failures) {
    rankings.on_worth_keeping(kind);
  }
  return winner;
}

bool TunedConvolution::rehearse(const ConvolutionCall& call, Scratch scratch, Rankings& rankings) {
  const Sizes sizes = sizes_of(call, scratch.size());
  const bool is_large = is_worth_timing(call);
  if (is_large && !methods_.contains(sizes)) {
    return !methods_.emplace(sizes, tune(call, scratch, rankings)).first->second.empty();
  }
  if (!methods_.contains(sizes)) methods_[sizes] = cudnn_.methods(call, scratch.size(), false);
  std::vector<Method>& methods = methods_.at(sizes);
  while (!methods.empty() && !try_run_by(call, methods.front(), scratch)) {
    methods.erase(methods.begin());
  }
  return !methods.empty() || !is_large;
}

bool TunedConvolution::try_run(const ConvolutionCall& call, Scratch scratch) {
  const Sizes sizes = sizes_of(call, scratch.size());
  auto known = methods_.find(sizes);
  if (known == methods_.end()) {
    known = methods_.emplace(sizes, cudnn_.methods(call, scratch.size(), false)).first;
  }
  for (std::vector<Method>& methods = known->second; !methods.empty();
       methods.erase(methods.begin())) {
    const Outcome outcome = cudnn_.run(call, methods.front(), scratch);
    if (!outcome.failed()) return true;
    if (!is_refusal(outcome.status)) throw RunError("a cuDNN convolution failed: " + outcome.text);
  }
  return false;
}

bool TunedConvolution::warm_up(const ConvolutionCall& call, Scratch scratch) {
  const auto works = [&](const Method& method) { return try_run_by(call, method, scratch); };
  return std::ranges::count_if(cudnn_.methods(call, scratch.size(), true), works) > 0;
}

const std::vector<Method>& TunedConvolution::methods(const ConvolutionCall& call,
                                                     Bytes scratch_bytes) {
  const Sizes sizes = sizes_of(call, scratch_bytes);
  if (latest_listing_.first != sizes) {
    latest_listing_ = {sizes, cudnn_.methods(call, scratch_bytes, true)};
  }
  return latest_listing_.second;
}

}  // namespace ooc::kernels::cuda
