// What every functor builds on. A functor handles a run of channels of one pixel: one channel on a
// GPU, and on a CPU as many as vectorise well. It captures by value, and names no backend.
#pragma once

#include <cfloat>
#include <cmath>

#include "kernels/call.h"

#ifdef __CUDACC__
#define OOC_HOST_DEVICE __host__ __device__
#else
#define OOC_HOST_DEVICE
#endif

namespace ooc::kernels {

/// Calls `body` for each channel. The calls must be independent, though they may work in place.
template <class Body>
OOC_HOST_DEVICE inline void each(Range channels, const Body& body) {
#if defined(__GNUC__) && !defined(__clang__) && !defined(__CUDACC__)
#pragma GCC ivdep
#endif
  for (int channel = channels.begin; channel < channels.end; ++channel) body(channel);
}

/// One local value for each channel of a run, indexed like the tensor. Starts as `initial`.
template <class T, int kLanes>
class Lanes {
 public:
  OOC_HOST_DEVICE Lanes(Range channels, T initial) : first_(channels.begin) {
    each(channels, [&](int channel) { (*this)[channel] = initial; });
  }
  OOC_HOST_DEVICE T& operator[](int channel) { return values_[kLanes == 1 ? 0 : channel - first_]; }

 private:
  int first_;
  std::array<T, kLanes> values_;
};

/// NaN if either is.
OOC_HOST_DEVICE inline float larger(float a, float b) { return a > b || std::isnan(a) ? a : b; }

/// False for NaN too. Every update of state asks it of the gate.
OOC_HOST_DEVICE inline bool is_finite(const View& scalar) {
  return std::fabs(*scalar.data()) <= FLT_MAX;
}

}  // namespace ooc::kernels
