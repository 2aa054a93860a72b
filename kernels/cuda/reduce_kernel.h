// One kernel reduces rows and columns alike: only the shape of its blocks differs. Each thread adds
// its own terms in order, a warp combines by shuffles, and a block through shared memory. Where
// several blocks share a result, a second launch merges their partial totals.
#pragma once

#include <cstring>

#include "kernels/cuda/cursor.h"
#include "kernels/cuda/shared_memory.h"
#include "kernels/functors/totals.h"

namespace ooc::kernels::cuda {

/// A block is `across` vectors of a row, by `down` rows, by `deep` planes, each a power of two. The
/// rows are shared among `runs` blocks.
struct ReduceGrid {
  template <std::size_t kArrays>
  ReduceGrid(const Walk<kArrays>& walk, std::int64_t most_runs) {
    constexpr std::uint32_t kFewestTerms = 4;
    const auto lanes_for = [](std::uint32_t count, std::uint32_t most) {
      return std::min(std::bit_ceil(count), most);
    };
    const std::uint32_t least_across = lanes_for(walk.vectors, kWarpThreads);
    const bool results_fill_card = least_across == kWarpThreads &&
                                   std::int64_t{walk.planes.size} * walk.vectors >= kAmpleThreads;
    down = results_fill_card
               ? 1
               : lanes_for(ceil_div(walk.rows.size, kFewestTerms), kBlockThreads / least_across);
    across = lanes_for(walk.vectors, kBlockThreads / down);
    deep = std::max(lanes_for(walk.planes.size, kBlockThreads / (across * down)),
                    kWarpThreads / (across * down));
    across_bits = std::countr_zero(across);
    down_bits = std::countr_zero(down);
    column_blocks = Divisor(ceil_div(walk.vectors, across));
    const std::int64_t others =
        std::int64_t{column_blocks.value} * ceil_div(walk.planes.size, deep);
    runs = Divisor(std::max<std::int64_t>(
        1, std::min({most_runs, std::int64_t{walk.rows.size / (down * kTermsPerThread)},
                     kAmpleThreads / (others * threads())})));
    blocks = narrow(others * runs.value);
  }

  [[nodiscard]] std::uint32_t threads() const { return across * down * deep; }
  /// The threads that shuffles combine into one row of totals: a warp, or a wider row.
  [[nodiscard]] constexpr std::uint32_t team() const {
    return across > kWarpThreads ? across : kWarpThreads;
  }
  [[nodiscard]] constexpr bool needs_shared_memory() const { return across * down > team(); }

  std::uint32_t across = 1, down = 1, deep = 1;
  std::uint32_t across_bits = 0, down_bits = 0;
  Divisor column_blocks, runs;
  std::uint32_t blocks = 1;
};

/// Results, as a thread writes them.
template <class Total>
struct Sink {
  float* data;
  std::uint32_t to_remainder, to_second;
  bool accumulates;
  /// If not, a vector's lanes are terms of one result.
  bool keeps_columns;
  /// By total, plane, run and column. In use only with several runs.
  Total* partials;
};

template <class Total>
__device__ Total from_other_lane(Total total, std::uint32_t distance) {
  std::array<float, sizeof(Total) / sizeof(float)> words;
  std::memcpy(words.data(), &total, sizeof(Total));
  OOC_UNROLL
  for (float& word : words) word = __shfl_down_sync(0xffffffffU, word, distance);
  std::memcpy(static_cast<void*>(&total), words.data(), sizeof(Total));
  return total;
}

/// One thread's totals.
template <int kWidth, class Total, int kTotals>
class ThreadTotals {
 public:
  template <class Functor, class... Elements>
  __device__ void add(const Functor& functor, int lane, const Elements&... elements) {
    if constexpr (kTotals == 1) {
      functor(totals_[0][lane], elements...);
    } else {
      functor(totals_[0][lane], totals_[1][lane], elements...);
    }
  }

  __device__ void merge_lanes() {
    each([&](Total& total, int k, int lane) {
      if (lane > 0) totals_[k][0].merge(total);
    });
    lanes_ = 1;
  }

