// For functors that find their own operands from a pixel. See `gather` and `for_each` in
// kernels/dispatch.h.
#pragma once

#include "kernels/cuda/cursor.h"

namespace ooc::kernels::cuda {

inline constexpr int kRunLanes = kVectorBytes / sizeof(float);

/// Four channels of a pixel. If `kPacked` they are one aligned vector. If not, they may be fewer
/// and any distance apart: with channels first, it is neighbouring threads that are side by side.
template <bool kPacked>
struct Run {
  static constexpr int kLanes = kRunLanes;
  using Values = Vector<float, kLanes>;
  int first = 0;
  int count = kLanes;

  template <class Functor>
  __device__ static auto at(const Functor& functor, Pixel pixel) {
    return [on_run = functor(pixel)](int first, int end) { on_run(Run{first, end - first}); };
  }

  template <class Body>
  __device__ void each(const Body& body) const {
    OOC_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) body(lane);
  }
  [[nodiscard]] __device__ Values load(const View& view, Pixel pixel) const {
    const std::uint32_t offset = view.short_offset(pixel, first);
    if constexpr (kPacked)
      return kernels::load(reinterpret_cast<const Values*>(view.data() + offset));
    Values values{};
    each([&](int lane) {
      if (lane == 0 || lane < count) values[lane] = kernels::load(address(view, offset, lane));
    });
    return values;
  }
  template <class Value>
  __device__ void store(const View& view, Pixel pixel, const Value& value) const {
    const std::uint32_t offset = view.short_offset(pixel, first);
    Values values;
    each([&](int lane) { values[lane] = value(lane); });
    if constexpr (kPacked)
      return kernels::store(reinterpret_cast<Values*>(view.data() + offset), values);
    each([&](int lane) {
      if (lane == 0 || lane < count) kernels::store(address(view, offset, lane), values[lane]);
    });
  }
  [[nodiscard]] __device__ Values lanes(float initial) const {
    Values values;
    each([&](int lane) { values[lane] = initial; });
    return values;
  }

 private:
  __device__ static float* address(const View& view, std::uint32_t offset, int lane) {
    return view.data() + (offset + lane * static_cast<std::uint32_t>(view.strides().c));
  }
};

/// Gives `for_each` one channel at a time.
struct OneChannel {
  static constexpr int kLanes = 1;

  template <class Functor>
  __device__ static auto at(const Functor& functor, Pixel pixel) {
    return [&functor, pixel](int first, int /*end*/) { functor(pixel, Range{first, first + 1}); };
  }
};

/// Whether each run of four channels from `first` on is an aligned vector.
inline bool holds_vectors(const View& view, int first) {
  const Strides strides = view.strides();
  const std::int64_t start = first - view.box().c.begin;
  return strides.c == 1 && (strides.n | strides.h | strides.w | start) % kRunLanes == 0 &&
         reinterpret_cast<std::uintptr_t>(view.data()) % kVectorBytes == 0;
}

/// A thread keeps to one pixel, and takes every `channel_lanes`th run of its channels. Threads are
/// counted in the result's own order.
struct GatherGrid {
  GatherGrid(const View& result, int run_lanes, int runs_per_thread)
      : box(result.box()),
        columns(box.w.size()),
        rows(box.h.size()),
        pixels_first(result.strides().c > 1) {
    constexpr std::int64_t kFewestThreads = kAmpleThreads / 8;
    narrow(result.shape().elements());
    const std::int64_t pixels = result.shape().pixels();
    const std::int64_t runs = ceil_div(box.c.size(), run_lanes);
    const std::int64_t side_by_side = pixels_first ? 1 : kWarpThreads / run_lanes;
    channel_lanes = narrow(std::min(runs, std::max({ceil_div<std::int64_t>(runs, runs_per_thread),
                                                    side_by_side, kFewestThreads / pixels})));
    inner = Divisor(pixels_first ? pixels : channel_lanes);
    end = narrow(pixels * channel_lanes);
  }

  Box box;
  Divisor columns, rows, inner;
  bool pixels_first;
  std::uint32_t channel_lanes = 1;
  std::uint32_t begin = 0;  ///< Of the threads in this launch.
  std::uint32_t end = 0;
};

template <class Channels, class Functor>
__global__ void __launch_bounds__(kBlockThreads, kLeastResidentBlocks)
    gather_kernel(const GatherGrid grid, const Functor functor) {
  const std::uint32_t thread = grid.begin + blockIdx.x * blockDim.x + threadIdx.x;
  if (thread >= grid.end) return;
  const Divisor::Split place = grid.inner.split(thread);
  const Divisor::Split column =
      grid.columns.split(grid.pixels_first ? place.remainder : place.quotient);
  const Divisor::Split row = grid.rows.split(column.quotient);
  const Box& box = grid.box;
  const Pixel pixel{box.n.begin + static_cast<int>(row.quotient),
                    box.h.begin + static_cast<int>(row.remainder),
                    box.w.begin + static_cast<int>(column.remainder)};
  const std::uint32_t lane = grid.pixels_first ? place.quotient : place.remainder;
  int channel = box.c.begin + static_cast<int>(lane) * Channels::kLanes;
  const auto on_channels = Channels::at(functor, pixel);
  OOC_KEEP_LOOP
  do {
    on_channels(channel, box.c.end);
    channel += static_cast<int>(grid.channel_lanes) * Channels::kLanes;
  } while (channel < box.c.end);
}

}  // namespace ooc::kernels::cuda
