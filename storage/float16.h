#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace ooc {

inline float from_float16(std::uint16_t bits) {
  const std::uint32_t magnitude = bits & 0x7FFFU;
  float value = 0;
  if (magnitude < 0x0400U) {  // Subnormal.
    value = static_cast<float>(magnitude) * 0x1p-24F;
  } else if (magnitude < 0x7C00U) {  // The exponent's bias goes from 15 to 127.
    value = std::bit_cast<float>((magnitude << 13U) + ((127U - 15U) << 23U));
  } else {
    value = magnitude == 0x7C00U ? INFINITY : NAN;
  }
  return bits == magnitude ? value : -value;
}

inline float from_bfloat16(std::uint16_t bits) {
  return std::bit_cast<float>(std::uint32_t{bits} << 16U);
}

}  // namespace ooc
