#include "kernels/nest.h"

#include <algorithm>

#include "ooc/error.h"

namespace ooc::kernels {
namespace {

bool continues(const Loop& inner, const Loop& outer) {
  return std::ranges::equal(inner.strides, outer.strides, [&](std::int64_t in, std::int64_t out) {
    return in * inner.size == out;
  });
}

/// Innermost first, by the strides of one array.
Loops merged_loops(const Nest& nest, const AxisSizes& sizes, std::size_t leader) {
  std::array<std::size_t, kMostAxes> order{5, 4, 3, 2, 1, 0};
  std::ranges::sort(order, {}, [&](std::size_t axis) {
    return std::pair(nest.arrays[leader].strides[axis], kMostAxes - axis);
  });
  Loops loops;
  Loop open;
  for (const std::size_t axis : order) {
    if (sizes[axis] == 1) continue;
    Loop next{sizes[axis]};
    for (std::size_t i = 0; i < nest.array_count; ++i)
      next.strides[i] = nest.arrays[i].strides[axis];
    if (open.size > 1 && continues(open, next)) {
      open.size *= next.size;
      continue;
    }
    if (open.size > 1) loops.add_outer(open);
    open = next;
  }
  loops.add_outer(open);
  return loops;
}

void add_arrays(Nest& nest, std::span<const Array> arrays) {
  for (const Array& array : arrays) nest.arrays.at(nest.array_count++) = array;
}

void sort_loops(Nest& nest, Loops loops) {
  nest.columns = loops.take_inner();
  for (const Loop& loop : loops.all()) {
    (nest.moves_parameter(loop) ? nest.planes : nest.rows).add_outer(loop);
  }
}

}  // namespace

void Loops::add_inner(const Loop& loop) {
  add_outer(loop);
  std::rotate(loops_.begin(), loops_.begin() + count_ - 1, loops_.begin() + count_);
}

Loop Loops::take_inner() {
  if (count_ == 0) return {};
  std::rotate(loops_.begin(), loops_.begin() + 1, loops_.begin() + count_);
  return loops_[--count_];
}

std::int64_t Loops::size() const {
  std::int64_t size = 1;
  for (const Loop& loop : all()) size *= loop.size;
  return size;
}

Offsets Loops::offsets_at(std::int64_t index) const {
  Offsets offsets{};
  for (const Loop& loop : all()) {
    const std::int64_t position = index % loop.size;
    for (std::size_t i = 0; i < kMostArrays; ++i) offsets[i] += position * loop.strides[i];
    index /= loop.size;
  }
  return offsets;
}

Nest Nest::of_map(const AxisSizes& sizes, std::span<const Array> operands) {
  Nest nest;
  add_arrays(nest, operands);
  sort_loops(nest, merged_loops(nest, sizes, operands.size() - 1));
  return nest;
}

Nest Nest::of_reduction(const AxisSizes& sizes, std::span<const Array> operands,
                        const Results& results) {
  Nest nest;
  add_arrays(nest, operands);
  add_arrays(nest, std::array{Array{Use::parameter, sizeof(float), results.data, results.strides}});
  const Loops loops = merged_loops(nest, sizes, 0);
  for (const Loop& loop : loops.all()) {
    if (nest.moves_parameter(loop) && loop.strides[operands.size()] == 0) {
      throw InternalError("a reduction's parameter varies along a reduced axis");
    }
  }
  sort_loops(nest, loops);
  return nest;
}

bool Nest::moves_parameter(const Loop& loop) const {
  for (std::size_t i = 0; i < array_count; ++i) {
    if (arrays[i].is_loaded_rarely() && loop.strides[i] != 0) return true;
  }
  return false;
}

bool Nest::suits_vectors(int width, std::size_t operands) const {
  if (columns.size % width != 0) return false;
  for (std::size_t i = 0; i < operands; ++i) {
    const Array& array = arrays[i];
    if (!array.is_touched() || columns.strides[i] == 0) continue;
    const auto is_even = [&](const Loop& loop) { return loop.strides[i] % width == 0; };
    if (columns.strides[i] != 1 ||
        reinterpret_cast<std::uintptr_t>(array.data) % (width * array.element_bytes) != 0 ||
        !std::ranges::all_of(planes.all(), is_even) || !std::ranges::all_of(rows.all(), is_even)) {
      return false;
    }
  }
  return true;
}

}  // namespace ooc::kernels
