#pragma once

#include <functional>
#include <map>
#include <string>

#include "kernels/cuda/cudnn_convolution.h"
#include "kernels/cuda/spot_check.h"

namespace ooc::kernels::cuda {

/// What timing has found on one card: for each kind of convolution, its methods, fastest first.
/// The first has passed a spot check.
struct Rankings {
  std::map<std::string, std::vector<std::string>> by_kind;
  std::function<void()> on_timing;  ///< Called before each new kind is timed.
  /// Called after it, unless a lack of memory kept a method out of the race.
  std::function<void(const std::string& kind)> on_worth_keeping;
  /// Called for a method that is dropped because its numbers are wrong.
  std::function<void(const std::string& kind, const std::string& method)> on_wrong;
};

/// Chooses each convolution's method, and keeps to it. For one thread at a time.
class TunedConvolution {
 public:
  TunedConvolution(cudaStream_t stream, int architecture, bool allow_tf32);

  /// Chooses the method for the call's sizes by `rankings`, which it extends by timing, and runs
  /// it. That overwrites all operands, which must lie in one allocation, and the scratch. False if
  /// cuDNN has no method, for a call that is large enough for that to matter.
  bool rehearse(const ConvolutionCall& call, Scratch scratch, Rankings& rankings);

  /// Enqueues the call. False if cuDNN has no method for it.
  bool try_run(const ConvolutionCall& call, Scratch scratch);

  /// Runs the call by every method, so that cuDNN loads their code. False if none works.
  bool warm_up(const ConvolutionCall& call, Scratch scratch);

  /// For checks: all methods that a rehearsal could choose, and a run by one. False if it fails.
  const std::vector<Method>& methods(const ConvolutionCall& call, Bytes scratch_bytes);
  bool try_run_by(const ConvolutionCall& call, const Method& method, Scratch scratch) {
    return time(call, method, scratch).has_value();
  }

  [[nodiscard]] const Troubles& troubles() const { return cudnn_.troubles(); }

 private:
  std::optional<float> time(const ConvolutionCall& call, const Method& method, Scratch scratch);
  std::vector<std::string> rank(const ConvolutionCall& call, const std::vector<Method>& methods,
                                Scratch scratch);
  bool is_right(const ConvolutionCall& call, const Method& method, Scratch scratch,
                const Rankings& rankings);
  std::vector<Method> tune(const ConvolutionCall& call, Scratch scratch, Rankings& rankings);

  cudaStream_t stream_;
  bool allows_tf32_;
  CudnnConvolution cudnn_;
  OwnedEvent start_ = make_event(cudaEventDefault);
  OwnedEvent end_ = make_event(cudaEventDefault);
  std::map<Sizes, std::vector<Method>> methods_;  // Best first, less any that have failed.
  std::map<std::pair<std::string, std::string>, Verdict> verdicts_;  // By kind and method.
  std::pair<Sizes, std::vector<Method>> latest_listing_;             // For `methods`.
};

}  // namespace ooc::kernels::cuda
