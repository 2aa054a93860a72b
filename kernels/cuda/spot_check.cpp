#include "kernels/cuda/spot_check.h"

#include <cmath>
#include <span>

#include "base/random.h"

namespace ooc::kernels::cuda {
namespace {

constexpr int kCorners = 16;
constexpr int kSamples = 64;

/// Numbers in pinned memory, which the card's memory repeats from `origin` on. The host so knows
/// any element without holding the operands.
class Pattern {
 public:
  Pattern(const float* origin, cudaStream_t stream)
      : origin_(origin),
        stream_(stream),
        memory_(make<Pinned>("cudaHostAlloc", cudaHostAlloc, sizeof(float) * (kPeriod + kSamples),
                             cudaHostAllocDefault)),
        values_(static_cast<float*>(memory_.get()), kPeriod + kSamples) {
    const Random random(0);
    for (std::int64_t i = 0; i < kPeriod; ++i) values_[i] = 2 * random.uniform(i) - 1;
  }
  Pattern(const Pattern&) = delete;
  Pattern& operator=(const Pattern&) = delete;
  /// After a failure too, no copy may outlive the memory.
  ~Pattern() { static_cast<void>(cudaStreamSynchronize(stream_)); }

  void upload(const View& view) const {
    constexpr int kCopiesAtOnce = 64;  // Far fewer than the stream's queue holds.
    const std::int64_t elements = view.shape().elements();
    for (std::int64_t done = 0, copies = 1; done < elements; ++copies) {
      const std::int64_t first = place_of(view.data() + done);
      const std::int64_t count = std::min(kPeriod - first, elements - done);
      OOC_CUDA(cudaMemcpyAsync, view.data() + done, &values_[first], count * sizeof(float),
               cudaMemcpyHostToDevice, stream_);
      done += count;
      if (copies % kCopiesAtOnce == 0) OOC_CUDA(cudaStreamSynchronize, stream_);
    }
  }

  [[nodiscard]] double at(const View& view, Pixel pixel, int channel) const {
    return values_[place_of(view.element(pixel, channel))];
  }

  /// Pinned room for the samples.
  [[nodiscard]] std::span<float> landing() const { return values_.subspan(kPeriod); }

 private:
  using Pinned = Owned<void*, cudaFreeHost>;
  static constexpr std::int64_t kPeriod = 262'139;  // A prime, so that no stride repeats a value.

  [[nodiscard]] std::int64_t place_of(const float* element) const {
    return (element - origin_) % kPeriod;
  }

  const float* origin_;
  cudaStream_t stream_;
  Pinned memory_;
  std::span<float> values_;
};

struct Sum {
  void add(double term) {
    value += term;
    squares += term * term;
    ++terms;
  }

