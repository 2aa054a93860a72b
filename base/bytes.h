// Sizes in bytes, and arithmetic on sizes.
#pragma once

#include <cstdint>

namespace ooc {

using Bytes = std::uint64_t;

inline constexpr Bytes kKiB = 1024;
inline constexpr Bytes kMiB = 1024 * kKiB;
inline constexpr Bytes kGiB = 1024 * kMiB;

template <class T>
constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr Bytes align_up(Bytes value, Bytes alignment) {
  return ceil_div(value, alignment) * alignment;
}

}  // namespace ooc