  /// Leaves the totals of all the block's rows in the threads of its first row. All must call it.
  __device__ void merge_rows(const ReduceGrid& grid) {
    const std::uint32_t plane_threads = grid.across * grid.down;
    OOC_KEEP_LOOP
    for (std::uint32_t distance = (plane_threads < kWarpThreads ? plane_threads : kWarpThreads) / 2;
         distance >= grid.across; distance /= 2) {
      each([&](Total& total, int, int) { total.merge(from_other_lane(total, distance)); });
    }
    if (!grid.needs_shared_memory()) return;

    const std::uint32_t team_bits = grid.across_bits > 5 ? grid.across_bits : 5;
    const std::uint32_t team = threadIdx.x >> team_bits;
    const std::uint32_t column = threadIdx.x & (grid.team() - 1);
    const auto slot = [&](std::uint32_t of_team, int k, int lane) {
      return shared_memory<Total>() +
             ((((of_team * kTotals + k) * kWidth + lane) << grid.across_bits) + column);
    };
    if (column < grid.across)
      each([&](Total total, int k, int lane) { store(slot(team, k, lane), total); });
    __syncthreads();
    if ((threadIdx.x & (plane_threads - 1)) >= grid.across) return;
    OOC_KEEP_LOOP
    for (std::uint32_t other = 1; other < plane_threads >> team_bits; ++other) {
      each([&](Total& total, int k, int lane) { total.merge(load(slot(team + other, k, lane))); });
    }
  }

  /// Calls visit(total, k, lane) for those in use.
  template <class Visit>
  __device__ void each(const Visit& visit) {
    OOC_UNROLL
    for (int lane = 0; lane < kWidth; ++lane) {
      if (lane >= lanes_) break;
      OOC_UNROLL
      for (int k = 0; k < kTotals; ++k) visit(totals_[k][lane], k, lane);
    }
  }

 private:
  std::array<std::array<Total, kWidth>, kTotals> totals_{};
  int lanes_ = kWidth;
};

/// The walk's last array is the results.
template <int kWidth, std::size_t kArrays, class Total, class Functor, class... Operands>
__global__ void __launch_bounds__(kBlockThreads, kLeastResidentBlocks)
    reduce_kernel(const ReduceGrid grid, const Walk<kArrays> walk, const Pace<kArrays> pace,
                  const Sink<Total> sink, const Functor functor, Operands... operands) {
  const Divisor::Split column_block = grid.column_blocks.split(blockIdx.x);
  const Divisor::Split run = grid.runs.split(column_block.quotient);
  const std::uint32_t vector =
      column_block.remainder * grid.across + (threadIdx.x & (grid.across - 1));
  const std::uint32_t row = threadIdx.x >> grid.across_bits & (grid.down - 1);
  const std::uint32_t plane =
      run.quotient * grid.deep + (threadIdx.x >> (grid.across_bits + grid.down_bits));
  const bool has_result = vector < walk.vectors && plane < walk.planes.size;
  const auto start = walk.start(plane, vector * kWidth);

  ThreadTotals<kWidth, Total, Functor::kTotals> totals;
  if (has_result) {
    walk_rows<kWidth>(
        walk, start, run.remainder * grid.down + row, pace,
        [&](int lane, const auto&... elements) { totals.add(functor, lane, elements...); },
        std::index_sequence_for<Operands...>{}, operands...);
  }
  if (!sink.keeps_columns) totals.merge_lanes();
  totals.merge_rows(grid);
  if (!has_result || row != 0) return;

  if (grid.runs.value == 1) {
    totals.each([&](Total total, int k, int lane) {
      const std::uint32_t offset =
          start.back() + lane * walk.column_strides.back() + k * sink.to_second;
      deliver(total, sink.data + offset, sink.to_remainder, sink.accumulates);
    });
    return;
  }
  const std::uint32_t columns = sink.keeps_columns ? walk.vectors * kWidth : 1;
  const std::uint32_t first = (plane * grid.runs.value + run.remainder) * columns + vector * kWidth;
  const std::uint32_t to_second = walk.planes.size * grid.runs.value * columns;
  totals.each([&](Total total, int k, int lane) {
    store(sink.partials + (first + k * to_second + lane), total);
  });
}

/// The second launch's functor.
struct MergePartials {
  static constexpr int kTotals = 1;

  template <class Total>
  __device__ void operator()(Total& total, Total partial) const {
    total.merge(partial);
  }
};

/// The second launch's nest. Each of the first one's totals is a plane of its own here.
inline Nest nest_of_partials(const Nest& first, const Results& results, int totals,
                             std::int64_t runs, int total_bytes) {
  const std::size_t result = first.array_count - 1;
  const bool keeps_columns = first.columns.strides[result] != 0;
  const std::int64_t columns = keeps_columns ? first.columns.size : 1;
  Nest nest{{Array{Use::read, total_bytes, results.scratch.data()}, first.arrays[result]}, 2};
  nest.columns = {columns, {1, first.columns.strides[result]}};
  nest.rows.add_outer({runs, {columns}});
  std::int64_t stride = runs * columns;
  for (const Loop& loop : first.planes.all()) {
    nest.planes.add_outer({loop.size, {stride, loop.strides[result]}});
    stride *= loop.size;
  }
  if (totals > 1) nest.planes.add_outer({totals, {stride, results.to_second}});
  return nest;
}

}  // namespace ooc::kernels::cuda