  double value = 0;
  double squares = 0;
  double terms = 0;
};

/// Calls visit(index in y, tap, index in x) along one axis, for all that meet inside the operands
/// and have `index` as their place in the result.
template <class Visit>
void for_each_meeting(Convolution::Pass pass, const Window& window, Range x, Range y, int index,
                      const Visit& visit) {
  if (pass == Convolution::Pass::forward) y = {index, index + 1};
  if (pass == Convolution::Pass::input_gradient) x = {index, index + 1};
  const Range taps =
      pass == Convolution::Pass::weight_gradient ? Range{index, index + 1} : Range{0, window.size};
  for (int tap = taps.begin; tap < taps.end; ++tap) {
    const Range windows = window.y_with_tap_in(x, tap).within(y);
    for (int at = windows.begin; at < windows.end; ++at) visit(at, tap, window.x_at(at, tap));
  }
}

/// Adds what one pixel each of x and y and one tap give to the result's element `at`.
void add_products(const ConvolutionCall& call, const Pattern& pattern, Point at, Pixel x, Pixel tap,
                  Pixel y, Sum& sum) {
  if (call.pass == Convolution::Pass::forward) {
    const int shift = call.x_channel_shift(at.c);
    for (int k = call.w.box().c.begin; k < call.w.box().c.end; ++k) {
      sum.add(pattern.at(call.x, x, k + shift) * pattern.at(call.w, {at.c, tap.h, tap.w}, k));
    }
  } else if (call.pass == Convolution::Pass::input_gradient) {
    const int group = (at.c - call.x.box().c.begin) / call.x_group_size();
    const int first = call.y.box().c.begin + group * call.y_group_size();
    const int k = at.c - call.x_channel_shift(first);
    for (int c = first; c < first + call.y_group_size(); ++c) {
      sum.add(pattern.at(call.y, y, c) * pattern.at(call.w, {c, tap.h, tap.w}, k));
    }
  } else {
    const int channel = at.c + call.x_channel_shift(at.n);
    for (y.n = call.y.box().n.begin; y.n < call.y.box().n.end; ++y.n) {
      sum.add(pattern.at(call.y, y, at.n) * pattern.at(call.x, {y.n, x.h, x.w}, channel));
    }
  }
}

Sum by_definition(const ConvolutionCall& call, const Pattern& pattern, Point at) {
  Sum sum;
  if (call.accumulates) sum.add(pattern.at(call.result(), {at.n, at.h, at.w}, at.c));
  const Box& x = call.x.box();
  const Box& y = call.y.box();
  for_each_meeting(call.pass, call.rows, x.h, y.h, at.h, [&](int y_h, int i, int x_h) {
    for_each_meeting(call.pass, call.columns, x.w, y.w, at.w, [&](int y_w, int j, int x_w) {
      add_products(call, pattern, at, {at.n, x_h, x_w}, {0, i, j}, {at.n, y_h, y_w}, sum);
    });
  });
  return sum;
}

Point sample_of(const Box& box, int sample) {
  const auto along = [&](Range range, int axis) {
    if (sample < kCorners) return (sample >> axis & 1) == 0 ? range.begin : range.end - 1;
    return range.begin + static_cast<int>(Random(sample).bits(axis) % range.size());
  };
  return {along(box.n, 0), along(box.h, 1), along(box.w, 2), along(box.c, 3)};
}

}  // namespace

Verdict spot_check(const ConvolutionCall& call, bool allow_tf32, cudaStream_t stream,
                   const std::function<bool()>& convolve) {
  const Pattern pattern(std::min({call.x.data(), call.w.data(), call.y.data()}), stream);
  for (const View& operand : {call.x, call.w, call.y}) pattern.upload(operand);
  if (!convolve()) return Verdict::failed;

  std::array<float, kSamples> expected{};
  double squares = 0;
  double terms = 0;
  for (int sample = 0; sample < kSamples; ++sample) {
    const Point at = sample_of(call.result().box(), sample);
    const Sum sum = by_definition(call, pattern, at);
    squares += sum.squares;
    terms = std::max(terms, sum.terms);
    // The card's value lands on the right one, so a dry run, which copies nothing, passes.
    pattern.landing()[sample] = expected[sample] = static_cast<float>(sum.value);
    OOC_CUDA(cudaMemcpyAsync, &pattern.landing()[sample],
             call.result().element({at.n, at.h, at.w}, at.c), sizeof(float), cudaMemcpyDeviceToHost,
             stream);
  }
  OOC_CUDA(cudaStreamSynchronize, stream);

  double squared_error = 0;
  for (int sample = 0; sample < kSamples; ++sample) {
    squared_error += std::pow(double{pattern.landing()[sample]} - expected[sample], 2);
  }
  // Doctor's tolerance, and what a long sum in single precision loses.
  const double tolerance = (allow_tf32 ? 1e-2 : 1e-4) + 0x1p-24 * std::sqrt(terms);
  return std::sqrt(squared_error / std::max(squares, 1.0)) <= tolerance ? Verdict::right
                                                                        : Verdict::wrong;
}

}  // namespace ooc::kernels::cuda
