// Each channel has a filter of its own, so neighbouring channels fill the vectors.
#include <algorithm>
#include <array>
#include <type_traits>

#include "kernels/cpu/convolution.h"
#include "kernels/cpu/parallel.h"
#include "kernels/functors/totals.h"

namespace ooc::kernels::cpu {
namespace {

constexpr int kBlockChannels = 32;
constexpr int kBandPixels = 128;  // With a block's channels, both operands stay in the first cache.

using ChannelBlock = std::array<float, kBlockChannels>;

/// Calls body(first channel, count). A whole block's count is a constant, so that loops unroll.
template <class Body>
void with_block(Range channels, std::int64_t block, const Body& body) {
  const int first = channels.begin + static_cast<int>(block) * kBlockChannels;
  if (channels.end - first < kBlockChannels) return body(first, channels.end - first);
  body(first, std::integral_constant<int, kBlockChannels>());
}

/// The pixels of one row of y that meet x under a tap, and those that they meet.
struct Meeting {
  float* x = nullptr;
  float* y = nullptr;
  std::int64_t x_step = 0;
  std::int64_t y_step = 0;
  int pixels = 0;
};

template <class Visit>
void each_meeting(const ConvolutionCall& call, int sample, Range y_rows, Range x_rows, Pixel tap,
                  const Visit& visit) {
  const Range rows = call.rows.y_with_tap_in(x_rows, tap.h).within(y_rows);
  const Range columns = call.columns.y_with_tap_in(call.x.box().w, tap.w).within(call.y.box().w);
  const std::int64_t channels = call.y.shape().c;
  for (int h = rows.begin; h < rows.end && columns.begin < columns.end; ++h) {
    const Pixel source{sample, call.rows.x_at(h, tap.h), call.columns.x_at(columns.begin, tap.w)};
    visit(Meeting{&call.x.at(source)[tap.n], &call.y.at({sample, h, columns.begin})[tap.n],
                  channels * call.columns.stride, channels, columns.size()});
  }
}

template <class Count>
void add_products(float* __restrict sums, const float* __restrict a, const float* __restrict b,
                  Count count) {
  for (int c = 0; c < count; ++c) sums[c] += a[c] * b[c];
}

/// A band of y from x, or one of x from y.
template <bool kIsForward, class Count>
void filter_band(const ConvolutionCall& call, int sample, Range band, int first, Count count) {
  const View& result = kIsForward ? call.y : call.x;
  for (int h = band.begin; h < band.end && !call.accumulates; ++h) {
    for (int w = result.box().w.begin; w < result.box().w.end; ++w)
      std::fill_n(&result.at({sample, h, w})[first], int{count}, 0.0F);
  }
  for (int tap = 0; tap < call.taps(); ++tap) {
    const Pixel place{first, tap / call.columns.size, tap % call.columns.size};
    const float* const stored = &call.w.at(place)[call.w.box().c.begin];
    ChannelBlock weights;
    for (int c = 0; c < count; ++c) weights[c] = stored[c * call.taps()];
    each_meeting(call, sample, kIsForward ? band : call.y.box().h,
                 kIsForward ? call.x.box().h : band, place, [&](const Meeting& row) {
                   for (int i = 0; i < row.pixels; ++i) {
                     float* const x = row.x + i * row.x_step;
                     float* const y = row.y + i * row.y_step;
                     add_products(kIsForward ? y : x, kIsForward ? x : y, weights.data(), count);
                   }
                 });
  }
}

template <bool kIsForward>
void filter_in_bands(const ConvolutionCall& call) {
  const Box box = (kIsForward ? call.y : call.x).box();
  const int rows = ceil_div(kBandPixels, box.w.size());
  const std::int64_t bands = ceil_div(box.h.size(), rows);
  const std::int64_t blocks = ceil_div(box.c.size(), kBlockChannels);
  parallel_for(box.n.size() * bands * blocks, 4, [&](std::int64_t job) {
    const int sample = box.n.begin + static_cast<int>(job / blocks / bands);
    const int top = box.h.begin + static_cast<int>(job / blocks % bands) * rows;
    with_block(box.c, job % blocks, [&](int first, auto count) {
      filter_band<kIsForward>(call, sample, Range{top, top + rows}.within(box.h), first, count);
    });
  });
}

template <class Count>
void sum_tap(const ConvolutionCall& call, Pixel place, Count count) {
  std::array<double, kBlockChannels> sums{};
  for (int sample = call.y.box().n.begin; sample < call.y.box().n.end; ++sample) {
    each_meeting(call, sample, call.y.box().h, call.x.box().h, place, [&](const Meeting& row) {
      for (int first = 0; first < row.pixels; first += kShortSumTerms) {
        ChannelBlock part_sums{};
        for (int i = first; i < std::min(first + kShortSumTerms, row.pixels); ++i)
          add_products(part_sums.data(), row.x + i * row.x_step, row.y + i * row.y_step, count);
        for (int c = 0; c < count; ++c) sums[c] += part_sums[c];
      }
    });
  }
  float* const stored = &call.w.at(place)[call.w.box().c.begin];
  for (int c = 0; c < count; ++c) call.store(stored[c * call.taps()], static_cast<float>(sums[c]));
}

void sum_each_tap(const ConvolutionCall& call) {
  const Range channels = call.y.box().c;
  const std::int64_t blocks = ceil_div(channels.size(), kBlockChannels);
  parallel_for(blocks * call.taps(), 1, [&](std::int64_t job) {
    const auto tap = static_cast<int>(job % call.taps());
    with_block(channels, job / call.taps(), [&](int first, auto count) {
      sum_tap(call, {first, tap / call.columns.size, tap % call.columns.size}, count);
    });
  });
}

}  // namespace

bool try_depthwise(const ConvolutionCall& call) {
  if (call.x_group_size() != 1 || call.x.box().c != call.y.box().c) return false;
  switch (call.pass) {
    case Convolution::Pass::forward:
      filter_in_bands<true>(call);
      break;
    case Convolution::Pass::input_gradient:
      filter_in_bands<false>(call);
      break;
    case Convolution::Pass::weight_gradient:
      sum_each_tap(call);
  }
  return true;
}

}  // namespace ooc::kernels::cpu
