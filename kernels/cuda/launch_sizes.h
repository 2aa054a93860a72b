// What shapes a launch. Free of CUDA, since the cost model and the check of the machine code read
// it.
#pragma once

#include <cstdint>

namespace ooc::kernels::cuda {

inline constexpr unsigned kWarpThreads = 32;
inline constexpr unsigned kBlockThreads = 256;
/// Enough to fill the largest card. A launch's shape never depends on the card at hand, so the
/// order of a sum does not either.
inline constexpr std::int64_t kAmpleThreads = 1 << 18;

// A thread of a large launch spreads its fixed costs over this many vectors.
inline constexpr int kRowsPerThread = 16;   ///< In a map.
inline constexpr int kTermsPerThread = 32;  ///< In a reduction, before it meets the others.
inline constexpr int kRunsPerThread = 4;    ///< In a gather.

/// A call of more waits for the stream in between, since a full queue would block other threads.
inline constexpr int kMostLaunchesOfCall = 256;

}  // namespace ooc::kernels::cuda
