// A wide filter with few outputs, such as a last layer's, is run as one of a single column whose
// outputs are the pairs of an output and a column. Shifted sums then fold those into y.
#include <algorithm>

#include "kernels/cpu/convolution.h"
#include "kernels/cpu/parallel.h"

namespace ooc::kernels::cpu {
namespace {

class FoldedConvolution : ConvolutionCall {
 public:
  FoldedConvolution(const ConvolutionCall& call, float* scratch)
      : ConvolutionCall(call),
        wide_w_(View::dense(scratch, Box::of({pairs(), rows.size, 1, x.shape().c}))),
        wide_y_(View::dense(scratch + w.shape().elements(),
                            {y.box().n, y.box().h, x.box().w, {0, pairs()}})) {}

  void run() const {
    const bool makes_w = pass == Convolution::Pass::weight_gradient;
    const bool makes_y = pass == Convolution::Pass::forward;
    if (!makes_w) each_weight([](float& own, float& wide) { wide = own; });
    if (!makes_y) each_row([&](Pixel row) { unfold(row); });
    convolve_by_taps(
        {pass, rows, Window{}, x, wide_w_, wide_y_, accumulates && !makes_w && !makes_y});
    if (makes_w) each_weight([&](float& own, float& wide) { store(own, wide); });
    if (makes_y) each_row([&](Pixel row) { fold(row); });
  }

 private:
  [[nodiscard]] int pairs() const { return columns.size * y.shape().c; }

  template <class Visit>
  void each_weight(const Visit& visit) const {
    const int inputs = x.shape().c;
    const int outputs = y.shape().c;
    for (int pair = 0; pair < pairs(); ++pair) {
      for (int i = 0; i < rows.size; ++i) {
        float* own = w.at({w.box().n.begin + pair % outputs, i, pair / outputs}) + w.box().c.begin;
        for (int c = 0; c < inputs; ++c) visit(own[c], wide_w_.at({pair, i, 0})[c]);
      }
    }
  }

  template <class Visit>
  void each_row(const Visit& visit) const {
    parallel_for(y.shape().pixels() / y.shape().w, 1,
                 [&](std::int64_t row) { visit(pixel_at(y.box(), row * y.shape().w)); });
  }

  /// Visits each value of a row of y with each of the wide ones that sum to it.
  template <class Visit>
  void each_term(Pixel row, const Visit& visit) const {
    const int outputs = y.shape().c;
    const std::int64_t wide_step = std::int64_t{columns.stride} * pairs();
    for (int j = 0; j < columns.size; ++j) {
      const Range reach = columns.y_with_tap_in(x.box().w, j).within(y.box().w);
      for (int c = 0; c < outputs && reach.size() > 0; ++c) {
        float* own = y.at({row.n, row.h, reach.begin}) + y.box().c.begin + c;
        float* wide = wide_y_.at({row.n, row.h, columns.x_at(reach.begin, j)}) + j * outputs + c;
        for (std::int64_t i = 0; i < reach.size(); ++i)
          visit(own[i * outputs], wide[i * wide_step]);
      }
    }
  }

  void unfold(Pixel row) const {
    std::fill_n(wide_y_.at({row.n, row.h, x.box().w.begin}), std::int64_t{x.shape().w} * pairs(),
                0.0F);
    each_term(row, [](float& own, float& wide) { wide = own; });
  }

  void fold(Pixel row) const {
    if (!accumulates)
      std::fill_n(y.at(row) + y.box().c.begin, std::int64_t{y.shape().w} * y.shape().c, 0.0F);
    each_term(row, [](float& own, float& wide) { own += wide; });
  }

  View wide_w_;
  View wide_y_;
};

}  // namespace

Bytes folded_scratch(const ConvolutionCall& call, Bytes allowance) {
  constexpr int kMostOutputs = 7;
  const Shape y = call.y.shape();
  if (call.groups() > 1 || call.columns.size == 1 || call.columns.stride > 1 ||
      y.c > kMostOutputs || call.x.shape().c <= 2 * kMostOutputs) {
    return 0;
  }
  const Bytes wide_y = Shape{y.n, y.h, call.x.shape().w, call.columns.size * y.c}.bytes();
  return wide_y <= allowance ? wide_y + call.w.shape().bytes() : 0;
}

bool try_folded(const ConvolutionCall& call, Scratch scratch) {
  const Bytes needed = folded_scratch(call, scratch.size());
  if (needed == 0 || needed > scratch.size()) return false;
  FoldedConvolution(call, reinterpret_cast<float*>(scratch.data())).run();
  return true;
}

}  // namespace ooc::kernels::cpu
