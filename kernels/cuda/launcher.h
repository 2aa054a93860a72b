// Chooses a kernel and a shape for each launch. nvcc compiles it, and so does the stand-in.
#pragma once

#include "kernels/cuda/gather_kernel.h"
#include "kernels/cuda/map_kernel.h"
#include "kernels/cuda/reduce_kernel.h"
#include "kernels/cuda/transpose_kernel.h"
#include "kernels/functors/convolution.h"

namespace ooc::kernels::cuda {

/// See kernels/dispatch.h. `Queue::launch<kernel>(LaunchShape, arguments...)` enqueues a kernel,
/// and `Queue::drain()` waits for the stream.
template <class Queue>
class Launcher {
 public:
  using Sum = CompensatedSum;

  explicit Launcher(Queue queue) : queue_(queue) {}

  template <class Functor, class... Operands>
  void map(const AxisSizes& sizes, const Functor& functor, const Operands&... operands) {
    constexpr int kWidth = kVectorWidth<Operands...>;
    const Nest nest = Nest::of_map(sizes, std::array<Array, sizeof...(Operands)>{operands...});
    if (nest.suits_vectors(kWidth, sizeof...(Operands))) {
      launch_map<kWidth>(nest, functor, operands...);
    } else {
      launch_map<1>(nest, functor, operands...);
    }
  }

  void copy(const View& from, const View& to) {
    const AxisSizes sizes = axes_of(to.shape());
    const auto grid =
        TransposeGrid::of(Nest::of_map(sizes, std::array<Array, 2>{Read(from), Write(to)}));
    if (!grid) return map(sizes, Identity{}, Read(from), Write(to));
    require_short_offsets(std::array{from, to});
    constexpr unsigned kSquareBytes = TransposeGrid::kSide * TransposeGrid::kPitch * sizeof(float);
    launch<transpose_kernel<float>>(
        {grid->blocks(), kBlockThreads, kSquareBytes, static_cast<double>(to.shape().elements())},
        *grid, from.data(), to.data());
  }

  template <class Total, class Functor, class... Operands>
  void reduce(Total /*empty*/, const AxisSizes& sizes, const Results& results,
              const Functor& functor, const Operands&... operands) {
    constexpr int kWidth = std::min(kVectorWidth<Operands...>, 4);  // Each lane has its totals.
    const Nest nest =
        Nest::of_reduction(sizes, std::array<Array, sizeof...(Operands)>{operands...}, results);
    const std::int64_t runs =
        nest.suits_vectors(kWidth, sizeof...(Operands))
            ? launch_reduce<kWidth, Total>(nest, results, functor, operands...)
            : launch_reduce<1, Total>(nest, results, functor, operands...);
    if (runs == 1) return;
    Results merged = results;
    merged.scratch = {};
    launch_reduce<1, Total>(
        nest_of_partials(nest, results, Functor::kTotals, runs, sizeof(Total)), merged,
        MergePartials{},
        Operand<Total, Use::read>(reinterpret_cast<Total*>(results.scratch.data()), {}));
  }

  template <class Functor>
  void gather(const View& result, std::span<const View> sources, const Functor& functor,
              int cost = 1) {
    require_short_offsets(sources);
    const auto is_packed = [&](const View& view) {
      return holds_vectors(view, result.box().c.begin);
    };
    if (result.shape().c % kRunLanes == 0 && is_packed(result) &&
        std::ranges::all_of(sources, is_packed)) {
      launch_gather<Run<true>>(result, functor, cost);
    } else {
      launch_gather<Run<false>>(result, functor, cost);
    }
  }

  template <class Functor>
  void for_each(const View& result, const Functor& functor, int cost = 1) {
    launch_gather<OneChannel>(result, functor, cost);
  }

  void convolve(const Convolution& op, const Call& call) {
    convolve_directly(*this, ConvolutionCall::of(op, call));
  }

  /// Those that may still be pending.
  [[nodiscard]] int launches() const { return launches_; }

