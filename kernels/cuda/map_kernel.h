#pragma once

#include "kernels/cuda/cursor.h"

namespace ooc::kernels::cuda {

/// Threads are counted along the vectors of a row, then `row_lanes` rows, then the planes, so
/// neighbouring threads touch neighbouring memory.
struct MapGrid {
  template <std::size_t kArrays>
  explicit MapGrid(const Walk<kArrays>& walk) : vectors(walk.vectors) {
    constexpr std::int64_t kFewestThreads = kAmpleThreads / 8;
    const std::int64_t rows = walk.rows.size;
    const std::int64_t across = std::int64_t{walk.planes.size} * walk.vectors;
    row_lanes = Divisor(std::min(
        rows, std::max({ceil_div<std::int64_t>(rows, kRowsPerThread), kFewestThreads / across,
                        std::int64_t{ceil_div(kWarpThreads, walk.vectors)}})));
    threads = narrow(across * row_lanes.value);
  }

  Divisor vectors, row_lanes;
  std::uint32_t threads = 0;
};

template <int kWidth, std::size_t kArrays, class Functor, class... Operands>
__global__ void __launch_bounds__(kBlockThreads, kLeastResidentBlocks)
    map_kernel(const MapGrid grid, const Walk<kArrays> walk, const Pace<kArrays> pace,
               const Functor functor, Operands... operands) {
  const std::uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
  if (thread >= grid.threads) return;
  const Divisor::Split vector = grid.vectors.split(thread);
  const Divisor::Split row = grid.row_lanes.split(vector.quotient);
  walk_rows<kWidth>(
      walk, walk.start(row.quotient, vector.remainder * kWidth), row.remainder, pace,
      [&](int /*lane*/, auto&&... elements) { functor(elements...); },
      std::index_sequence_for<Operands...>{}, operands...);
}

}  // namespace ooc::kernels::cuda
