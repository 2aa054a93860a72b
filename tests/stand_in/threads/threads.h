// Runs the source of a __global__ function on the host: block by block, each thread a fibre, in a
// shuffled order. Include it before any kernel. One grid runs at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

namespace ooc::stand_in {

/// Memory that a launch may touch.
struct Region {
  std::uintptr_t begin = 0;  ///< As the kernel addresses it.
  std::size_t bytes = 0;
  bool is_writable = false;
  std::byte* contents = nullptr;
};

struct ThreadGrid {
  unsigned blocks = 1;
  unsigned threads = 1;
  unsigned shared_bytes = 0;
  std::span<const Region> regions;
  std::uint64_t seed = 0;
  bool ignores_barriers = false;  ///< As if the kernel's source had none.
};

/// Throws Misuse for a shape that CUDA refuses.
void require_valid(const ThreadGrid& grid);

/// Throws Misuse for an access out of bounds or misaligned, a race on shared memory, a read of
/// shared memory that the block has not written, and a barrier or shuffle that some threads miss.
void run_threads(const ThreadGrid& grid, const std::function<void()>& kernel);

// For the running thread.
void* checked_access(const void* address, std::size_t bytes, bool writes);
void wait_for_block();
float shuffle_down(unsigned mask, float value, unsigned distance);

template <class T>
T* access(T* address, bool writes) {
  return static_cast<T*>(checked_access(address, sizeof(T), writes));
}

}  // namespace ooc::stand_in

// CUDA's own names.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
#undef __global__
#undef __device__
#undef __shared__
#undef __launch_bounds__
#define __global__
#define __device__
#define __shared__
#define __launch_bounds__(...)

struct ThreadCoordinate {
  unsigned x = 0;
};
inline ThreadCoordinate threadIdx, blockIdx, blockDim;

inline void __syncthreads() { ooc::stand_in::wait_for_block(); }
inline float __shfl_down_sync(unsigned mask, float value, unsigned distance) {
  return ooc::stand_in::shuffle_down(mask, value, distance);
}
inline unsigned __umulhi(unsigned a, unsigned b) { return std::uint64_t{a} * b >> 32U; }
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

#define OOC_FOR_GPU
#define OOC_ACCESS(pointer, writes) ::ooc::stand_in::access(pointer, writes)