 private:
  template <auto kKernel, class... Arguments>
  void launch(const LaunchShape& shape, const Arguments&... arguments) {
    if (++launches_ > kMostLaunchesOfCall) {
      queue_.drain();
      launches_ = 1;
    }
    queue_.template launch<kKernel>(shape, arguments...);
  }

  static void require_short_offsets(std::span<const View> views) {
    for (const View& view : views)
      narrow(static_cast<std::int64_t>(view.extent_bytes() / sizeof(float)));
  }
  static double operations_of(const Nest& nest) {
    return static_cast<double>(nest.planes.size() * nest.rows.size() * nest.columns.size);
  }

  template <int kWidth, class Functor, class... Operands>
  void launch_map(const Nest& nest, const Functor& functor, const Operands&... operands) {
    constexpr std::size_t kArrays = sizeof...(Operands);
    const auto walk = Walk<kArrays>::of(nest, kWidth);
    const MapGrid grid(walk);
    launch<map_kernel<kWidth, kArrays, Functor, Operands...>>(
        LaunchShape::of(grid.threads, operations_of(nest)), grid, walk,
        Pace<kArrays>(walk.rows, grid.row_lanes.value), functor, operands...);
  }

  /// Returns the number of runs. If there are several, their totals are left in the scratch.
  template <int kWidth, class Total, class Functor, class... Operands>
  std::int64_t launch_reduce(const Nest& nest, const Results& results, const Functor& functor,
                             const Operands&... operands) {
    constexpr unsigned kLaneBytes = Functor::kTotals * sizeof(Total);
    constexpr std::size_t kArrays = sizeof...(Operands) + 1;
    const auto walk = Walk<kArrays>::of(nest, kWidth);
    const bool keeps_columns = nest.moves_parameter(nest.columns);
    const Bytes run_bytes =
        nest.planes.size() * (keeps_columns ? nest.columns.size : 1) * kLaneBytes;
    const ReduceGrid grid(walk, static_cast<std::int64_t>(results.scratch.size() / run_bytes));
    const unsigned shared_bytes = grid.needs_shared_memory() ? grid.threads() / grid.team() *
                                                                   grid.across * kWidth * kLaneBytes
                                                             : 0;
    const Sink<Total> sink{results.data,
                           narrow(results.to_remainder),
                           narrow(results.to_second),
                           results.accumulates,
                           keeps_columns,
                           reinterpret_cast<Total*>(results.scratch.data())};
    launch<reduce_kernel<kWidth, kArrays, Total, Functor, Operands...>>(
        {grid.blocks, grid.threads(), shared_bytes, operations_of(nest)}, grid, walk,
        Pace<kArrays>(walk.rows, grid.runs.value * grid.down), sink, functor, operands...);
    return grid.runs.value;
  }

  template <class Channels, class Functor>
  void launch_gather(const View& result, const Functor& functor, int cost) {
    // A costly launch goes in slices, each far too short for a display's watchdog.
    constexpr std::int64_t kMostOperations = std::int64_t{1} << 29;
    constexpr std::int64_t kFewestThreads = 4096;
    constexpr int kCheap = 64;
    require_short_offsets({&result, 1});
    const int runs_per_thread = cost <= kCheap ? kRunsPerThread : 1;
    GatherGrid grid(result, Channels::kLanes, runs_per_thread);
    const std::int64_t threads = grid.end;
    const std::int64_t thread_cost =
        ceil_div(result.shape().elements(), threads) * std::max(cost, 1);
    const std::int64_t slice = std::max(kMostOperations / thread_cost, kFewestThreads);
    for (std::int64_t first = 0; first < threads; first += slice) {
      const std::int64_t count = std::min(slice, threads - first);
      grid.begin = narrow(first);
      grid.end = narrow(first + count);
      launch<gather_kernel<Channels, Functor>>(
          LaunchShape::of(count, static_cast<double>(count * thread_cost)), grid, functor);
    }
  }

  Queue queue_;
  int launches_ = 0;
};

}  // namespace ooc::kernels::cuda
