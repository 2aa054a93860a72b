// A copy between layouts. A block passes a square through shared memory, so that both its reads and
// its writes are of neighbouring elements.
#pragma once

#include <optional>

#include "kernels/cuda/axes.h"
#include "kernels/cuda/shared_memory.h"

namespace ooc::kernels::cuda {

struct TransposeGrid {
  static constexpr unsigned kSide = kWarpThreads;
  static constexpr unsigned kPitch = kSide + 1;  // So a column lies in 32 different banks.

  /// Empty unless the source, array 0, and the result each have a long axis of their own.
  static std::optional<TransposeGrid> of(const Nest& nest) {
    constexpr std::int64_t kShortestSide = kSide / 2;
    const auto loops = nest.rows.all();
    const auto down =
        std::ranges::find_if(loops, [](const Loop& loop) { return loop.strides[0] == 1; });
    if (down == loops.end() || nest.columns.strides[0] <= 1 || nest.columns.strides[1] != 1 ||
        std::min(down->size, nest.columns.size) < kShortestSide) {
      return {};
    }
    Loops others;
    for (const Loop& loop : loops) {
      if (&loop != &*down) others.add_outer(loop);
    }
    return TransposeGrid{Axes<2>(others),
                         narrow(down->size),
                         narrow(nest.columns.size),
                         Divisor(ceil_div<std::int64_t>(down->size, kSide)),
                         Divisor(ceil_div<std::int64_t>(nest.columns.size, kSide)),
                         narrow(nest.columns.strides[0]),
                         narrow(down->strides[1])};
  }

  [[nodiscard]] std::uint32_t blocks() const {
    return narrow(std::int64_t{planes.size} * row_blocks.value * column_blocks.value);
  }

  Axes<2> planes;
  std::uint32_t rows, columns;  ///< Of the result.
  Divisor row_blocks, column_blocks;
  std::uint32_t source_pitch, result_pitch;
};

template <class T>
__global__ void __launch_bounds__(kBlockThreads, kLeastResidentBlocks)
    transpose_kernel(const TransposeGrid grid, const T* source, T* result) {
  constexpr unsigned kSide = TransposeGrid::kSide;
  constexpr unsigned kWarps = kBlockThreads / kSide;
  const Divisor::Split column_block = grid.column_blocks.split(blockIdx.x);
  const Divisor::Split row_block = grid.row_blocks.split(column_block.quotient);
  const ShortOffsets<2> start = grid.planes.moved({}, row_block.quotient);
  const std::uint32_t top = row_block.remainder * kSide;
  const std::uint32_t left = column_block.remainder * kSide;
  const std::uint32_t lane = threadIdx.x % kSide;
  const std::uint32_t warp = threadIdx.x / kSide;
  T* const square = shared_memory<T>();

  OOC_UNROLL
  for (std::uint32_t pass = 0; pass < kSide; pass += kWarps) {
    const std::uint32_t column = pass + warp;
    if (top + lane >= grid.rows || left + column >= grid.columns) continue;
    store(square + (lane * TransposeGrid::kPitch + column),
          load(source + (start[0] + (left + column) * grid.source_pitch + top + lane)));
  }
  __syncthreads();
  OOC_UNROLL
  for (std::uint32_t pass = 0; pass < kSide; pass += kWarps) {
    const std::uint32_t row = pass + warp;
    if (top + row >= grid.rows || left + lane >= grid.columns) continue;
    store(result + (start[1] + (top + row) * grid.result_pitch + left + lane),
          load(square + (row * TransposeGrid::kPitch + lane)));
  }
}

}  // namespace ooc::kernels::cuda
